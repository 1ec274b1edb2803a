"""A grid's environments: how each is labelled, what is sent to a worker, and what tells it from another."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import gymnasium as gym
import joblib
import numpy as np
from gymnasium.envs.registration import EnvSpec

from deep.envs.tasks import resolve_task
from deep.runs.description import fingerprint
from mdp_lab.lookup import is_explicit
from mdp_lab.user_code import own_environment
from mdp_lab.validation import shown
from mdp_lab.zoo import catalogue

DATA = (int, float, str, bytes, list, tuple, dict, np.ndarray, np.generic)


@dataclass(frozen=True)
class Source:
    """All that a worker needs to make the environment.

    `spec` serves an id that only the caller has registered. `module` is the source of the file that a
    MODULE:FUNCTION named when the sweep began.
    """

    env: Any
    options: dict[str, Any]
    spec: EnvSpec | None = None
    module: str | None = None

    def opened(self, stack: ExitStack) -> Any:
        """What `deep.train` takes as `env`."""
        if self.spec is not None:
            gym.registry[self.spec.id] = self.spec
        opened = own_environment(stack, self.env) if isinstance(self.env, str) else self.env
        if self.module is not None and _module_source(opened) != self.module:
            raise ValueError(f"the code of {self.env} is not what it was when the sweep began")
        return opened


@dataclass(frozen=True)
class GridEnv:
    """`identity` changes whenever the environment does. `exact` says that it may have a model to solve."""

    label: str
    source: Source
    identity: Any
    exact: bool


def grid_env(given: Any, home: Path) -> GridEnv:
    """An entry of `envs`: whatever `deep.train` takes, or a table of its `id`, a `label` and its options."""
    options = dict(given) if isinstance(given, Mapping) else {"id": given}
    if "id" not in options:
        raise ValueError(f'a table needs an id, as in {{ id = "chain", states = 5 }}, got {shown(given)}')
    env, label = options.pop("id"), options.pop("label", None)
    env = fspath(env) if isinstance(env, PathLike) else env
    if not isinstance(label, str | None):
        raise ValueError(f"label must be text, not {shown(label)}")
    source = Source(_located(env, home) if isinstance(env, str) else env, options)
    with ExitStack() as stack:
        opened = source.opened(stack)
        task = resolve_task(opened, options=options)
        if (mdp := task.mdp) is not None:  # It travels as a table, so no worker needs its file.
            source = Source(mdp, {})
            identity = [mdp.name, fingerprint(mdp), mdp.gamma, mdp.time_limit]
        else:
            spec = gym.registry.get(opened) if isinstance(opened, str) else None
            module = _module_source(opened) if isinstance(env, str) and callable(opened) else None
            source = Source(source.env, options, spec, module)
            with closing(task.make()) as made:
                keywords = made.spec and made.spec.kwargs
                identity = [
                    task.name,
                    task.time_limit,
                    keywords,
                    type(made.unwrapped),
                    options,
                    opened,
                    module,
                ]
        identity = described(identity)
    if label is None:
        label = env if isinstance(env, str) else task.name
        label += "".join(f" {name}={value}" for name, value in options.items())
    is_finite = isinstance(task.observation_space, gym.spaces.Discrete)
    return GridEnv(label, source, identity, is_finite or task.gamma is not None)


def described(value: Any) -> Any:
    """Plain data that is equal in every process for the same value, and that follows edits to code."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, partial):
        return described([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return described([value.__func__, value.__self__])
    if inspect.isfunction(value):
        seen = inspect.getclosurevars(value)
        data = {name: item for name, item in seen.globals.items() if isinstance(item, DATA)}
        captured = {
            name: _code(item) if inspect.isfunction(item) else item for name, item in seen.nonlocals.items()
        }
        return [_code(value), described([value.__defaults__, value.__kwdefaults__, data, captured])]
    if inspect.isclass(value) or inspect.ismodule(value):
        return _code(value)
    return [_code(type(value)), joblib.hash(value)]


def _code(code: Any) -> str:
    """The source. What was typed at a prompt has none, and a function is then known by its bytecode."""
    text = str(code.__name__)
    with suppress(OSError, TypeError):
        text = inspect.getsource(code)
    if inspect.isfunction(code):  # Two lambdas may also share a line.
        body = code.__code__
        text += repr(
            [body.co_code, body.co_names, [item for item in body.co_consts if isinstance(item, DATA)]]
        )
    return text


def _module_source(function: Any) -> str | None:
    module = inspect.getmodule(function)
    return None if module is None else _code(module)


def _located(text: str, home: Path) -> str:
    """A model file, or FILE.py:FUNCTION, as an absolute path. Any other text stays."""
    path = str(home / Path(text).expanduser())
    is_file = ".py:" in text or is_explicit(path)
    return path if is_file and text not in catalogue.names() and text not in gym.registry else text
