import json
import runpy
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from scipy import stats

import deep
import mdp_lab as ml
from deep.tape.replays import Tape
from deep.training.many_seeds import SeedFailed, together
from mdp_lab.cli.main import main

SMALL = {"hidden": (8,), "n_envs": 2, "rollout": 10}
PPO = SMALL | {"minibatch": 8, "epochs": 2}
RELEASED = runpy.run_path(str(Path(__file__).parents[2] / "released" / "settings.py"))["SEEDED"]
CASES = RELEASED | {
    "target_kl": ("ppo", "CartPole-v1", PPO | {"target_kl": 1e-3, "lr": "linear:0.03:0"}),
    "wide": ("ppo", "CartPole-v1", {"hidden": (64, 64), "rollout": 8, "epochs": 1}),
    "normalised": ("ppo", "CartPole-v1", PPO | {"n_envs": 3, "normalise_observations": True}),
    "masks": ("ppo", "Taxi", PPO | {"mask_actions": True, "entropy": 0.1}),
}


def weights(agent):
    return torch.cat([part.detach().flatten() for part in agent.networks.parameters()])


@pytest.fixture
def recorded(monkeypatch):
    """The names of the learners' methods, as often as each was recorded."""
    names, record = [], Tape.__init__

    def counted(tape, function, *others):
        names.extend([function.func.__name__] if isinstance(function, partial) else [])
        record(tape, function, *others)

    monkeypatch.setattr(Tape, "__init__", counted)
    return names


@pytest.mark.parametrize("case", CASES)
def test_a_run_in_company_is_the_single_run(case, recorded):
    name, env, options = CASES[case]
    *_, last = deep.train_many(name, env, 60, seeds=[5, 1, 2], **options)
    for_three = recorded.copy()
    recorded.clear()
    single = deep.train(name, env, 60, seed=2, **options)
    assert torch.equal(weights(last), weights(single))
    assert sorted(for_three) == sorted(recorded)
    plain = deep.train(name, env, 60, seed=2, tape=False, **options)
    assert last.updates == plain.updates > 0
    torch.testing.assert_close(weights(last), weights(plain), atol=2e-5, rtol=0)
    assert last.history[-1] == pytest.approx(plain.history[-1], rel=1e-3, abs=1e-5)


def test_options_that_differ_stay_each_runs_own(recorded):
    variants = [{"lr": 0.01}, {"lr": 0.03, "gamma": 0.5, "lam": 0.1}, {"clip": 0.001}, {"entropy": 1}]
    calls = [lambda own=own: deep.train("ppo", "forest", 40, **PPO, **own) for own in variants]
    agents = list(together(calls))
    assert recorded.count("_log_probs_and_values") == 3
    assert all(torch.equal(weights(one), weights(call())) for call, one in zip(calls, agents, strict=True))


def test_a_tensor_that_is_not_listed_is_never_shared(monkeypatch):
    monkeypatch.setattr("deep.learners.value_learner.ValueLearner.tensors", lambda self: [])
    _, second = deep.train_many("ppo", "forest", 40, seeds=2, **PPO)
    assert torch.equal(weights(second), weights(deep.train("ppo", "forest", 40, seed=1, **PPO)))


@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_anomaly_mode_sees_each_seeds_own_update(recorded):
    with torch.autograd.detect_anomaly():
        assert all(deep.train_many("ppo", "CartPole-v1", 20, seeds=4, **PPO))
    assert not recorded


def test_64_seeds_together_cannot_be_told_from_64_other_single_ones():
    mdp, options = ml.zoo.chain(), SMALL | {"lr": 0.03}
    shared = deep.train_many("a2c", mdp, 100, seeds=64, **options)
    single = [deep.train("a2c", mdp, 100, seed=seed, tape=False, **options) for seed in range(64, 128)]
    ours, theirs = ([ml.evaluate(mdp, one.probabilities()).j for one in side] for side in (shared, single))
    assert len(set(ours)) == 64
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01
    assert stats.pearsonr(ours[::2], ours[1::2]).pvalue > 0.01


def test_the_same_call_gives_the_same_bits_with_or_without_checks():
    plain = deep.train_many("ppo", "CartPole-v1", 60, seeds=3, **PPO)
    watched = deep.train_many("ppo", "CartPole-v1", 60, seeds=3, eval_every=20, eval_episodes=1, **PPO)
    assert all(torch.equal(weights(one), weights(other)) for one, other in zip(plain, watched, strict=True))


def test_a_seed_that_diverges_fails_alone():
    def run(seed, lr):
        return lambda: deep.train("a2c", "forest", 200, seed=seed, lr=lr, optimiser="sgd", **SMALL)

    healthy = list(together([run(0, 0.01), run(1, 0.01), run(2, 0.01)]))
    first, failed, last = together([run(0, 0.01), run(1, 1e30), run(2, 0.01)])
    assert "diverged" in str(failed)
    torch.testing.assert_close([weights(first), weights(last)], [weights(healthy[0]), weights(healthy[2])])


class Fragile(CartPoleEnv):
    """The second that is ever stepped raises `error`."""

    def __init__(self, stepped, error):
        super().__init__()
        self.log, self.error = stepped.append, error
        self.is_second = lambda: list(dict.fromkeys(stepped))[1:2] == [id(self)]

    def step(self, action):
        self.log(id(self))
        if self.is_second():
            raise self.error
        return super().step(action)


def test_a_failed_seed_is_none_and_is_named():
    stepped = []
    with pytest.warns(SeedFailed, match="seed 8 failed: OSError: gone"):
        agents = deep.train_many("online-ac", lambda: Fragile(stepped, OSError("gone")), 9, seeds=[7, 8, 9])
    assert [agent and agent.steps for agent in agents] == [9, None, 9]


@pytest.mark.filterwarnings("ignore:from step 0 on")
def test_an_interruption_leaves_every_folder_free_to_resume(tmp_path):
    stepped, threads = [], torch.get_num_threads()
    with pytest.raises(KeyboardInterrupt):
        deep.train_many("online-ac", lambda: Fragile(stepped, KeyboardInterrupt), 9, seeds=3, out=tmp_path)
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (threads, True)
    agents = deep.train_many("online-ac", lambda: Fragile([0, 1], None), seeds=3, out=tmp_path, resume=True)
    assert [agent.steps for agent in agents] == [9, 9, 9]


@pytest.mark.parametrize(("env", "env_options"), [("FrozenLake-v1", {"is_slippery": False}), ("chain", None)])
def test_a_seed_that_had_not_started_resumes_like_the_others(env, env_options, tmp_path):
    options = PPO | {"lr": "linear:0.03:0", "check_every": 20, "env_options": env_options}
    deep.train_many("ppo", env, 60, seeds=1, out=tmp_path, **options)
    _, late = deep.train_many("ppo", env, seeds=2, out=tmp_path, resume=True)
    alone = deep.train("ppo", env, 60, seed=1, **options)
    assert torch.equal(weights(late), weights(alone))
    assert late.history == [pytest.approx(row, rel=1e-4) for row in alone.history]


def test_a_seed_that_had_not_started_needs_the_others_init(tmp_path):
    deep.train_many("a2c", "chain", 20, seeds=1, out=tmp_path, init=deep.train("a2c", "chain", 20, **SMALL))
    with pytest.raises(ValueError, match="give init again"):
        deep.train_many("a2c", "chain", seeds=2, out=tmp_path, resume=True)


@pytest.mark.parametrize("case", ["ppo", "ppo on a Box", "wide", "dqn"])
def test_the_folders_are_ordinary(case, tmp_path):
    name, env, options = CASES[case]
    options = options | {"anneal": False}
    _, shared = deep.train_many(name, env, 60, seeds=[0, 4], out=tmp_path, **options)
    assert torch.equal(weights(deep.load(tmp_path / "seed-4")), weights(shared))
    resumed = deep.train(name, env, 120, out=tmp_path / "seed-4", resume=True)
    unbroken = deep.train(name, env, 120, seed=4, **options)
    assert torch.equal(weights(resumed), weights(unbroken))
    with pytest.raises(ValueError, match="seed-4"):
        deep.train_many(name, env, 60, seeds=[3, 4], out=tmp_path, **options)
    assert not (tmp_path / "seed-3").exists()


class Reseeding(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(int(np.random.randint(2)))  # noqa: NPY002


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {"network": torch.nn.Linear, "hidden": (64, 64)}),
        (gym.make_vec("CartPole-v1", 2), {}),
        (Reseeding, {}),
    ],
)
def test_what_cannot_be_shared_is_as_it_is_alone(env, options):
    _, second = deep.train_many("a2c", env, 60, seeds=2, **SMALL | options)
    assert torch.equal(weights(second), weights(deep.train("a2c", env, 60, seed=1, **SMALL | options)))


@pytest.mark.parametrize("seeds", [0, [], [1, 1], [-1], 2.5, "12", range(10**12), None])
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(ValueError, match="seed"):
        deep.train_many("a2c", "chain", 10, seeds=seeds)


def test_a_mistake_common_to_all_seeds_is_raised():
    with pytest.raises(ValueError, match="lr"):
        deep.train_many("a2c", "chain", 10, seeds=2, lr=-1)


def test_the_command_trains_each_seed_in_its_own_folder(tmp_path, capsys):
    words = ["train", "a2c", "forest", "--steps", "512", "--out", str(tmp_path), "--json", "--seeds"]
    assert not main([*words, "2-3"])
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [(run["seed"], deep.load(run["out"]).seed) for run in runs] == [(2, 2), (3, 3)]
    assert not main([*words, "3,5", "--resume"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["seed-2", "seed-3", "seed-5"]
    assert all(main([*words, text]) for text in ("0", "3-2", "a", "1,1"))


def test_each_seed_sees_the_callers_context():
    limit = ContextVar("limit", default=500)
    limit.set(3)
    agents = deep.train_many(
        "a2c", lambda: gym.make("CartPole-v1", max_episode_steps=limit.get()), 20, seeds=2, **SMALL
    )
    assert [agent.history[-1]["length"] for agent in agents] == [3, 3]
