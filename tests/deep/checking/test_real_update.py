import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.checking.batch_cosines import signal_share
from deep.envs.global_generators import global_state
from deep.training import start

# Two steps: the first action picks a state, and the second one a chance of a reward.
ROWS = [(0, 0, 1, 1, 0, False), (0, 1, 2, 1, 0, False)] + [
    (state, action, 0, share, reward, True)
    for (state, action), chance in {(1, 0): 0.2, (1, 1): 0.5, (2, 0): 0.9, (2, 1): 0.4}.items()
    for share, reward in ((chance, 1), (1 - chance, 0))
]
FORK = ml.MDP.from_outcomes(*map(list, zip(*ROWS, strict=True)), gamma=0.9, initial=0)
SMALL = {"hidden": (8,)}
PLAIN = {"optimiser": "sgd", "discount_visits": True, "episodes": 4, **SMALL}


class HiddenFork(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        rows = [row for row in ROWS if row[:2] == (self.state, action)]
        _, _, self.state, _, reward, ended = rows[int(self.np_random.random() > rows[0][3])]
        return self.state, float(reward), ended, False, {}


def weights(agent):
    return torch.cat([part.detach().ravel() for part in agent.actor_parameters()]).double().numpy()


def cosine(a, b):
    return a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)


def test_a_plain_update_has_the_cosine_found_by_listing_every_episode():
    agent = deep.train("reinforce", FORK, steps=20, **PLAIN | {"episodes": 1})
    policy, scores = agent.probabilities(), deep.network_scores(agent)
    true = ml.true_gradient(FORK, policy, scores)
    paid = [
        (policy[0, s - 1] * policy[s, a] * share, cosine(scores[0, s - 1] + scores[s, a], true))
        for s, a, _, share, reward, _ in ROWS
        if reward
    ]
    found = deep.check(agent).update
    assert found.cosine.low < sum(chance * x for chance, x in paid) < found.cosine.high
    assert found.uphill.low < sum(chance for chance, x in paid if x > 0) < found.uphill.high
    assert found.cosine.high - found.cosine.low < 0.15


def test_ppos_update_is_what_its_own_run_does_next():
    options = {"n_envs": 4, "rollout": 16, "epochs": 4, "minibatch": 16, "lr": 3e-4, **SMALL}
    with start("ppo", FORK, **options) as run:
        list(run.advance(3_000))
        agent, before = run.agent, weights(run.agent)
        found = deep.check(agent, states=8).update.cosine
        true = ml.true_gradient(FORK, agent.probabilities(), deep.network_scores(agent))
        saved, real = copy.deepcopy((agent.networks.state_dict(), run.learner.state_dict())), []
        saved[1]["actor"]["mean"].zero_()
        for _ in range(64):
            agent.networks.load_state_dict(saved[0])
            run.learner.load_state_dict(saved[1])
            next(run.loop)
            real.append(cosine(weights(agent) - before, true))
    margin = 2 * np.std(real) / np.sqrt(len(real))
    assert 0 < found.low - margin < np.mean(real) < found.high + margin


def test_a_run_folder_has_adams_state_and_a_saved_agent_says_that_it_lacks_it(tmp_path):
    agent = deep.train("a2c", FORK, steps=2_000, out=tmp_path / "run", **SMALL)
    agent.save(tmp_path / "saved")
    own, run, saved = (
        deep.check(each, states=2).update for each in (agent, *map(deep.load, sorted(tmp_path.iterdir())))
    )
    assert (own.lacks_history, run, saved.lacks_history) == (False, own, True)


def test_without_a_table_the_cosines_are_the_exact_alignments():
    agent = deep.train("reinforce", HiddenFork, steps=20, **PLAIN)
    report = deep.check(agent)
    scores = deep.network_scores(agent)
    exact = ml.gradient_moments(FORK, agent.probabilities(), ml.MonteCarlo(), np.zeros(3), scores)
    assert report.kind == "monte-carlo"
    for episodes in 1, 4, 64:
        _, low, high = report.update.at(episodes)
        assert low < exact.alignment(episodes) < high < low + 0.25
    assert [row["episodes"] for row in report.to_json()["update"]["sizes"]] == [4, 16, 64, 256]
    assert pickle.loads(pickle.dumps(report)).update == report.update


@pytest.mark.parametrize("spread", [np.ones(1), np.ones(200), 0.5 ** np.arange(10)])
@pytest.mark.parametrize("share", [0, 0.03, 0.3, 0.9])
def test_the_large_batchs_own_noise_is_not_taken_for_signal(spread, share):
    rng, mean, covered = np.random.default_rng(0), np.zeros(len(spread)), 0
    mean[0] = np.sqrt(share / (1 - share) * spread @ spread)
    for _ in range(200):
        gradients = mean + spread * rng.standard_normal((16, 2, len(spread)))
        found = signal_share(gradients.mean(axis=1), (gradients**2).sum(axis=2).mean(axis=1))
        covered += found.low <= share <= found.high
    assert covered >= 181  # Three standard deviations below 95%.


@pytest.mark.parametrize("env", [FORK, "CartPole-v1"])
def test_training_and_generators_never_notice_and_the_report_is_of_its_time(env):
    options = {"rollout": 8, "n_envs": 4, "epochs": 2, "normalise_rewards": True, **SMALL}
    options |= {} if env is FORK else {"normalise_observations": True}
    with start("ppo", env, **options) as run:
        list(run.advance(64))
        generators = global_state()
        now, later = (deep.check(run.agent, states=2) for _ in range(2))
        assert now.update is not None
        assert global_state() == generators
        list(run.advance(128))
        assert later.update == now.update
    assert (weights(run.agent) == weights(deep.train("ppo", env, steps=128, **options))).all()


def test_a_batch_that_is_slow_to_sample_is_left_out_with_the_remedy():
    report = deep.check(deep.train("a2c", FORK, steps=1, rollout=128, **SMALL), states=2)
    assert report.update is None
    assert "states=5" in report.left_out["update"]


@pytest.mark.parametrize("normalises", [False, True])
def test_exact_figures_have_the_agents_cut_and_bonus(normalises):
    options = {"rollout": 2, "entropy": 0.5, "normalise_advantages": normalises, "lr": 0.05, **SMALL}
    agent = deep.train("a2c", FORK, steps=200, **options)
    policy, critic, estimator = agent.probabilities(), agent.values(), ml.GAE(0.95)
    std = 1
    if normalises:
        steps = ml.sample_rollout(FORK, policy, 2, n_envs=50_000)
        rows = ml.moments(FORK, policy, estimator, critic, rollout=2)
        at = steps.observations, steps.actions
        std = np.sqrt(rows.variance[at].mean() + rows.mean[at].var())
    question = FORK, policy, estimator, critic, deep.network_scores(agent)
    exact, report = ml.gradient_moments(*question, rollout=2, entropy=0.5 * std), deep.check(agent)
    assert abs(exact.cosine - ml.gradient_moments(*question).cosine) > 0.03
    assert report.gradient_cosine == pytest.approx(exact.cosine, abs=0.01 if normalises else 1e-5)
    error = report.gradient_error
    assert error.alignment == pytest.approx(exact.alignment(error.episodes), abs=0.01 if normalises else 1e-5)
    assert report.critic_cosine == pytest.approx(ml.gradient_moments(*question, rollout=2).cosine, abs=1e-5)
