"""Tell what each parameter of a function is for, from its name or from a declaration."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

STANDARD = ("rewards", "values", "next_values", "terminated", "truncated", "gamma", "lam")

# Each role, and the other names that it goes by. A plural s and underscores at either end do not count.
ROLES = {
    "rewards": "r rew r_t",
    "values": "v val vpred value_pred state_value v_tm1 v_s",
    "values_and_last": "",
    "next_values": "nv next_v v_next next_val value_next next_state_value v_t v_tp1",
    "last_value": "last_val last_v bootstrap bootstrap_value final_value",
    "terminated": "term terminal termination terminate is_terminal",
    "truncated": "trunc truncation timeout time_out",
    "done": "d ended episode_end",
    "not_done": "mask nonterminal non_terminal continue",
    "discounts": "discount_t pcont",
    "episode_starts": "start first is_first",
    "last_done": "next_done",
    "ratios": "rho rho_tm1 importance_weight",
    "log_ratios": "log_rho",
    "log_policy": "log_pi target_log_prob",
    "log_behaviour": "log_mu behaviour_log_prob behavior_log_prob",
    "gamma": "g discount_factor",
    "lam": "l lambda lmbda lmbd lambd lamda lmb gae_lambda gae_lam td_lambda lambda_t tau",
    "n": "n_step nstep window",
    "rho_max": "rho_bar rho_clip rho_thresh clip_rho clip_rho_threshold clip_pg_rho_threshold",
    "c_max": "c_bar c_clip c_thresh clip_c clip_c_threshold",
}
FLAG_ROLES = frozenset({"terminated", "truncated", "done", "not_done", "discounts", "episode_starts"})


class Argument(NamedTuple):
    role: str
    keyword: str | None = None  # None is passed by position.


Arguments: TypeAlias = tuple[Argument, ...]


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
    named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    roles = _in_context({p.name: _role(p.name) for p in named})
    by_order = []
    if _accepts(signature, 7):
        by_order = [standard]
    elif _accepts(signature, 5, gamma=0, lam=0):
        by_order = [(*standard[:5], Argument("gamma", "gamma"), Argument("lam", "lam"))]
    is_standard = all(roles[p.name] in (None, role) for p, role in zip(named, STANDARD, strict=False))
    is_open = len(named) < len(signature.parameters) and "gamma" not in roles.values()
    unknown = [p.name for p in named if roles[p.name] is None and p.default is p.empty]
    is_other_estimator = bool({"n", "ratios", "log_ratios", "log_policy"} & set(roles.values()))
    if by_order == [standard] and is_standard and not is_other_estimator:
        return by_order
    if unknown or "rewards" not in roles.values() or (by_order and is_open):
        if by_order:
            return by_order
        raise ValueError(
            f"cannot tell what to pass as {', '.join(unknown) or 'rewards'} in {signature}. Take "
            f"({', '.join(STANDARD)}), or list each parameter's role in `arguments`, from: {', '.join(ROLES)}"
        )
    by_name = tuple(
        Argument(role, None if p.kind is p.POSITIONAL_ONLY else p.name)
        for p in named
        if (role := roles[p.name])
    )
    return [*_alternatives(by_name), *([] if is_other_estimator else by_order)]


def _alternatives(arguments: Arguments) -> list[Arguments]:
    """`next_value` often means the one after the rollout, and `values` often has T + 1 rows."""
    names = {argument.role: argument.keyword or "" for argument in arguments}

    def recast(old: str, new: str) -> Arguments:
        return tuple(a._replace(role=new) if a.role == old else a for a in arguments)

    if "next_values" in names:
        readings = [arguments, recast("next_values", "last_value")]
        is_singular = names["rewards"].endswith("s") and not names["next_values"].endswith("s")
        return readings[::-1] if is_singular else readings
    if "values" in names and "last_value" not in names:
        return [recast("values", "values_and_last"), arguments]
    return [arguments]


def _signature(fn: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(fn)
    except (TypeError, ValueError):  # Compiled functions may have none.
        return inspect.signature(lambda *arguments: None)


def _accepts(signature: inspect.Signature, positional: int, **keywords: object) -> bool:
    try:
        signature.bind(*range(positional), **keywords)
    except TypeError:
        return False
    return True


def _role(name: str) -> str | None:
    def stem(word: str) -> str:
        return word.lower().strip("_").removesuffix("s")

    if name == "discount":  # Singular, it is a number.
        return "gamma"
    return next((r for r, names in ROLES.items() if stem(name) in map(stem, [r, *names.split()])), None)


def _in_context(roles: dict[str, str | None]) -> dict[str, str | None]:
    """Settle the names whose meaning depends on what else the function takes."""
    taken = set(roles.values())
    renamed: dict[str | None, str] = {}
    if "episode_starts" in taken:
        renamed["done"] = "last_done"
    elif "last_done" in taken:
        renamed["done"] = "episode_starts"
    elif taken & FLAG_ROLES == {"done", "truncated"}:
        renamed["done"] = "terminated"
    elif taken & FLAG_ROLES == {"terminated"}:
        renamed["terminated"] = "done"
    return {name: renamed.get(role, role) for name, role in roles.items()}
