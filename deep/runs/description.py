"""What a run is: the record that heads its checkpoint, and that config.json shows."""

import hashlib
import platform
from dataclasses import fields
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import msgspec
import numpy as np
from gymnasium import Space

from deep.configs import CONFIGS
from deep.configs.base import Config
from deep.envs.spaces import describe
from deep.envs.tasks import Task
from deep.runs.checkpoint import VERSION
from mdp_lab.model.mdp import MDP

PACKAGES = ("mdp-lab", "torch", "numpy", "gymnasium")
MACHINE_OPTIONS = ("device", "threads", "tape")  # A resumed run may change these.


class Environment(msgspec.Struct, forbid_unknown_fields=True):
    """`id` is set for a Gymnasium id and `table` for an explicit model. A function leaves only its name."""

    name: str
    id: str | None = None
    options: dict[str, Any] = {}
    table: str | None = None
    time_limit: int | None = None

    def options_for(self, env: object) -> dict[str, Any]:
        """The saved keywords, if `env` is the id or the zoo name that they went with."""
        return self.options if isinstance(env, str) and env == self.name else {}


class Resumption(msgspec.Struct, forbid_unknown_fields=True):
    """`inexact` says why the run differs, from this step on, from one that was never stopped."""

    step: int
    inexact: str | None


class Description(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """`inexact` is the reason why resuming from the checkpoint would not be bit-identical."""

    version: int
    agent: str
    env: Environment
    seed: int
    steps: int
    planned_steps: int
    options: dict[str, Any]
    own_network: bool
    check_every: int | None = None
    checkpoint_every: int | None = None
    resumable: bool = False
    inexact: str | None = None
    resumed: list[Resumption] = []
    seconds: float | None = None
    versions: dict[str, str]
    observation_space: dict[str, Any]
    action_space: dict[str, Any]

    def __post_init__(self) -> None:
        if self.agent in CONFIGS:
            self.options = CONFIGS[self.agent].later_options() | self.options

    @property
    def finished(self) -> bool:
        return self.steps >= self.planned_steps

    def options_for(self, agent: str) -> dict[str, Any]:
        if agent != self.agent:
            raise ValueError(f"cannot resume: the run is of {self.agent}, not {agent}")
        return self.options

    def conflicts(self, new: "Description") -> list[str]:
        """What makes `new` another run, and not this one continued."""
        old, now = self._identity(), new._identity()
        found = [f"{key} was {old.get(key)!r}, not {now[key]!r}" for key in now if old.get(key) != now[key]]
        if (self.observation_space, self.action_space) != (new.observation_space, new.action_space):
            found.append("the environment had other spaces")
        if self.env.table != new.env.table:
            found.append("the model's table was another")
        return found

    def drift(self, new: "Description") -> list[str]:
        """Changes that allow a resume, but may alter its bits."""
        old, now = ({**d.versions, **{key: d.options[key] for key in MACHINE_OPTIONS}} for d in (self, new))
        found = [f"{key} went from {old.get(key)} to {now[key]}" for key in now if old.get(key) != now[key]]
        if self.options.get("anneal") and self.planned_steps != new.planned_steps:
            found.append(f"the learning rate was annealed for {self.planned_steps:,} steps until now")
        return found

    def _identity(self) -> dict[str, Any]:
        options = {key: value for key, value in self.options.items() if key not in MACHINE_OPTIONS}
        env = {
            "the environment": self.env.name,
            "env_options": self.env.options,
            "the time limit": self.env.time_limit,
        }
        return {
            "the agent": self.agent,
            **env,
            "seed": self.seed,
            "using your own network": self.own_network,
            **options,
        }


def describe_run(
    config: Config,
    task: Task | None,
    observations: Space[Any],
    actions: Space[Any],
    seed: int,
    steps: int,
    own_network: bool,
) -> Description:
    env = Environment("an unknown environment")
    if task is not None:
        table = None if task.mdp is None else fingerprint(task.mdp)
        env = Environment(
            task.name, task.env_id, _as_json(task.options, "env_options"), table, task.time_limit
        )
    return Description(
        version=VERSION,
        agent=config.name,
        env=env,
        seed=seed,
        steps=steps,
        planned_steps=steps,
        options=_as_json(config.to_dict(), "options"),
        own_network=own_network,
        versions=_versions(),
        observation_space=describe(observations),
        action_space=describe(actions),
    )


def fingerprint(mdp: MDP) -> str:
    """SHA-256 of the rows and the start."""
    digest = hashlib.sha256()
    for field in fields(mdp):
        if isinstance(column := getattr(mdp, field.name), np.ndarray):
            digest.update(column.astype("<f8") + 0.0)  # Adding 0 makes -0 and 0 one number.
    return digest.hexdigest()


def _as_json(options: dict[str, Any], name: str) -> dict[str, Any]:
    """As they will read back, so that saved and given options can be compared."""
    try:
        return msgspec.json.decode(
            msgspec.json.encode(options, enc_hook=lambda x: x.tolist()), type=dict[str, Any]
        )
    except (TypeError, AttributeError):
        raise ValueError(
            f"{name} must be plain data to be saved, got {options}; pass a function as env"
        ) from None


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # It runs from a checkout.
            found[package] = "unknown"
    return found
