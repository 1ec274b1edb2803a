"""Keep an agent from being used without what its environment's wrappers learned."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from deep.actions.action_spaces import Actions
from deep.envs.global_generators import borrowed
from deep.envs.learned_statistics import NORMALISER, VERSION_1, Learned, TrainedMaker, of_normalisers
from deep.envs.simulators import Outcomes, Position, Simulators
from deep.envs.tasks import Env, Task
from mdp_lab.envs.births import named_layers

WITHOUT = "With wrappers=False (or --no-wrappers), the policy takes the observations that the wrappers give"
STEPS = 64
FAR = 1e30


class Normalisation(NamedTuple):
    """clip((x - mean) / std, low, high), for x in `space`. The ends are flat rows."""

    space: gym.Space[Any]
    mean: NDArray[Any]
    std: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]


def require_normaliser(task: Task, learned: Learned) -> None:
    """Refuse an environment that lacks the normaliser behind which the agent was trained."""
    if learned.latest().get(NORMALISER) not in (None, VERSION_1[NORMALISER]):
        with closing(task.make()) as env:
            if NORMALISER not in named_layers(env):
                raise ValueError(
                    f"the agent was trained behind {NORMALISER}, which this {task.name} lacks: "
                    "pass a function that wraps it in the same way"
                )


def normalisation(task: Task | None, learned: Learned) -> Normalisation | None:
    """What NormalizeObservation learned, if it is there. Refuses other wrappers whose learning matters."""
    statistics = {name: saved for name, saved in learned.latest().items() if name != "NormalizeReward"}
    if not statistics:
        return None
    if task is None:
        raise ValueError(
            f"its environment's wrappers may have learned something ({', '.join(statistics)}), so load the "
            f"agent with its environment (env, or --env). {WITHOUT}"
        )
    require_normaliser(task, learned)
    taught, normalised = replace(task, make=TrainedMaker(task.make, learned)), Learned()
    normalised.latest = of_normalisers(learned.latest()).copy
    with borrowed(0), closing(taught.make()) as env:
        found = named_layers(env)
    if others := sorted(statistics.keys() & found.keys() - {NORMALISER}):
        untaught = replace(task, make=TrainedMaker(task.make, normalised))
        is_lost = any(isinstance(statistics[name], str) for name in others)
        if is_lost or not np.array_equal(_played(taught), _played(untaught)):
            raise ValueError(
                f"cannot export what {' or '.join(others)} learned in training, which may change the "
                f"observations or the actions. {WITHOUT}"
            )
    if not isinstance(wrapper := found.get(NORMALISER), gym.wrappers.NormalizeObservation):
        return None
    if isinstance(problem := statistics.get(NORMALISER, "it was not there"), str):
        raise ValueError(f"cannot export what {NORMALISER} learned: {problem}. {WITHOUT}")
    std = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
    return Normalisation(wrapper.env.observation_space, wrapper.obs_rms.mean, std, *_clipping(taught))


def _clipping(task: Task) -> tuple[NDArray[Any], NDArray[Any]]:
    """Send chosen numbers out of the normaliser, and see what the wrappers outside it do to them."""
    rng, sent = np.random.default_rng(0), []

    def make(size: float | None = None) -> Env:
        def observation(raw: Any) -> NDArray[Any]:
            drawn = rng.normal(size=np.shape(raw)) * 10 ** rng.uniform(-2, 3)
            sent.append((drawn if size is None else np.full(np.shape(raw), size)).astype(np.float32))
            return sent[-1].copy()

        env = task.make()
        vars(named_layers(env)[NORMALISER])["observation"] = observation
        return env

    low, high = (_played(replace(task, make=partial(make, size)))[0] for size in (-FAR, FAR))
    if low.shape == (sent[-1].size,):
        expected = []
        seen = _played(replace(task, make=make), lambda: expected.append(sent[-1].ravel().clip(low, high)))
        if np.array_equal(seen, expected):
            return low, high
    raise ValueError(f"cannot export {NORMALISER}: a wrapper outside it does more than clip. {WITHOUT}")


def _played(task: Task, watch: Callable[[], None] = lambda: None) -> NDArray[Any]:
    """The encoded observations of seeded, random play."""
    rng, actions, rows = np.random.default_rng(0), Actions.of(task.action_space), []
    with borrowed(0), closing(Simulators(task, [0])) as copy:
        now: Position | Outcomes = copy.reset()
        for _ in range(STEPS):
            rows.append(now.observations[0].copy())
            watch()
            now = copy.step(actions.random(rng, 1, now.legal))
    return np.array(rows)
