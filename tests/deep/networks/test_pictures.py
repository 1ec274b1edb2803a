import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import deep
from deep.actions.action_spaces import Actions
from deep.envs.spaces import Observations, Picture
from deep.experience.replay_buffer import ReplayBuffer
from deep.training import start
from mdp_lab.sampling.batch import Batch
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401
from tests.support.toy_envs import Counter, Cue

SHAPES = [(7, 7, 3), (4, 20, 18), (18, 20, 4), (9, 9), (2, 8, 8, 3)]


def box(shape):
    return spaces.Box(0, 255, shape, np.uint8)


def corner(shape, bit):
    """The cue is the very last byte, which strides could leave out."""
    picture = np.zeros(shape, np.uint8)
    picture.flat[-1] = 255 * bit
    return picture


def cue(shape):
    return partial(Cue, box(shape), partial(corner, shape))


class Film(Counter):
    observation_space = box((2, 6, 6))

    def reset(self, **options):
        super().reset(**options)
        return self.np_random.integers(256, size=(2, 6, 6), dtype=np.uint8), {}

    def step(self, action):
        return self.np_random.integers(256, size=(2, 6, 6), dtype=np.uint8), *super().step(action)[1:]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_agent_reads_a_picture_in_any_layout(shape):
    agent = deep.train("ppo", cue(shape), steps=768, rollout=8, epochs=4, clip=0.3)
    assert agent.config.pictures == "cnn"
    assert [agent.act(corner(shape, bit), deterministic=True) for bit in (0, 1)] == [-1, 0]
    assert (agent.encode([corner(shape, 1)])[0] == corner(shape, 1)).all()


@pytest.mark.parametrize(
    ("shape", "sides"),
    [
        ((84, 84, 4), [84, 84]),
        ((16, 8, 8), [8, 8]),
        ((8, 8, 16), [8, 8]),
        ((4, 210, 160, 3), [210, 160]),
        ((4, 128), None),
    ],
)
def test_the_sides_of_a_picture_are_found(shape, sides):
    picture = Picture.of(box(shape))
    assert (picture and picture.sides) == sides


def test_a_users_network_is_fed_flat_rows_of_the_same_numbers():
    fed = []

    def network(inputs, outputs):
        layer = torch.nn.Linear(inputs, outputs)
        layer.register_forward_pre_hook(lambda _, given: fed.append(given[0]))
        return layer

    deep.train("dqn", cue((7, 7, 3)), steps=40, network=network, warmup=20).act(corner((7, 7, 3), 1))
    assert {(x.ndim, x.dtype) for x in fed} == {(2, torch.float32)}
    assert fed[-1].tolist() == [[0] * 146 + [255]]


@pytest.mark.parametrize("collect", [lambda one: one.rollout(5), lambda one: one.episodes()])
def test_shared_next_values_are_those_of_the_next_pictures(collect):
    with start("a2c", Film, advantage="td", gamma=0.5, n_envs=2) as run:
        batch = collect(run.parts["collector"])
        after = run.agent.values(batch.next_observations.reshape(-1, 2, 6, 6)) * ~batch.terminated.ravel()
        np.testing.assert_allclose(run.learner.prepare(batch).targets, 1 + 0.5 * after, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_buffer_gives_back_what_it_took_also_once_saved(shape):
    pictures = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8)
    buffers = [ReplayBuffer(5, Observations(box(shape)), Actions.of(spaces.Discrete(2))) for _ in range(3)]
    flags = np.zeros(7, bool)
    buffers[0].add(Batch(pictures[:-1], flags, np.arange(7), pictures[1:], flags, flags))
    buffers[1].load_state_dict(state := buffers[0].state_dict())
    held = buffers[0].steps(np.arange(5))
    flat = {
        name: vars(held)[name].reshape(5, -1).astype("f") for name in ("observations", "next_observations")
    }
    buffers[2].load_state_dict({key: state[key] for key in state.keys() - {"frames"}} | flat)  # Version 1.
    for buffer in buffers:
        found = buffer.transitions(np.arange(5), 1)
        np.testing.assert_array_equal(found.observations, pictures[found.rewards.astype(int)])
        np.testing.assert_array_equal(found.next_observations, pictures[found.rewards.astype(int) + 1])


@pytest.mark.parametrize(("new_frames", "most"), [(1, 8_000), (4, 30_000)])
def test_a_frame_is_stored_once(new_frames, most):
    frames = np.random.default_rng(0).integers(256, size=(808, 84, 84), dtype=np.uint8)
    no, seen = np.zeros(1, bool), Observations(box((4, 84, 84)))
    tracemalloc.start()
    buffer = ReplayBuffer(200, seen, Actions.of(spaces.Discrete(2)))
    for t in range(0, 200 * new_frames, new_frames):
        buffer.add(Batch(frames[None, t : t + 4], no, no, frames[None, t + new_frames :][:, :4], no, no))
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 7056 * new_frames < used / 200 < most


@pytest.mark.usefixtures("blank_curves")
@pytest.mark.parametrize(
    ("name", "space", "options"),
    [
        ("ppo", None, {"shared": True, "normalise_observations": True}),
        ("td3", spaces.Box(-1, 1), {}),
        ("sac", None, {"pictures": "flat"}),
    ],
)
def test_a_run_on_pictures_resumes_exactly(tmp_path, name, space, options):
    env, options = partial(Film, action_space=space), small(name) | options
    deep.train(name, env, steps=60, out=tmp_path, **options)
    resumed = deep.train(name, env, steps=100, out=tmp_path, resume=True)
    assert same_weights(resumed, deep.train(name, env, steps=100, **options))
    assert same_weights(resumed, deep.load(tmp_path))
