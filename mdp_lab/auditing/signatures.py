"""The ways to read a function's parameters, from their names or from a declaration."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

from mdp_lab.auditing.cases import SETTINGS
from mdp_lab.auditing.roles import (
    BOOTSTRAP_ROLES,
    CRITIC_ROLES,
    ENTROPY_ROLES,
    FLAG_ROLES,
    GROUP_ROLES,
    MASK_ROLES,
    RATIO_ROLES,
    ROLES,
    STANDARD,
    role_of,
)


class Argument(NamedTuple):
    role: str
    keyword: str | None = None  # None is passed by position.
    optional: bool = False


Arguments: TypeAlias = tuple[Argument, ...]


def roles_of(arguments: Arguments) -> frozenset[str]:
    return frozenset(argument.role for argument in arguments)


def recast(arguments: Arguments, **roles: str) -> Arguments:
    return tuple(argument._replace(role=roles.get(argument.role, argument.role)) for argument in arguments)


def name_of(fn: Any) -> str:
    return str(getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__))


def declared_arguments(fn: Callable[..., Any], roles: str | Sequence[str]) -> Arguments:
    """Positional arguments from their roles, such as "rewards values done last_value gamma lam"."""
    names = roles.replace(",", " ").split() if isinstance(roles, str) else list(roles)
    for name in names:
        if name not in ROLES:
            raise ValueError(f"arguments: {name!r} is not a role; choose from {', '.join(ROLES)}")
    if "rewards" not in names:
        raise ValueError(f"arguments must include rewards, got {roles!r}")
    if not _accepts(_signature(fn), len(names)):
        raise ValueError(f"arguments: the function does not take {len(names)} by position: {_signature(fn)}")
    return tuple(map(Argument, names))


def inferred_arguments(fn: Callable[..., Any]) -> list[Arguments]:
    """The ways to read the signature, the likeliest first: by its names, and in the order of `ml.gae`."""
    signature, standard = _signature(fn), tuple(map(Argument, STANDARD))
    named = _named(signature)
    roles = _in_context({p.name: _role(p) for p in named})
    by_order = []
    if _accepts(signature, 7):
        by_order = [standard]
    elif _accepts(signature, 5, gamma=0, lam=0):
        by_order = [(*standard[:5], Argument("gamma", "gamma"), Argument("lam", "lam"))]
    is_standard = all(roles[p.name] in (None, role) for p, role in zip(named, STANDARD, strict=False))
    is_open = len(named) < len(signature.parameters) and "gamma" not in roles.values()
    unknown = [p.name for p in named if roles[p.name] is None and p.default is p.empty]
    is_other_estimator = bool({"n", *RATIO_ROLES, *ENTROPY_ROLES, *GROUP_ROLES} & set(roles.values()))
    is_in_order = by_order == [standard] and is_standard and not is_other_estimator
    if by_order and len(named) > 4 and not any(roles[p.name] for p in named[3:5]):
        by_order.append(recast(by_order[0], terminated="truncated", truncated="terminated"))
    if is_in_order:
        return by_order
    if unknown or "rewards" not in roles.values() or (by_order and is_open and not is_other_estimator):
        if by_order:
            return by_order
        raise ValueError(
            f"cannot tell what to pass as {', '.join(unknown) or 'rewards'} in {signature}. Take "
            f"({', '.join(STANDARD)}), or list each parameter's role in `arguments`, from: {', '.join(ROLES)}"
        )
    readings = [
        tuple(
            Argument(role, None if p.kind is p.POSITIONAL_ONLY else p.name, p.default is not p.empty)
            for p in named
            if (role := roles[p.name])
        )
    ]
    for alternatives in _of_values, _of_flags:
        readings = [other for reading in readings for other in alternatives(reading)]
    readings = [_settled(other) for reading in readings for other in _of_critic(reading, name_of(fn).lower())]
    return [*readings, *([] if is_other_estimator else by_order)]


def last_resorts(readings: Sequence[Arguments]) -> Iterator[Arguments]:
    """For a function that refuses all of `readings`: flags or values of T + 1 rows, or no optional array."""
    for reading in readings:
        if roles_of(reading) & FLAG_ROLES in ({"done"}, {"not_done"}):
            yield recast(reading, done="starts_and_last", not_done="continues_and_last")
        elif roles_of(reading) & MASK_ROLES and not roles_of(reading) & BOOTSTRAP_ROLES:
            yield _settled(recast(reading, values="values_and_last"))
    for reading in readings:
        if (required := without_optional_arrays(reading)) != reading:
            yield required


def without_optional_arrays(arguments: Arguments) -> Arguments:
    return tuple(argument for argument in arguments if not argument.optional or argument.role in SETTINGS)


def untested_defaults(fn: Callable[..., Any], arguments: Arguments) -> list[str]:
    """A note that names each parameter that is not passed, if there is any."""
    positional = sum(argument.keyword is None for argument in arguments)
    keywords = {argument.keyword for argument in arguments}
    left = [
        f"{p.name}={p.default!r:.40}"
        for place, p in enumerate(_named(_signature(fn)))
        if p.name not in keywords and (place >= positional or p.kind is p.KEYWORD_ONLY)
    ]
    return [f"Left at the default, and so not tested otherwise: {', '.join(left)}."] if left else []


def _of_values(arguments: Arguments) -> list[Arguments]:
    """`next_value` often means the one after the rollout, and `values` often has T + 1 rows."""
    names = {argument.role: argument.keyword or "" for argument in arguments}
    if "next_values" in names:
        readings = [arguments, recast(arguments, next_values="last_value")]
        is_singular = names["rewards"].endswith("s") and not names["next_values"].endswith("s")
        readings = readings[::-1] if is_singular else readings
        return readings + [recast(arguments, next_values="next_action_values")] * (
            "q" in names["next_values"]
        )
    if "values" in names and not names.keys() & BOOTSTRAP_ROLES:
        is_token_level = names.keys() & MASK_ROLES and not names.keys() & (FLAG_ROLES | RATIO_ROLES)
        return [arguments] if is_token_level else [recast(arguments, values="values_and_last"), arguments]
    return [arguments]


def _of_flags(arguments: Arguments) -> list[Arguments]:
    """A mask may mark an episode's end, padding, or gaps too. Beside `truncated`, `done` may be either."""
    roles = roles_of(arguments)
    if "valid" in roles:
        return [recast(arguments, valid="response_mask"), arguments]
    if "padding" in roles:
        return [arguments, recast(arguments, padding="valid")]
    if any(a.role == "not_done" and "mask" in (a.keyword or "") for a in arguments):
        if roles & FLAG_ROLES == {"not_done"} and not roles & BOOTSTRAP_ROLES:
            return [arguments, *(recast(arguments, not_done=role) for role in ("response_mask", "valid"))]
        if roles & {"done", "terminated"} or roles & FLAG_ROLES == {"not_done"}:
            return [arguments, recast(arguments, not_done="valid")]
    if roles & FLAG_ROLES == {"done", "truncated"}:
        return [recast(arguments, done="terminated"), recast(arguments, truncated="truncated_only")]
    return [arguments]


def _of_critic(arguments: Arguments, name: str) -> list[Arguments]:
    """With ratios, `values` are V-trace's V or Retrace's Q. Without, a lone Q is a critic like any other."""
    roles = roles_of(arguments)
    if not roles & RATIO_ROLES:
        return [arguments if roles & {"values", "values_and_last"} else recast(arguments, q_values="values")]
    if (
        roles & {"q_values", "rho_max"}
        or not roles >= {"values", "next_values"}
        or re.search("v_?trace", name)
    ):
        return [arguments]
    return [arguments] * ("retrace" not in name) + [recast(arguments, values="q_values")]


def _settled(arguments: Arguments) -> Arguments:
    """An optional mask keeps its default beside what leaves its meaning open."""
    is_open = roles_of(arguments) & (FLAG_ROLES | BOOTSTRAP_ROLES | RATIO_ROLES)
    return tuple(a for a in arguments if not (is_open and a.optional and a.role in MASK_ROLES))


def _signature(fn: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(fn)
    except (TypeError, ValueError):  # Compiled functions may have none.
        return inspect.signature(lambda *arguments: None)


def _named(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _accepts(signature: inspect.Signature, positional: int, **keywords: object) -> bool:
    try:
        signature.bind(*range(positional), **keywords)
    except TypeError:
        return False
    return True


def _role(parameter: inspect.Parameter) -> str | None:
    """A switch such as `bootstrap=True`, or an offset such as `start=0`, is not the array of that name."""
    role, default = role_of(parameter.name), parameter.default
    is_offset = isinstance(default, Number) and role in {*FLAG_ROLES, *MASK_ROLES, "group_index"}
    is_own_entropy = role in ENTROPY_ROLES and "next" not in parameter.name and default is not parameter.empty
    return None if isinstance(default, bool) or is_offset or is_own_entropy else role


def _in_context(roles: dict[str, str | None]) -> dict[str, str | None]:
    """Settle the names whose meaning depends on what else the function takes."""
    taken = set(roles.values())
    renamed: dict[str | None, str | None] = {}
    if "episode_starts" in taken:
        renamed["done"] = "last_done"
    elif "last_done" in taken:
        renamed["done"] = "episode_starts"
    elif taken & FLAG_ROLES == {"terminated"}:
        renamed["terminated"] = "done"
    if "temperature" in taken and "log_behaviour" not in taken:
        renamed["log_policy"] = "next_log_probs"
    elif not taken >= {"log_policy", "log_behaviour"}:
        renamed |= {"log_policy": None, "log_behaviour": None}
    if taken & (CRITIC_ROLES | BOOTSTRAP_ROLES | FLAG_ROLES) - {"not_done"}:
        renamed |= dict.fromkeys(GROUP_ROLES)
    is_soft = bool({renamed.get(role, role) for role in taken} & ENTROPY_ROLES)
    if not is_soft:
        renamed["temperature"] = None
    roles = {name: renamed.get(role, role) for name, role in roles.items()}
    others = {"tau": "temperature"} if is_soft and "temperature" not in taken else {}
    if "rewards" not in taken:
        others["returns"] = "rewards"
    roles |= dict.fromkeys([name for name, role in roles.items() if role == "rewards"][1:])
    if taken <= {"rewards", "n", "self", None, "not_done", *MASK_ROLES}:
        others |= dict.fromkeys(("n", "k", "size"), "group_size")
    return {name: others.get(name, role) for name, role in roles.items()} | (
        {"G": "group_size"} if "G" in roles and taken <= {"rewards", "gamma"} else {}
    )
