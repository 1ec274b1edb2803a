"""Start episodes so that they are independent and alike, which every interval supposes."""

import copy
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from deep.envs.global_generators import borrowed
from deep.envs.tasks import Env
from mdp_lab.envs.births import Birth
from mdp_lab.envs.gym_internals import layers, may_learn
from mdp_lab.envs.keepers import Keeper, reseed
from mdp_lab.envs.object_kinds import Unsaveable

STEPS = 16
FORGETFUL = "gymnasium", "mdp_lab"  # Packages whose environments start each episode afresh.
CARRIES_OVER = (
    "the same seed and actions go differently after more episodes, so the environment has no one value. "
    "Keep running statistics in a wrapper, and draw each episode's task in reset, from self.np_random"
)


class FreshStarts:
    """Gives each copy random numbers of its own, since all may have been made with one seed.

    Wrappers that learn, and change only what the agent is given, are put back before each episode.
    """

    def __init__(self, envs: Sequence[Env], rng: np.random.Generator) -> None:
        self._rng, self._put_back = rng, dict[int, Callable[[], None]]()
        self._witness, pair = envs[-1], envs[-2:]
        with suppress(Unsaveable):
            if any(list(map(self._has_wrappers_that_learn, pair))):  # In both, so that they stay alike.
                self._put_back = {id(env): _as_now(env) for env in envs}
        # Copies that disagree from the first hold chance of their own, and then nothing can be told.
        self._first, other = map(self._repeated, pair)
        self._is_repeatable = _same(self._first, other) and not _keeps_a_world(self._witness)
        for env in envs:
            self.reset(env, int(rng.integers(2**31)))  # It may build its map there, from its own seed.
            reseed(env, rng)

    @property
    def holds_wrappers(self) -> bool:
        return bool(self._put_back)

    def reset(self, env: Env, seed: int) -> Any:
        if self._put_back:
            self._put_back[id(env)]()
        return env.reset(seed=seed)[0]

    def have_drifted(self) -> bool:
        """Whether the episodes so far have changed how the next one goes."""
        if not self._is_repeatable:
            return False
        now = self._repeated(self._witness)
        reseed(self._witness, self._rng)
        return not all(_same(self._first[0], run) for run in (*self._first, *now))

    def _has_wrappers_that_learn(self, env: Env) -> bool:
        """From steps. One that only counts episodes is taking tasks in turn, and must not be held to one."""
        if not any(map(may_learn, layers(env))):
            return False
        put_back = _as_now(env)
        after_steps = self._repeated(env)[-1]
        put_back()
        after_resets = self._repeated(env, earlier=0)[-1]
        learns = not _same(after_steps, after_resets) and _same(*self._repeated(env, bare=True))
        put_back()
        return learns

    def _repeated(self, env: Env, earlier: int = STEPS, bare: bool = False) -> list[list[Any]]:
        """The start of one episode, with all chance pinned. All but the last have `earlier` steps.

        If `bare`, the steps go past the wrappers.
        """
        runs, stepped = list[list[Any]](), env.unwrapped if bare else env
        actions = stepped.action_space  # Not a copy: it may follow which actions are legal.
        # The first makes its generators, and the second gives the last two the same episode before them.
        for steps in 0, earlier, earlier, STEPS:
            with borrowed(0):
                if runs:
                    reseed(env, np.random.default_rng(0))
                actions.seed(0)
                start = self.reset(env, 0)
                run = [] if bare else [copy.deepcopy(start)]
                for _ in range(steps):
                    run.append(copy.deepcopy(stepped.step(actions.sample())[:4]))
                    if any(run[-1][2:]):
                        break
            runs.append(run)
        return runs[-2:]


def core_carries_over(make: Callable[[], Env], kind: type) -> bool:
    """Whether spare copies show that episodes change later ones beneath the wrappers, in a `kind` of core."""
    if kind.__module__.partition(".")[0] not in FORGETFUL:
        # A random action may be illegal, and there may be no room for more copies.
        with suppress(Exception), closing(make()) as one, closing(make()) as other:
            return FreshStarts([one.unwrapped, other.unwrapped], np.random.default_rng(0)).have_drifted()
    return False


def _as_now(env: Env) -> Callable[[], None]:
    """A function that puts the wrappers back, but for their generators."""
    birth = Birth(env)
    keeper = Keeper(birth, own=False, only=[name for name, one in birth.layers.items() if may_learn(one)])
    start = keeper.save()
    return lambda: keeper.restore(replace(start, positions=keeper.save().positions[: len(start.positions)]))


def _keeps_a_world(env: Env) -> bool:
    """Box2D solves its contacts in an order that rests on the bodies of earlier episodes: no drift."""
    return any(type(held).__module__.startswith("Box2D") for held in vars(env.unwrapped).values())


def _same(first: Any, second: Any) -> bool:
    return bool(data_equivalence(first, second, exact=True))
