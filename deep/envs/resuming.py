"""The state of a run's environments in a checkpoint, and the tests that it must pass to be used again.

Saving takes no step, so it cannot disturb a run. The tests wait for a resume, and play in spare copies.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from types import CellType, FunctionType
from typing import Any

from deep.envs.env_signatures import made_of
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Env, with_generators
from deep.envs.version_1_states import restore_version_1
from mdp_lab.envs.births import Birth, births_of
from mdp_lab.envs.keepers import Common, Keeper, SavesItself
from mdp_lab.envs.object_graph import Reader
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.plain_snapshots import digest, from_plain, to_plain, used_by
from mdp_lab.envs.rewinding import Allowed, snapshot_fault, wander
from mdp_lab.envs.special_kinds import CHANCE, Code

COMPARED = 3  # Copies, at least, that must agree on a value for it to be left out of a checkpoint.


class Changed(Unsaveable):
    """It is not the environment that was saved."""


class Archivist:
    """Saves and restores some copies of one environment."""

    def __init__(self, make: Callable[[], Env], envs: Sequence[Env], allowed: Allowed) -> None:
        self.make, self.allowed = make, allowed
        self.births = births = births_of([with_generators(env) for env in envs])
        self.offers = any(isinstance(layer, SavesItself) for layer in births[0].layers.values())

    def save(self) -> list[dict[str, Any]]:
        """Each copy's state, or why there is none: by a walk, and first by any `get_state`."""
        routes: dict[bool, list[Any]] = {}
        for own in (True, False) if self.offers else (False,):
            try:
                keepers = self._keepers(self.births, self.common, own)
                if keepers[0].blind_spots:
                    raise Unsaveable(f"{keepers[0].blind_spots[0]} cannot be looked into")
                routes[own] = [to_plain(keeper.save()) for keeper in keepers]
            except Unsaveable as error:
                routes[own] = [str(error)] * len(self.births)
        identity = {"parameters": self.parameters, "surroundings": self._surroundings()}
        copies = zip(*routes.values(), strict=True)
        return [{"routes": dict(zip(routes, states, strict=True)), **identity} for states in copies]

    def restore(self, copies: Sequence[dict[str, Any]]) -> None:
        """Raises `Unsaveable` if the episodes must start afresh."""
        self._require_unchanged(copies)
        fault: str | None = None
        with self._spares(2) as spares:
            for own in copies[0]["routes"]:
                states = [saved["routes"][own] for saved in copies]
                fault = next((one for one in states if isinstance(one, str)), None) or self._fault(
                    spares, own
                )
                if fault is None:
                    wander(spares[0].env, self.allowed)
                    seen = [Birth(spares[0].env), self.births[0]]
                    keepers = self._keepers(self.births, self.common, own)
                    for keeper, snapshot in zip(keepers, from_plain(states, seen), strict=True):
                        keeper.restore(snapshot)
                    return
        raise Unsaveable(f"its state cannot be saved ({fault})")

    def restore_version_1(self, states: Sequence[Any]) -> None:
        with self._spares(3) as spares:
            if fault := self._fault(spares[:2], own=False):
                raise Unsaveable(f"its state cannot be saved ({fault})")
            wander(spares[0].env, self.allowed)
            for birth, state in zip(self.births, states, strict=True):
                restore_version_1(birth.env, state, spares[0].env, spares[2].env)

    @cached_property
    def common(self) -> Common:
        with self._spares(COMPARED - len(self.births)) as spares:
            return Common([*self.births, *spares])

    @cached_property
    def parameters(self) -> dict[str, str]:
        """For each attribute of each layer, a digest of what all copies are made with."""
        common, parts = self.common, defaultdict(list)
        for name in filter(lambda name: name not in common.shared, self.births[0].originals):
            for attribute, node in common.attributes.get(name, {}).items():
                parts[_attribute(f"{name[1]}.{attribute}")].append((name[1], attribute, node))
            if name in common.contents:
                parts[_attribute(name[1])].append((name[1], *common.contents[name]))
        return {name: digest(tuple(found)) for name, found in parts.items()}

    def _require_unchanged(self, copies: Sequence[dict[str, Any]]) -> None:
        for saved in copies:
            if changed := saved["parameters"].items() ^ self.parameters.items():
                raise Changed(f"the environment has changed, and {min(changed)[0]} is not as it was")
        if {saved["surroundings"] for saved in copies} != {self._surroundings()}:
            raise Changed("its code, or data outside it that the code reads, is not as it was")

    def _fault(self, spares: Sequence[Birth], own: bool) -> str | None:
        source, target = self._keepers(spares, Common(spares), own)
        return snapshot_fault(source, target, allowed=self.allowed)

    def _surroundings(self) -> str:
        """A digest of its code, the globals which that reads, and what its copies share, as they are now."""
        birth, common = self.births[0], self.common
        used = list({id(one): one for one in used_by([birth])}.values())
        code = [_bare(one) for one in used if isinstance(one, Code)] + [
            x for x in used if isinstance(x, type)
        ]
        reader = Reader({id(one.value): name for name, one in birth.originals.items()})
        shared = (one for name, one in birth.originals.items() if name in common.shared)
        parts = (one.kind.split(one.value) for one in shared if one.kind is not CHANCE)
        return made_of(code) + digest(tuple((label, reader.nodes(children)) for label, children in parts))

    def _keepers(self, births: Sequence[Birth], common: Common, own: bool) -> list[Keeper]:
        return [Keeper(birth, common, own, leave_shared=True) for birth in births]

    @contextmanager
    def _spares(self, count: int) -> Iterator[list[Birth]]:
        with borrowed(0), ExitStack() as stack:
            envs = (stack.enter_context(closing(self.make())) for _ in range(count))
            yield [Birth(with_generators(env), self.births[0]) for env in envs]


def _attribute(path: str) -> str:
    """`Pay.prizes` for `Pay.prizes[3].size`."""
    return ".".join(path.partition("[")[0].split(".")[:2])


def _bare(code: Code) -> FunctionType:
    """Without its closure, which is part of the state."""
    return FunctionType(code.code, code.globals, closure=tuple(CellType() for _ in code.code.co_freevars))
