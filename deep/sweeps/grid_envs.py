"""A grid's environments: how each is labelled, what is sent to a worker, and what tells it from another."""

import inspect
import json
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import gymnasium as gym

from deep.envs.env_signatures import signature
from deep.envs.ingredients import digest
from deep.envs.registrations import Registrations
from deep.envs.tasks import Task, resolve_task
from deep.runs.description import fingerprint
from mdp_lab.lookup import is_explicit
from mdp_lab.user_code import own_environment
from mdp_lab.validation import shown
from mdp_lab.zoo import catalogue

PLAYED_STEPS = 128  # Per episode, at most, when an environment is tried.


@dataclass(frozen=True)
class Source:
    """All that a worker needs to make the environment.

    `ids` serves those that only the caller has registered. `modules` has a digest of each of the user's files
    that a worker imports, as it was when the sweep began. `home` is the folder of their code, and is
    None if it reads no file of theirs.
    """

    env: Any
    options: dict[str, Any]
    ids: Registrations | None = None
    modules: dict[str, str] = field(default_factory=dict)
    home: Path | None = None

    def opened(self, stack: ExitStack) -> Any:
        """What `deep.train` takes as `env`."""
        if self.ids is not None:
            self.ids.install()
        for file, then in self.modules.items():
            if Path(file).is_file() and digest(Path(file).read_bytes()) != then:
                raise ValueError(f"the code of {file} is not what it was when the sweep began")
        return own_environment(stack, self.env) if isinstance(self.env, str) else self.env


@dataclass(frozen=True)
class GridEnv:
    """`identity` changes whenever the environment does, unless `doubt` says why it may not.

    `first_identity` is what version 0.1.0 knew it by, where that left none of the user's code or data out.
    `exact` says that it may have a model to solve, and `is_stock` that it is a model or runs none of the
    user's code.
    """

    label: str
    source: Source
    identity: Any
    first_identity: Any
    doubt: str | None
    exact: bool
    is_stock: bool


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
        first_identity = doubt = None
        if (mdp := task.mdp) is not None:  # It travels as a table, so no worker needs its file.
            source = Source(mdp, {})
            identity = [mdp.name, fingerprint(mdp), mdp.gamma, mdp.time_limit]
        else:
            found = signature(task, PLAYED_STEPS, (opened, options), attributes=True)
            identity, doubt = [task.name, task.time_limit, found.play, found.made_of], found.doubt
            if found.is_stock and isinstance(opened, str):
                first_identity = _first_identity(task)
            code = min((file.parent for file in found.sources), default=home)
            source = Source(
                source.env,
                options,
                Registrations(),
                _imported(found.sources),
                None if first_identity else code,
            )
    if label is None:
        label = env if isinstance(env, str) else task.name
        label += "".join(f" {name}={value}" for name, value in options.items())
    is_finite = isinstance(task.observation_space, gym.spaces.Discrete)
    exact, is_stock = is_finite or task.gamma is not None, mdp is not None or first_identity is not None
    return GridEnv(label, source, identity, first_identity, doubt, exact, is_stock)


def _imported(sources: set[Path]) -> dict[str, str]:
    """The script itself is left out: its functions travel whole."""
    script = Path(vars(sys.modules["__main__"]).get("__file__") or "").absolute()
    return {str(file): digest(file.read_bytes()) for file in sources - {script} if file.is_file()}


def _first_identity(task: Task) -> Any:
    with closing(task.make()) as made, suppress(OSError, TypeError):
        keywords, code = made.spec and made.spec.kwargs, inspect.getsource(type(made.unwrapped))
        identity = [task.name, task.time_limit, keywords, code, task.options, task.env_id, None]
        return json.loads(json.dumps(identity))
    return None


def _located(text: str, home: Path) -> str:
    """A model file, or FILE.py:FUNCTION, as an absolute path. Any other text stays."""
    path = str(home / Path(text).expanduser())
    is_file = ".py:" in text or is_explicit(path)
    return path if is_file and text not in catalogue.names() and text not in gym.registry else text
