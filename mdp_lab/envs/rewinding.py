"""Take an environment back to an earlier step, by a route that has passed a test.

    rewinder = Rewinder(envs)                      # New copies, two or more. This runs the experiments.
    mark = rewinder.mark(0, seed, actions, observation)
    rewinder.go_back(1, mark)                      # Any copy. It raises `Unsaveable` with the reason.
    reseed(envs[1], rng)                           # Sound unless `rewinder.unreached` gives a reason.

A search that needs speed uses `rewinder.keepers[0]`: `save`, `restore` and `Snapshot.key`.
"""

import copy
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from mdp_lab.envs.births import births_of, named_layers, walk
from mdp_lab.envs.keepers import Common, Keeper, SavesItself, Snapshot, generators, reseed
from mdp_lab.envs.kind_lookup import kind_of_class
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.special_kinds import CHANCE

Env: TypeAlias = gym.Env[Any, Any]
Allowed: TypeAlias = Callable[[Env, dict[str, Any], Any], Any]

LEADS = 1, 4, 13, 30  # Steps before each snapshot that is tested.
STEPS = 16  # Steps that are compared after it.
FUTURES = 8


@dataclass(frozen=True)
class Mark:
    """A step of an episode, and two ways back to it: a snapshot, or else the seed and the actions."""

    seed: int
    actions: tuple[Any, ...]
    seen: Hashable
    snapshot: Snapshot | None


class Rewinder:
    """`keepers` has one for each copy, or none if snapshots failed their test, and then `fault` says how.

    They are tested within episodes; `snapshot_fault` tests across resets too. What the copies share is left
    alone. The experiments leave the global generators as they were.
    """

    def __init__(self, envs: Sequence[Env]) -> None:
        if len({id(env.unwrapped) for env in envs}) < max(len(envs), 2):
            raise ValueError("this needs its own environments: the function must make a new one at each call")
        self.envs, births = envs, births_of(envs)
        common = Common(births)
        offers = any(isinstance(layer, SavesItself) for layer in births[0].layers.values())
        self.keepers: list[Keeper] = []
        for own in (True, False) if offers else (False,):
            keepers = [Keeper(birth, common, own, leave_shared=True) for birth in births]
            self.fault = snapshot_fault(keepers[0], keepers[1], across_resets=False)
            # What cannot be seen into may matter only later than the test looks.
            if self.fault is None and not (keepers[0].blind_spots and self.replays):
                self.keepers = keepers
                break

    def mark(self, lane: int, seed: int, actions: Sequence[Any], observation: Any) -> Mark:
        """Where copy `lane` is now: after `reset(seed=seed)` and `actions`, it has shown `observation`."""
        snapshot = None
        if self.keepers:
            with suppress(Unsaveable):
                snapshot = self.keepers[lane].save()
        return Mark(seed, tuple(actions), _frozen(observation), snapshot)

    def go_back(self, lane: int, mark: Mark) -> None:
        if mark.snapshot is not None:
            self.keepers[lane].restore(mark.snapshot)
        elif not (self.replays and _replay(self.envs[lane], mark.seed, mark.actions) == mark.seen):
            raise Unsaveable(
                f"the environment's state cannot be saved{f' ({self.fault})' if self.fault else ''}, and a "
                "seed and actions do not repeat it; give it get_state() and set_state(state)"
            )

    @cached_property
    def replays(self) -> bool:
        """Whether a seed and actions give the same steps in two copies with different pasts."""
        first, second = self.envs[:2]
        with _chance_put_back(first, second):
            for seed in range(len(LEADS)):
                _play(first, _actions(first, seed + 100, LEADS[seed]), seed + 100)
                if _frozen(first.reset(seed=seed)[0]) != _frozen(second.reset(seed=seed)[0]):
                    return False
                for action in _actions(first, seed, STEPS):
                    if (outcome := _step(first, action)[0]) != _step(second, action)[0]:
                        return False
                    if outcome[-1]:
                        break
        return True

    @cached_property
    def unreached(self) -> str | None:
        """Why `reseed` does not give new futures, if the environment has chance that it cannot reach.

        It plays in the first two copies. A hidden state that `reset` draws from a generator that we reach,
        such as a shuffled deck, is part of the state, and so no fault.
        """
        env, rng, actions = self.envs[0], np.random.default_rng(0), _actions(self.envs[0], 0, STEPS)
        with _chance_put_back(env, self.envs[1]), _left_as_found(self.keepers[:1]):
            mark = self.mark(0, 0, (), env.reset(seed=0)[0])

            def future(resets: bool) -> Hashable:
                self.go_back(0, mark)
                reseed(env, rng)
                starts = [_frozen(env.reset()[0])] if resets else []
                return (*starts, *_play(env, actions))

            if len({future(resets=False) for _ in range(FUTURES)}) > 1:
                return None
            episodes = [(_frozen(env.reset(seed=seed)[0]), *_play(env, actions)) for seed in range(FUTURES)]
            forks = any(a[0] == b[0] and a != b for a, b in combinations(episodes, 2))
            later = {future(resets=True) for _ in range(FUTURES)}
            if len(later) == 1:
                # The next episode does not heed the new seeds, so chance is hidden if episodes differ at all.
                hidden = len({(_frozen(env.reset()[0]), *_play(env, actions)) for _ in range(FUTURES)}) > 1
                hidden = (hidden or forks) and len(set(episodes)) > 1
            else:
                # New episodes differ. They do so through the new seeds only if the same seeds repeat one.
                repeats = set()
                for _ in range(FUTURES):
                    rng = np.random.default_rng(1)
                    _pin(_global_generators(env), 1)
                    repeats.add(future(resets=True))
                hidden = forks and (len(repeats) > 1 or not self.keepers)
        if not hidden:
            return None
        return (
            "the environment seems to draw from a generator that cannot be reached, since a saved state has "
            "only one future; let it draw from self.np_random"
        )


def as_drawn(env: Env, info: dict[str, Any], action: Any) -> Any:
    """What to play for a random action, after this info. It serves where none is illegal."""
    return action


def snapshot_fault(
    source: Keeper, target: Keeper, across_resets: bool = True, allowed: Allowed = as_drawn
) -> str | None:
    """Restore snapshots of one copy into another, and step both alike. None if they always agree.

    Both copies are played in. If they can be saved, they are then put back as they were.
    """
    first, second = source.env, target.env
    try:
        with _chance_put_back(first, second), _left_as_found([source, target]):
            for seed, lead in enumerate(LEADS):
                _roam(second, _actions(first, seed + 100, lead + 2), seed + 100, allowed)
                is_over, info = _roam(first, _actions(first, seed + 200, lead), seed, allowed)
                if is_over:
                    info = first.reset()[1]
                snapshot = source.save()
                _restore(target, snapshot)
                if not _agree(first, second, seed, across_resets, allowed, info):
                    return "a restored copy went on differently"
    except Unsaveable as error:
        return str(error)
    return None


def wander(env: Env, allowed: Allowed = as_drawn) -> None:
    """Play a little, so that it holds what it makes as it runs."""
    _roam(env, _actions(env, 0, STEPS), 0, allowed)


def _roam(env: Env, actions: Sequence[Any], seed: int, allowed: Allowed) -> tuple[bool, dict[str, Any]]:
    """Play a new episode, and return whether it is over, and the last info."""
    info = env.reset(seed=seed)[1]
    for action in actions:
        outcome, info = _step(env, allowed(env, info, action))
        if outcome[-1]:
            return True, info
    return False, info


def _restore(keeper: Keeper, snapshot: Snapshot) -> None:
    try:
        keeper.restore(snapshot)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise Unsaveable(f"restoring it failed: {error}") from error


def _agree(
    first: Env, second: Env, seed: int, across_resets: bool, allowed: Allowed, info: dict[str, Any]
) -> bool:
    """They take turns, which exposes any state that they share."""
    outside = _outside(first, second)
    for step, drawn in enumerate(_actions(first, seed, 2 * STEPS if across_resets else STEPS)):
        action = allowed(first, info, drawn)
        _pin(outside, step)
        outcome, info = _step(first, action)
        _pin(outside, step)
        try:
            if _step(second, action)[0] != outcome:
                return False
        except Exception as error:  # The original took this step, so the snapshot is to blame.
            raise Unsaveable(f"a restored copy raised {error!r}") from error
        if outcome[-1] or step == STEPS:
            if not across_resets:
                break
            _pin(outside, step)
            start, info = first.reset()
            start = _frozen(start)
            _pin(outside, step)
            if _frozen(second.reset()[0]) != start:
                raise Unsaveable("a restored copy began its next episode differently")
    return True


def _outside(first: Env, second: Env) -> list[Any]:
    """The global generators, and those that both copies hold. No snapshot of one copy answers for them."""
    theirs = set(map(id, generators(second).values()))
    return _global_generators(first) + [one for one in generators(first).values() if id(one) in theirs]


def _global_generators(env: Env) -> list[Any]:
    """Python's, NumPy's and torch's, and any that stand in the classes that it uses, or in their modules."""
    classes = {cls for one in walk(named_layers(env)) for cls in type(one.value).__mro__}
    modules = {
        sys.modules.get(name) for name in (*(vars(cls).get("__module__", "") for cls in classes), "torch")
    }
    held = [one for owner in (*classes, *filter(None, modules)) for one in list(vars(owner).values())]
    held += random.random.__self__, np.random.random.__self__  # type: ignore[attr-defined]
    kinds = {cls for cls in set(map(type, held)) if kind_of_class(cls) is CHANCE}
    return list({id(one): one for one in held if type(one) in kinds}.values())


def _pin(outside: list[Any], seed: int) -> None:
    for generator in outside:
        CHANCE.seed(generator, seed)


@contextmanager
def _chance_put_back(first: Env, second: Env) -> Iterator[None]:
    positions = [(one, CHANCE.position(one)) for one in _outside(first, second)]
    try:
        yield
    finally:
        for generator, position in positions:
            CHANCE.move(generator, position)


@contextmanager
def _left_as_found(keepers: Sequence[Keeper]) -> Iterator[None]:
    """So that a wrapper learns nothing from an experiment. `get_state` may fail before a reset."""
    before = [(keeper, keeper.save()) for keeper in keepers if not keeper.asks_layers]
    yield
    for keeper, snapshot in before:
        keeper.restore(snapshot)


def _actions(env: Env, seed: int, count: int) -> list[Any]:
    space = copy.deepcopy(env.action_space)
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def _step(env: Env, action: Any) -> tuple[tuple[Hashable, ...], dict[str, Any]]:
    """What it showed and paid, and last whether the episode is over. Then the info."""
    observation, reward, terminated, truncated, info = env.step(copy.copy(action))
    return (_frozen(observation), _frozen(reward), bool(terminated), bool(terminated or truncated)), info


def _play(env: Env, actions: Sequence[Any], seed: int | None = None) -> list[tuple[Hashable, ...]]:
    """Up to the end of the episode, which is a new one if there is a seed."""
    if seed is not None:
        env.reset(seed=seed)
    outcomes = []
    for action in actions:
        outcomes.append(_step(env, action)[0])
        if outcomes[-1][-1]:
            break
    return outcomes


def _replay(env: Env, seed: int, actions: Sequence[Any]) -> Hashable:
    start = _frozen(env.reset(seed=seed)[0])
    return _play(env, actions)[-1][0] if actions else start


def _frozen(value: Any) -> Hashable:
    """An observation or a reward, by its bits."""
    if isinstance(value, dict):
        return tuple((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    array = np.asarray(value)
    return repr(value) if array.dtype.hasobject else array.tobytes()
