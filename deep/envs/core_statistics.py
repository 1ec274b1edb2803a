"""What the environment beneath the wrappers keeps from one episode to the next, such as a running mean.

Nothing marks that off from an episode's own state, so all that has changed is saved. Before it is used, spare
copies show whether it outlasts a reset.
"""

import copy
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from deep.envs.global_generators import borrowed
from deep.envs.tasks import Env, with_generators
from mdp_lab.envs.births import Birth
from mdp_lab.envs.keepers import Keeper, reseed
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.plain_snapshots import digest, from_plain, to_plain

CORE = "the core"  # Its key among the wrappers' statistics. No class has this name.
FORGETFUL = "gymnasium", "mdp_lab"  # Packages whose environments start each episode afresh.
EPISODES, STEPS = 3, 16


class Core:
    """The innermost layer of one copy."""

    def __init__(self, birth: Birth) -> None:
        self.birth, self.name = birth, next(iter(birth.layers))

    def statistics(self) -> dict[str, Any]:
        if type(self.birth.env.unwrapped).__module__.partition(".")[0] in FORGETFUL:
            return {}
        try:
            return {CORE: to_plain(self._keeper.save()) | {"name": self.name, "made_as": self._made_as}}
        except Exception as error:  # It may hold anything, and no run may fail for this.
            return {CORE: {"name": self.name, "fault": str(error)}}

    def restore(self, saved: dict[str, Any]) -> None:
        """Only into a copy of the same environment: in another, a cached map or table would be wrong."""
        if "fault" in saved:
            raise Unsaveable(saved["fault"])
        try:
            if saved["made_as"] != self._made_as:
                raise Unsaveable("it is not made as the first copy in training was")
            self._keeper.restore(from_plain([saved], [self.birth])[0])
        except Exception as error:
            raise Unsaveable(str(error)) from error

    @cached_property
    def _keeper(self) -> Keeper:
        """Not through `get_state`, which need only cover an episode."""
        return Keeper(self.birth, own=False, only=[self.name])

    @cached_property
    def _made_as(self) -> str:
        held = (one for one in self.birth.originals.values() if one.layer == self.name)
        return digest(tuple((one.label, one.nodes) for one in held))


def is_worth_restoring(make: Callable[[], Env], saved: dict[str, Any]) -> bool:
    """Whether a restored copy plays differently from a new one. Warns if what was learned is lost."""
    with borrowed(0), closing(make()) as new, closing(make()) as old:
        if type(new.unwrapped).__name__ != saved["name"]:
            return False
        try:
            Core(Birth(with_generators(old))).restore(saved)
        except Unsaveable as error:
            if not data_equivalence(_played(new.unwrapped), _played(new.unwrapped)):
                warnings.warn(
                    f"{saved['name']} seems to keep something between episodes, but starts without what it "
                    f"learned in training: {error}. Keep running statistics in a wrapper",
                    stacklevel=4,
                )
            return False
        return not data_equivalence(_played(new.unwrapped), _played(old.unwrapped))


def _played(core: Env) -> list[Any]:
    seen: list[Any] = []
    reseed(core, np.random.default_rng(0))
    for seed in range(EPISODES):
        with borrowed(seed), suppress(Exception):  # An action may be illegal.
            seen.append(copy.deepcopy(core.reset(seed=seed)[0]))
            core.action_space.seed(seed)
            for _ in range(STEPS):
                seen.append(outcome := copy.deepcopy(core.step(core.action_space.sample())[:4]))
                if any(outcome[2:]):
                    break
    return seen
