"""Read a sweep's grid, and name the key of any mistake in it. Nothing here imports torch."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from deep.configs import CONFIGS, configure
from deep.configs.base import Config, Widths
from deep.configs.nearest_options import nearest_option
from mdp_lab.model.naming import suggestion
from mdp_lab.validation import shown, whole_number

VERSION = 1
MOST_RUNS = 100_000
KEYS = ("version", "agents", "envs", "seeds", "steps", "check_every", "keep_agents", "options")
ARGUMENTS = ("out", "jobs", "scheduler", "retry_failed")


@dataclass(frozen=True)
class Variant:
    """An agent with one value for each option. `keys` says where in the grid each was given."""

    agent: str
    options: dict[str, Any]
    keys: dict[str, str]
    config: Config


@dataclass(frozen=True)
class Grid:
    """`envs` are as they were written, by key. Their files are found from the folder `home`."""

    variants: list[Variant]
    envs: dict[str, Any]
    seeds: list[int]
    steps: list[int]
    check_every: int | None
    keep_agents: bool
    home: Path

    def __len__(self) -> int:
        return len(self.variants) * len(self.envs) * len(self.seeds) * len(self.steps)


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Put the place in front of the block's ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"expected TOML in UTF-8: {error}") from None
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None


def parse_grid(given: Mapping[str, Any], home: Path) -> Grid:
    if whole_number(given.get("version", VERSION), "version") != VERSION:
        raise ValueError(f"version is {given['version']}, and this mdp-lab reads version {VERSION}")
    for key in given:
        if key not in KEYS:
            raise ValueError(f"there is no key {shown(key)}{_hint(key, given[key])}")
    for key in "agents", "envs", "seeds", "steps":
        if key not in given:
            raise ValueError(f"{key} is missing")
    agents = _axis("agents", given["agents"])
    for key, agent in agents.items():
        with blaming(key):
            configure(agent)
    _refuse_repeats(agents)
    envs = _axis("envs", given["envs"])
    seeds = given["seeds"]
    if not _is_list(seeds):
        seeds = range(whole_number(seeds, "seeds, as a number of seeds,", 1, MOST_RUNS))
    seeds, steps = _whole_numbers("seeds", seeds, 0), _whole_numbers("steps", given["steps"], 1)
    axes = _option_axes(given.get("options", {}), list(agents.values()))
    variants = sum(math.prod(map(len, options.values())) for options in axes.values())
    if (size := variants * len(envs) * len(seeds) * len(steps)) > MOST_RUNS:
        raise ValueError(
            f"the grid has {size:,} runs, past the limit of {MOST_RUNS:,}: {variants:,} agents with their "
            f"options x {len(envs):,} envs x {len(seeds):,} seeds x {len(steps):,} steps"
        )
    check_every, keep_agents = given.get("check_every"), given.get("keep_agents", False)
    if not isinstance(keep_agents, bool):
        raise ValueError(f"keep_agents must be true or false, not {shown(keep_agents)}")
    return Grid(
        [
            _variant(agent, dict(zip(options, chosen, strict=True)))
            for agent, options in axes.items()
            for chosen in itertools.product(*(axis.items() for axis in options.values()))
        ],
        envs,
        seeds,
        steps,
        None if check_every is None else whole_number(check_every, "check_every", 0),
        keep_agents,
        home,
    )


def keys_named(error: Exception, keys: Mapping[str, str]) -> list[str]:
    """The keys of those options that the message speaks of."""
    words = set(re.findall(r"\w+", str(error)))
    return [key for name, key in keys.items() if name in words]


def _hint(key: str, value: Any) -> str:
    """Where an unknown key at the top may belong."""
    if key in CONFIGS:
        return f": an agent's own options go under [options.{key}]"
    if any(key in _option_types(agent) for agent in CONFIGS):
        return ": an agent's option goes under [options]"
    if key in ARGUMENTS:
        return f": it is no part of the grid, so pass --{key.replace('_', '-')} to the command"
    if isinstance(value, Mapping) and (inside := [name for name in value if name in KEYS]):
        return f": {inside[0]} goes at the top, before any [table]"
    return suggestion(str(key), KEYS) or f"; the keys are {', '.join(KEYS)}"


def _option_axes(options: Any, agents: list[str]) -> dict[str, dict[str, dict[str, Any]]]:
    """For each agent and option, the values by key. An agent's own table overrides what is shared."""
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a table, not {shown(options)}")
    shared = {name: (f"options.{name}", value) for name, value in options.items() if name not in CONFIGS}
    for name in options.keys() - shared.keys():
        if name not in agents:
            raise ValueError(f"options.{name}: {name} is not among the agents")
        if not isinstance(options[name], Mapping):
            raise ValueError(f"options.{name} must be a table, not {shown(options[name])}")
    found = {}
    for agent in agents:
        own = {name: (f"options.{agent}.{name}", value) for name, value in options.get(agent, {}).items()}
        found[agent] = {name: _option_axis(agent, name, *given) for name, given in (shared | own).items()}
    return found


def _option_axis(agent: str, name: str, key: str, given: Any) -> dict[str, Any]:
    types = _option_types(agent)
    if name not in types:
        hint = nearest_option(str(name), [*types, *CONFIGS])
        hint = hint or f"; its options are {', '.join(sorted(types))}"
        if top := [known for known in KEYS if known in (name, f"{name}s")]:
            hint = f": {top[0]} goes at the top, before any [table]"
        elif key == f"options.{name}" and any(name in _option_types(other) for other in CONFIGS):
            hint = ": put it under [options.AGENT] for each agent that has it"
        raise ValueError(f"{key}: {agent} has no option {shown(name)}{hint}")
    if types[name] is Widths and _is_list(given) and not any(map(_is_list, given)):
        return {key: given}  # [64, 64] is one network.
    takes_none = type(None) in get_args(types[name])  # TOML has no null.
    return {at: None if takes_none and value == "none" else value for at, value in _axis(key, given).items()}


def _variant(agent: str, chosen: dict[str, tuple[str, Any]]) -> Variant:
    keys = {name: key for name, (key, _) in chosen.items()}
    options = {name: value for name, (_, value) in chosen.items()}
    try:
        return Variant(agent, options, keys, configure(agent, **options))
    except ValueError as error:
        raise ValueError(
            f"{', '.join(keys_named(error, keys) or keys.values())} ({agent}): {error}"
        ) from error


def _option_types(agent: str) -> dict[str, Any]:
    return {field.name: field.type for field in fields(CONFIGS[agent])}


def _is_list(given: Any) -> bool:
    return isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0


def _axis(key: str, given: Any) -> dict[str, Any]:
    """Each value under its own key. A single value stands for a list of one."""
    if not _is_list(given):
        return {key: given}
    if not 0 < len(given) <= MOST_RUNS:
        raise ValueError(f"{key} must list from 1 to {MOST_RUNS:,} values, not {len(given):,}")
    return {f"{key}[{index}]": value for index, value in enumerate(given)}


def _whole_numbers(key: str, given: Any, least: int) -> list[int]:
    numbers = {at: whole_number(value, at, least, 2**62) for at, value in _axis(key, given).items()}
    _refuse_repeats(numbers)
    return list(numbers.values())


def _refuse_repeats(axis: dict[str, Any]) -> None:
    """A repeat would count the same run twice, and narrow the intervals."""
    first: dict[Any, str] = {}
    for key, value in axis.items():
        if first.setdefault(value, key) != key:
            raise ValueError(f"{key} repeats {first[value]}: both are {shown(value)}")
