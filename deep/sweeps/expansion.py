"""Expand a grid into runs, try each setting once, and name each run after all that decides its result."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gymnasium.vector.utils import CloudpickleWrapper

from deep.envs.env_signatures import made_of
from deep.sweeps.grid_envs import GridEnv, grid_env
from deep.sweeps.grid_file import Grid, Variant, keys_named
from deep.training.trainer import gains_by_company, start
from mdp_lab.estimators.parsing import KINDS

CHECKS = 10  # Per run, by default, where they are exact.


@dataclass(frozen=True)
class Setting:
    """A point of the grid, apart from the seed. `columns` are its cells in the tables."""

    columns: dict[str, Any]
    variant: Variant
    steps: int
    check_every: int | None
    packed_env: bytes
    home: Path  # Where the names of the files that it reads start.
    identity: str
    first_identity: str | None  # As in `GridEnv`, and so is `doubt`.
    doubt: str | None
    joins_groups: bool  # Not with the user's own code, which could crash or hang and take a group with it.

    def run_name(self, seed: int) -> str:
        return f"{self.variant.agent}-{self.identity}-{seed}"


def plan_settings(grid: Grid, remote: bool) -> list[Setting]:
    """Every setting, in the grid's order. One that `deep.train` would refuse raises a ValueError."""
    named = list(dict.fromkeys(name for variant in grid.variants for name in variant.options))
    settings: list[Setting] = []
    labels: dict[str, str] = {}
    places: dict[str, list[str]] = {}
    for key, given in grid.envs.items():
        with _trying(key):
            env = grid_env(given, grid.home)
            packed_env = packed(env.source)
        if labels.setdefault(env.label, key) != key:
            raise ValueError(
                f"{key} and {labels[env.label]} are both called {env.label!r}: drop one, or give it a label"
            )
        for variant, steps in itertools.product(grid.variants, grid.steps):
            default = -(-steps // CHECKS) if env.exact else None
            check_every = default if grid.check_every is None else grid.check_every or None
            with _trying(f"{variant.agent} on {key}", variant):
                in_force, gains = _rehearse(variant, env, remote)
            columns = {"agent": variant.agent, "env": env.label, "steps": steps}
            columns |= {name: in_force.get(name, "") for name in named}
            own = {name: value for name, value in variant.options.items() if _is_users_estimator(value)}
            unchanged = variant.config.later_options().items()
            options = {name: value for name, value in in_force.items() if (name, value) not in unchanged}
            mine = {name: made_of(value) for name, value in own.items()}
            identity, first_identity = (
                known and _short_digest([variant.agent, known, options, mine, steps, check_every])
                for known in (env.identity, env.first_identity)
            )
            place = [key, *variant.keys.values()]
            if (first := places.setdefault(identity, place)) != place:
                new, old = next(pair for pair in zip(place, first, strict=True) if pair[0] != pair[1])
                raise ValueError(f"{new} repeats {old}: they give the same runs")
            joins_groups = gains and env.is_stock and not own and in_force["device"] == "cpu"
            settings.append(
                Setting(
                    columns,
                    variant,
                    steps,
                    check_every,
                    packed_env,
                    env.source.home or grid.home,
                    identity,
                    first_identity,
                    env.doubt,
                    joins_groups,
                )
            )
    return settings


def packed(value: Any) -> bytes:
    """As bytes, which pass through a scheduler without its importing anything."""
    return bytes(CloudpickleWrapper(value).__getstate__())


def _short_digest(deciding: list[Any]) -> str:
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:20]


def _is_users_estimator(value: object) -> bool:
    """A built-in one is known by its text alone, so that an upgrade of ours renames no run."""
    return hasattr(value, "rest") and type(value) not in KINDS.values()


def _rehearse(variant: Variant, env: GridEnv, remote: bool) -> tuple[dict[str, Any], bool]:
    """Build the run without training it, and return its options in full, and whether it gains by company."""
    here: dict[str, Any] = {"device": "cpu"} if remote else {}  # A cluster's GPUs are not on this machine.
    with ExitStack() as stack:
        opened, options = env.source.opened(stack), variant.options | here
        with start(variant.agent, opened, env_options=env.source.options, **options) as run:
            return run.agent.config.to_dict() | {"device": variant.config.device}, gains_by_company(run.agent)


@contextmanager
def _trying(place: str, variant: Variant | None = None) -> Iterator[None]:
    """The block runs the user's own code, so any exception is a mistake at that place."""
    try:
        yield
    except Exception as error:
        keys = keys_named(error, variant.keys) if variant else []
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise ValueError(f"{', '.join([place, *keys])}: {kind}{error}") from error
