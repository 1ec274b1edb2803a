import copy

import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.configs import CONFIGS
from deep.experience.table_collector import TableCollector
from deep.training import start
from mdp_lab.sampling.sampler import Sampler
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401

# States 0 and 1 look alike, and so do 2 and 3, which allow different actions.
LEGAL = np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
STATE, ACTION = LEGAL.nonzero()
BARE = ml.MDP.from_outcomes(
    STATE, ACTION, (STATE + ACTION + 1) % 4, 1.0, STATE - ACTION, gamma=0.5, legal=LEGAL, time_limit=20
)
LOOKS = {
    "index": [5, 5, 2, 2],
    "vector": np.float32([[1, 0], [1, 0], [0, 1], [0, 1]]),
    "tuple": [(0, 1), (0, 1), (1, 0), (1, 0)],
    "picture": np.eye(2, 36, dtype=np.uint8)[[0, 0, 1, 1]].reshape(4, 6, 6, 1),
}
MODEL = BARE.with_observations(LOOKS["vector"])
DISCRETE = [name for name in CONFIGS if name not in ("reparam-ac", "ddpg", "td3")]


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, "vector") for name in DISCRETE), *(("ppo", kind) for kind in LOOKS), ("sac", "picture")],
)
def test_a_row_per_state_is_the_network_at_what_that_state_shows(name, kind):
    mdp = BARE.with_observations(LOOKS[kind])
    agent = deep.train(name, mdp, steps=80, **small(name))
    encoded = agent.encode(mdp.observations)
    policy = agent.probabilities(mdp)
    np.testing.assert_allclose(policy, agent.probabilities(encoded, LEGAL), atol=1e-6)
    np.testing.assert_array_equal(policy, agent.probabilities())
    assert not policy[~LEGAL].any()
    np.testing.assert_allclose(agent.log_probabilities(mdp).exp().detach(), policy, atol=1e-6)
    np.testing.assert_allclose(agent.log_probabilities(mdp, states=[3]).exp().detach(), policy[3:], atol=1e-6)
    for read in agent.values, agent.q_values:
        if read(mdp) is not None:
            np.testing.assert_allclose(read(mdp), read(encoded), atol=1e-5)


def test_the_table_serves_with_one_row_for_each_look():
    mdp = ml.zoo.forest().with_observations(np.float32([[0], [1], [1]]))
    with start("ppo", mdp) as run:
        rows = []
        run.agent.networks.actor.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
        assert isinstance(run.parts["collector"], TableCollector)
        run.parts["collector"].rollout(100)
    assert rows == [2]


def test_an_agent_finds_the_legal_actions_where_the_observation_tells_them():
    agent = deep.train("a2c", MODEL, steps=1, normalise_observations=True)
    assert {agent.act([1, 0]) for _ in range(40)} == {0, 1}
    with pytest.raises(ValueError, match="differ in their legal actions: pass a mask"):
        agent.act([0, 1])


@pytest.mark.parametrize("workers", [0, 2])
def test_an_oracle_sees_the_state(workers):
    agent = deep.train("a2c", MODEL, steps=100, critic="oracle", workers=workers, **small("a2c"))
    truth = ml.evaluate(MODEL, agent.probabilities()).v
    assert abs(truth[0] - truth[1]) > 0.1
    np.testing.assert_allclose(agent.values(), truth, atol=1e-5)
    with pytest.raises(ValueError, match="differ in their row"):
        agent.values(agent.encode([[1, 0]]))


@pytest.mark.parametrize("holder", ["a2c", "q-ac"])
@pytest.mark.parametrize("source", ["table", "ppo", "dqn"])
def test_a_frozen_policy_stays_as_it_is(holder, source):
    policy = ml.optimal(MODEL).policy if source == "table" else deep.train(source, MODEL, 60, **small(source))
    agent = deep.train(holder, MODEL, steps=60, policy=policy, **small(holder))
    np.testing.assert_allclose(
        agent.probabilities(), policy if source == "table" else policy.probabilities(), atol=1e-6
    )


def test_a_fit_to_states_finds_the_best_legal_values():
    mdp = BARE.with_observations(np.eye(4, dtype=np.float32))
    experience = ml.sample_rollout(mdp, ml.uniform_policy(mdp), 500, seed=0, time_limit=5)
    agent = deep.fit("dqn", mdp, experience, 600, hidden=(), lr=0.1, target_every=10)
    np.testing.assert_allclose(agent.q_values()[LEGAL], ml.optimal(mdp).q[LEGAL], atol=0.02)
    experience.actions[7] = LEGAL[experience.observations[7]].argmin()
    with pytest.raises(ValueError, match=r"actions\[7\]"):
        deep.fit("dqn", mdp, experience, 1)


@pytest.mark.usefixtures("blank_curves")
@pytest.mark.parametrize(("name", "options"), [("a2c", {"critic": "oracle"}), ("sac", {})])
def test_a_run_resumes_and_loads_with_its_model(tmp_path, name, options):
    mdp, options = BARE.with_observations(LOOKS["picture"]), small(name) | options
    deep.train(name, mdp, steps=60, out=tmp_path, **options)
    resumed = deep.train(name, mdp, steps=120, out=tmp_path, resume=True)
    assert same_weights(resumed, deep.train(name, mdp, steps=120, **options))
    assert torch.equal(deep.load(tmp_path).log_probabilities(), resumed.log_probabilities())


def test_a_policy_by_look_is_played_as_the_policy_by_state():
    with start("ppo", MODEL, n_envs=3) as run:
        with torch.no_grad():
            for weights in run.agent.actor_parameters():
                weights.normal_(std=0.2, generator=run.agent.generator)
        collector, by_state = run.parts["collector"], Sampler(MODEL, 3, time_limit=20)
        by_state.rng = copy.deepcopy(collector.sampler.rng)
        by_state.states[:] = collector.sampler.states
        expected = by_state.rollout(run.agent.probabilities(), 200)
        np.testing.assert_equal(collector.rollout(200).columns, vars(expected))
    assert len(set(zip(expected.observations.ravel(), expected.actions.ravel(), strict=True))) == LEGAL.sum()


def test_many_states_with_few_looks_are_not_stepped():
    states = np.arange(30_000)
    ring = ml.MDP.from_outcomes(states, 0 * states, np.roll(states, 1), 1.0, 1.0, gamma=0.5)
    with start("ppo", ring.with_observations(states % 3)) as run:
        assert isinstance(run.parts["collector"], TableCollector)
