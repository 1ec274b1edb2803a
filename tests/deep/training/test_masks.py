import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
from deep.configs import CONFIGS
from deep.envs.masking import UnusedMask
from deep.training import start
from tests.support.masked_envs import AskedDoors, Doors, open_doors
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401
from tests.support.toy_envs import Counter

DISCRETE = [name for name in CONFIGS if name not in ("reparam-ac", "ddpg", "td3")]
MASKS = [open_doors(locked) for locked in (1, 2, 3)]


@pytest.mark.parametrize("name", DISCRETE)
def test_no_agent_takes_an_illegal_action(name):
    agent = deep.train(name, lambda: gym.Wrapper(AskedDoors()), steps=120, **small(name))
    assert {agent.act(1, mask=MASKS[0]) for _ in range(20)} == {0}
    policy = agent.probabilities(masks=MASKS)
    assert not policy[~np.array(MASKS)].any()
    np.testing.assert_allclose(policy.sum(1), 1)


def test_the_info_serves_as_the_method_does_here_or_in_workers():
    asked = deep.train("ppo", AskedDoors, steps=100, **small("ppo"))
    assert same_weights(
        asked, deep.train("ppo", Doors, steps=100, mask_actions=True, workers=2, **small("ppo"))
    )


def test_an_ignored_mask_is_mentioned_once():
    with pytest.warns(UnusedMask, match="mask_actions=True") as said:
        deep.train("a2c", lambda: Counter(info={"action_mask": [1, 0]}), steps=100)
    assert len(said) == 1


@pytest.mark.parametrize(
    ("name", "options", "bonus"),
    [
        ("dqn", {"double": False, "target_every": 10}, 0),
        ("dqn", {"target_every": 10, "n_step": 1}, 0),
        ("sac", {"temperature": 1.0, "tune_temperature": False, "tau": 0.2}, 1),
    ],
)
def test_targets_and_entropies_run_over_the_legal_actions(name, options, bonus):
    """Q(s, a) = a + c. The next state's value is c plus the maximum, or the soft one, over its open doors."""
    best = [np.log(np.exp(np.arange(n)).sum()) if bonus else n - 1 for n in (1, 2, 3)]
    rows = np.array([(s, a, after) for s in range(3) for a in range(s + 1) for after in range(3)]).T
    flags, masks = np.zeros(18, bool), np.array(MASKS)
    steps = deep.Steps(
        rows[0], rows[1], rows[1] * 1.0, rows[2], flags, ~flags, masks[rows[0]], masks[rows[2]]
    )

    def optimistic(inputs, outputs):
        layer = torch.nn.Linear(inputs, outputs, bias=False)
        torch.nn.init.constant_(layer.weight, 4)  # An illegal action stays there, and would win a maximum.
        return layer

    agent = deep.fit(
        name, AskedDoors, steps, 400, gamma=0.5, lr=0.08, batch=512, network=optimistic, **options
    )
    np.testing.assert_allclose(agent.q_values()[rows[0], rows[1]], rows[1] + np.mean(best), atol=0.05)


def test_sac_aims_at_an_entropy_that_the_legal_actions_can_reach():
    def make():
        return Counter(action_space=gym.spaces.Discrete(50), info={"action_mask": np.arange(50) < 2})

    # Two equally good actions have an entropy of log 2, which is below a quarter of log 50.
    agent = deep.train("sac", make, steps=100, mask_actions=True, **small("sac"))
    assert agent.history[-1]["temperature"] < agent.config.temperature


def test_the_entropy_is_of_the_legal_actions():
    with start("a2c", AskedDoors, lr=1e-9, entropy=0.1) as run:
        batch = run.parts["collector"].rollout(8)
        run.learner.update(batch)
        assert run.metrics()["entropy"] == pytest.approx(np.log(batch.observations + 1).mean(), abs=1e-3)


def test_a_draw_of_zero_does_not_rule_out_the_only_legal_action(monkeypatch):
    agent = deep.train("a2c", AskedDoors, steps=1, **small("a2c"))
    monkeypatch.setattr(torch, "rand", lambda *_, **__: torch.tensor([[0.5, 0.5, 0, 0.5]]))
    assert agent.act(3, mask=[0, 0, 1, 0]) == 2


@pytest.mark.usefixtures("blank_curves")
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_masked_run_resumes_exactly_and_loads_as_masked(tmp_path, name):
    options = small(name) | {"mask_actions": True, "anneal": False}
    deep.train(name, Doors, steps=100, out=tmp_path, **options)
    resumed = deep.train(name, Doors, steps=200, out=tmp_path, resume=True)
    assert same_weights(resumed, deep.train(name, Doors, steps=200, **options))
    with pytest.raises(ValueError, match="trained with action masks"):
        deep.load(tmp_path).act(1)


@pytest.mark.parametrize(
    ("info", "message"),
    [({}, "needs info"), ({"action_mask": [0, 0]}, "no action"), ({"action_mask": [1]}, "2 booleans")],
)
def test_a_bad_mask_names_the_environment(info, message):
    with pytest.raises(ValueError, match=rf"Counter \(copy 0\), step 0: .*{message}"):
        deep.train("a2c", lambda: Counter(info=info), steps=10, mask_actions=True)


def test_acting_ignores_a_callers_autocast():
    agent = deep.train("sac", "Pendulum-v1", steps=1)
    usual = agent.act([1, 0, 0], True)
    with torch.autocast("cpu"):
        assert agent.act([1, 0, 0], True) == usual
        assert agent.act([1, 0, 0]).dtype == np.float32


def test_a_frozen_policy_keeps_its_masks():
    policy = deep.train("a2c", Doors, steps=40, mask_actions=True, **small("a2c"))
    frozen = deep.train("a2c", Doors, steps=40, policy=policy, **small("a2c"))
    np.testing.assert_array_equal(frozen.probabilities(masks=MASKS), policy.probabilities(masks=MASKS))


@pytest.mark.filterwarnings("error:.*another environment")
def test_a_run_that_obeys_an_ids_mask_loads_with_its_environment(tmp_path):
    deep.train("a2c", "Taxi", 8, n_envs=1, rollout=8, mask_actions=True).save(tmp_path)
    assert deep.load(tmp_path).task.masking.reads_info
