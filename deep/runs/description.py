"""What a run is: the record that heads its checkpoint, and that config.json shows."""

import hashlib
import platform
import re
from dataclasses import fields
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import msgspec
import numpy as np
from gymnasium import Space

from deep.configs import CONFIGS
from deep.configs.base import Config
from deep.configs.estimator_options import CUSTOM
from deep.envs.env_functions import function_name
from deep.envs.env_signatures import made_of
from deep.envs.tasks import Task
from deep.runs.checkpoint import VERSION
from deep.runs.id_record import IdRecord, id_record
from deep.runs.typed_options import from_saved, may_have_lost_types, to_saved
from mdp_lab.model.mdp import MDP
from mdp_lab.model.space_descriptions import describe

PACKAGES = ("mdp-lab", "torch", "numpy", "gymnasium")
MACHINE_OPTIONS = ("device", "threads", "tape")  # A resumed run may change these.
ROUNDING = 3e-3  # Of a network's outputs, between devices.


class Environment(msgspec.Struct, forbid_unknown_fields=True):
    """`id` is set for a Gymnasium id and `table` for an explicit model. A function leaves only its name."""

    name: str
    id: str | None = None
    options: dict[str, Any] = {}
    table: str | None = None
    time_limit: int | None = None
    made: IdRecord | None = None
    function: str | None = None  # The name of the function that took the options.

    def difference(self, now: "Environment") -> str | None:
        """What shows that the id now makes another environment."""
        return self.made.difference(now.made) if self.made and now.made else None

    def was_made_by(self, function: object) -> bool:
        return self.function is not None and self.function == function_name(function)

    def was_edited(self, now: "Environment") -> bool:
        return bool(self.made and now.made and self.made.code != now.made.code)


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
    network_response: list[float] | None = None  # What the user's network computes, at fixed weights.
    own_estimators: str | None = None  # A digest of their code and data.
    check_every: int | None = None
    checkpoint_every: int | None = None
    eval_every: int | None = None
    eval_episodes: int | None = None
    eval_env: str | None = None  # Its name, if it is not the one for training.
    goal: float | None = None
    init: str | None = None  # The agent that it started from.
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

    def env_options(self, env: object, given: dict[str, Any] | None = None) -> dict[str, Any]:
        """`given`, over the saved keywords if `env` is the id, zoo name or function that they went with."""
        given = given or {}
        is_same = _is_one_id(env, self.env.name) if isinstance(env, str) else self.env.was_made_by(env)
        saved = self.env.options if is_same else {}
        for key, value in saved.items():
            if self._has_plain_options and key not in given and may_have_lost_types(value):
                raise ValueError(
                    f"the option {key} of {env} was saved as {value}, without its types. Give it again in "
                    "env_options, or pass a function that makes the environment"
                )
        return dict(from_saved(saved)) | given

    def had_other_network(self, response: list[float] | None) -> bool:
        saved = self.network_response
        if not (saved and response):
            return False
        gap = ROUNDING * max(map(abs, saved))
        return len(saved) != len(response) or not np.allclose(saved, response, rtol=0, atol=gap)

    def conflicts(self, new: "Description") -> list[str]:
        """What makes `new` another run, and not this one continued."""
        old, now = self._identity(), new._identity()
        if self._has_plain_options and old["env_options"] == _as_json(from_saved(new.env.options)):
            del now["env_options"]
        found = [f"{key} was {old.get(key)!r}, not {now[key]!r}" for key in now if old.get(key) != now[key]]
        if (self.observation_space, self.action_space) != (new.observation_space, new.action_space):
            found.append("the environment had other spaces")
        if not found and (difference := self.env.difference(new.env)):
            found.append(f"{self.env.name} now makes another environment: {difference}")
        if not found and self.had_other_network(new.network_response):
            found.append("your network computed something else")
        if self.eval_every and self.eval_env != new.eval_env:
            found.append(f"eval_env was {self.eval_env}, not {new.eval_env}")
        if self.env.table != new.env.table:
            found.append("the model's table was another")
        return found

    def drift(self, new: "Description") -> list[str]:
        """Changes that allow a resume, but may alter its bits."""
        old, now = ({**d.versions, **{key: d.options[key] for key in MACHINE_OPTIONS}} for d in (self, new))
        found = [f"{key} went from {old.get(key)} to {now[key]}" for key in now if old.get(key) != now[key]]
        if self.env.was_edited(new.env):
            found.append(f"the code or data of {self.env.name} has changed")
        if self.own_estimators not in (None, new.own_estimators):
            found.append("the code or data of your estimator has changed")
        is_scheduled = any(isinstance(self.options.get(name), str) for name in ("lr", "critic_lr"))
        if (is_scheduled or self.options.get("anneal")) and self.planned_steps != new.planned_steps:
            found.append(f"the learning rate was annealed for {self.planned_steps:,} steps until now")
        return found

    @property
    def _has_plain_options(self) -> bool:
        return self.version == 1 and self.env.made is None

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
    network_response: list[float] | None,
) -> Description:
    return Description(
        version=VERSION,
        agent=config.name,
        env=Environment("an unknown environment") if task is None else describe_env(task),
        seed=seed,
        steps=steps,
        planned_steps=steps,
        options=_as_json(config.to_dict()),
        own_network=network_response is not None,
        network_response=network_response,
        own_estimators=_own_estimators(config),
        versions=_versions(),
        observation_space=describe(observations),
        action_space=describe(actions),
    )


def describe_env(task: Task) -> Environment:
    table = None if task.mdp is None else fingerprint(task.mdp)
    options, made = to_saved(task.options), None if task.env_id is None else id_record(task)
    return Environment(task.name, task.env_id, options, table, task.time_limit, made, task.function)


def fingerprint(mdp: MDP) -> str:
    """SHA-256 of the rows and the start, and of any legal actions and observations."""
    digest = hashlib.sha256()
    for field in fields(mdp):
        if isinstance(column := getattr(mdp, field.name), np.ndarray):
            digest.update(column.astype("<f8") + 0.0)  # Adding 0 makes -0 and 0 one number.
    if (seen := mdp.observed) is not None:
        digest.update(msgspec.msgpack.encode([seen.ids, *seen.distinct], enc_hook=np.ndarray.tobytes))
    return digest.hexdigest()


def _own_estimators(config: Config) -> str | None:
    own = [getattr(config, name) for name, text in config.to_dict().items() if str(text).startswith(CUSTOM)]
    return made_of(own) if own else None


def _as_json(options: dict[str, Any]) -> dict[str, Any]:
    """As they will read back from plain JSON, so that saved and given options can be compared."""
    encoded = msgspec.json.encode(options, enc_hook=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return msgspec.json.decode(encoded, type=dict[str, Any])


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # It runs from a checkout.
            found[package] = "unknown"
    return found


def _is_one_id(first: str, second: str) -> bool:
    """Either may name the module that registers it, or leave out the version."""
    short, long = sorted(name.rpartition(":")[2] for name in (first, second))
    return re.fullmatch(rf"{re.escape(short)}(-v\d+)?", long) is not None
