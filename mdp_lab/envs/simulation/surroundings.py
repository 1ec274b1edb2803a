"""What a simulator uses and does not hold: variables of modules and classes, and global generators."""

import random
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import get_ident
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from mdp_lab.envs.births import named_layers, walk
from mdp_lab.envs.kind_lookup import ATOMS, kind_of
from mdp_lab.envs.simulation.branching import Script, Unfollowable
from mdp_lab.envs.simulation.scripted_generators import ScriptedRandom, stand_ins
from mdp_lab.envs.special_kinds import CHANCE

UNREACHED = "it draws from a generator that cannot be reached"


class Surroundings:
    """`roots` has the objects outside the environment that its code names, `generators` every real one."""

    def __init__(self, env: gym.Env[Any, Any], script: Script) -> None:
        self.script, self.stand_ins = script, stand_ins(script)
        held = [one.value for one in walk(named_layers(env))]
        held += [one.np_random for one in held if isinstance(one, gym.Env | gym.Space)]  # Made on first use.
        variables = list(_variables(held))
        self._numbers = [one for one in variables if type(one[2]) in ATOMS]
        self.roots = {
            f"{_title(owner)}.{name}": value
            for owner, name, value in variables
            if not (callable(value) or hasattr(value, "__get__")) and kind_of(value)
        }
        variables += [(owner, *item) for owner in (random, np.random) for item in vars(owner).items()]
        self._swaps = [(owner, name, new) for owner, name, old in variables if (new := self._swap(old))]
        found = [one.value for one in walk(self.roots)] + held
        found += [getattr(value, "__self__", value) for *_, value in variables]
        found += [sys.modules["torch"].default_generator] if "torch" in sys.modules else []
        self.generators = list({id(one): one for one in found if kind_of(one) is CHANCE}.values())
        self._positions: list[Any] = []

    @contextmanager
    def scripted(self) -> Iterator[None]:
        """Inside, the global generators, the spaces' and those made with no seed follow the script."""
        generator, real_seed = self.stand_ins[np.random.Generator], random.Random.seed

        def seed(new: Any, a: Any = None, *rest: Any) -> None:
            if a is None and type(new) is random.Random:
                new.__class__, vars(new)["script"] = ScriptedRandom, self.script
            else:
                real_seed(new, a, *rest)

        swaps = [
            (random.Random, "seed", self._either(seed, real_seed)),
            (gym.Space, "np_random", generator),
            *self._swaps,
        ]
        swaps.append((seeding, "np_random", self._swap(seeding.np_random)))
        self._positions = list(map(CHANCE.position, self.generators))
        with ExitStack() as stack:
            for swap in swaps:
                stack.enter_context(patch.object(*swap))
            yield
        self.check_generators()

    def check_generators(self) -> None:
        for generator, position in zip(self.generators, self._positions, strict=True):
            if not _same(CHANCE.position(generator), position):
                cls = type(generator)
                raise Unfollowable(f"{UNREACHED} (a {cls.__module__.partition('.')[0]} {cls.__name__})")

    def check_variables(self) -> None:
        for owner, name, value in self._numbers:
            if vars(owner).get(name) is not value:
                setattr(owner, name, value)
                raise Unfollowable(f"it keeps state in {_title(owner)}.{name}, outside the environment")

    def _swap(self, real: Any) -> Any:
        """What stands in for a generator, one of its methods, or a function that makes one."""
        generator = self.stand_ins[np.random.Generator]
        if real is np.random.default_rng:
            return self._either(lambda seed=None: generator if seed is None else real(seed), real)
        if real is seeding.np_random:
            return self._either(lambda seed=None: (generator, -1) if seed is None else real(seed), real)
        if real is np.random.seed:
            return self._either(generator.seed, real)
        if isinstance(real, types.MethodType | types.BuiltinMethodType):
            owner = self.stand_ins.get(type(real.__self__))
            return owner and self._either(getattr(owner, real.__name__), real)
        return self.stand_ins.get(type(real))

    def _either(self, scripted: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        """Other threads get the real one, and so does a module that is imported now and keeps this."""
        script = self.script
        return lambda *given, **named: (scripted if script.thread == get_ident() else real)(*given, **named)


def names_in(code: types.CodeType) -> set[str]:
    inner = (names_in(one) for one in code.co_consts if isinstance(one, types.CodeType))
    return set(code.co_names).union(*inner)


def functions_of(cls: type) -> Iterator[types.FunctionType]:
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if isinstance(function, types.FunctionType):
            yield function


def _variables(held: Sequence[Any]) -> Iterator[tuple[Any, str, Any]]:
    """The owner, name and value of each variable of a module or a class that their code can come to use."""
    queue: list[Any] = list({type(one) for one in held})
    queue += [x for one in held if hasattr(one, "__dict__") for x in vars(one).values() if callable(x)]
    seen: set[Any] = set()
    own = {type(one).__module__.partition(".")[0] for one in held if isinstance(one, gym.Env)}
    is_library = partial(_is_foreign, own=own | {"gymnasium", "__main__"})
    for one in queue:
        if not isinstance(one, type | types.FunctionType) or one in seen:
            continue
        if is_library(getattr(one, "__module__", "builtins")):  # SWIG's classes have none.
            continue
        seen.add(one)
        if isinstance(one, type):
            queue += [*one.__bases__, *functions_of(one)]
            found: list[Any] = [
                (one, name, value) for name, value in vars(one).items() if not name.startswith("__")
            ]
        else:
            names, home = sorted(names_in(one.__code__)), _Globals(one.__globals__)
            modules = [x for x in map(one.__globals__.get, names) if isinstance(x, types.ModuleType)]
            owners = [home, *(module for module in modules if not is_library(module.__name__))]
            found = [(x, name, vars(x)[name]) for x in owners for name in names if name in vars(x)]
        for owner, name, value in found:
            if (place := (_title(owner), name, id(value))) not in seen:
                seen.add(place)
                queue += value, type(value)
                yield owner, name, value


class _Globals:
    """A function's globals as attributes. In a notebook or under `exec` they may be no module's."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


def _title(owner: Any) -> str:
    return str(owner.__name__ if isinstance(owner, type) else vars(owner).get("__name__", "globals"))


def _is_foreign(module: str | None, own: set[str]) -> bool:
    """Whether it is part of Python, or of an installed package that no layer comes from."""
    if (package := (module or "").partition(".")[0]) == "mdp_lab" or package in own:
        return package == "mdp_lab"
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file


def _same(position: Any, other: Any) -> bool:
    if isinstance(position, dict):
        return all(_same(part, other[name]) for name, part in position.items())
    return bool(np.array_equal(position, other) if isinstance(position, np.ndarray) else position == other)
