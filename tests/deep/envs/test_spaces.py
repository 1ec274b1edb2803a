import json

import numpy as np
import pytest
from gymnasium import spaces

import deep
from deep.actions.action_spaces import Actions
from deep.envs.spaces import Observations
from mdp_lab.model.space_descriptions import describe, rebuild
from tests.support.toy_envs import Aim, Cue

CUES = {
    "Discrete": (spaces.Discrete(2, start=5), lambda bit: 5 + bit),
    "Box": (spaces.Box(0, 1, (2, 2), np.float64), lambda bit: np.eye(2) * bit),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 2], start=[0, -1]), lambda bit: np.array([2, bit - 1])),
    "MultiBinary": (spaces.MultiBinary(2), lambda bit: np.array([bit, 1], np.int8)),
    "Tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Box(-np.inf, np.inf, ())]), lambda bit: (bit, 0.5)),
    "Dict": (
        spaces.Dict([("z", spaces.Box(0, 255, (1,), np.uint8)), ("a", spaces.Discrete(2))]),
        lambda bit: {"a": bit, "z": np.ones(1, np.uint8)},
    ),
}


@pytest.mark.parametrize("kind", CUES)
def test_an_agent_reads_a_cue_from_every_kind_of_observation(kind):
    space, show = CUES[kind]
    agent = deep.train("a2c", lambda: Cue(space, show), steps=1000, lr=0.01, rollout=4)
    assert [agent.act(show(bit), deterministic=True) for bit in (0, 1)] == [-1, 0]


@pytest.mark.parametrize("kind", CUES)
def test_a_space_survives_json(kind):
    space, show = CUES[kind]
    again = rebuild(json.loads(json.dumps(describe(space), allow_nan=False)))
    assert again == space
    np.testing.assert_array_equal(spaces.flatten(again, show(1)), spaces.flatten(space, show(1)))


@pytest.mark.parametrize(
    ("kind", "observation"),
    [
        ("Discrete", 4),
        ("Discrete", 5.5),
        ("Discrete", np.nan),
        ("Box", [1.0]),
        ("MultiDiscrete", np.array([3, 0])),
        ("Tuple", (-1, 0.5)),
        ("Dict", {"a": 0}),
    ],
)
def test_an_observation_outside_its_space_is_refused(kind, observation):
    with pytest.raises(ValueError, match="does not fit"):
        Observations(CUES[kind][0]).encode(observation)


def test_discrete_actions_keep_their_start():
    actions = Actions.of(spaces.Discrete(3, start=-1))
    assert actions.decode(np.arange(3)) == [-1, 0, 1]
    assert actions.encode([-1, 0, 1]).tolist() == [0, 1, 2]


def test_box_actions_are_centred_and_clipped_where_they_are_bounded():
    actions = Actions.of(spaces.Box(np.float32([0, -np.inf, 2]), np.float32([10, np.inf, np.inf])))
    decoded = actions.decode(np.float32([[0, 0, 3], [7, -7, -7]]))
    np.testing.assert_array_equal(decoded, [[5, 0, 3], [10, -7, 2]])
    np.testing.assert_array_equal(actions.encode(decoded[:1]), [[0, 0, 3]])
    assert not actions.bounded


def test_a_gaussian_policy_finds_an_action_off_centre():
    assert deep.train("ppo", Aim, steps=6000, rollout=32, lr=0.01, anneal=True).act(0, True) == pytest.approx(
        [8], abs=0.3
    )


def test_other_spaces_are_refused_with_those_accepted():
    with pytest.raises(ValueError, match="Discrete, Box, MultiDiscrete"):
        Observations(spaces.Tuple([spaces.Text(3)]))
    for space in (spaces.Tuple([spaces.Discrete(2)]), spaces.Box(0, 3, (1,), np.int64)):
        with pytest.raises(ValueError, match="Discrete, MultiDiscrete, MultiBinary, Box"):
            Actions.of(space)
