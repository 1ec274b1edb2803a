"""Policies, critic errors and the model's own floats, as exact expressions."""

import math
import numbers
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from mdp_lab.estimators.descriptions import check_number
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy, final_states, uniform_policy
from mdp_lab.validation import fraction
from proofs.language import Expr


def rational(number: float) -> Expr:
    """The fraction that a float was meant to be, such as 1/3; failing that, its shortest decimal."""
    simple = Fraction(number).limit_denominator(1_000_000)
    return sp.Rational(simple if math.isclose(simple, number, rel_tol=1e-15) else repr(float(number)))


def distribution(probabilities: Any) -> list[Expr]:
    """Floats that sum to 1 to rounding, as fractions that sum to 1."""
    fractions = [rational(p) for p in probabilities]
    return [p / sum(fractions) for p in fractions]


def expression(name: str, value: Any) -> Expr:
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return sp.Rational(value) if isinstance(value, numbers.Rational) else rational(float(value))
    if not isinstance(value, sp.Expr) or value.is_Matrix or value.has(sp.nan, sp.oo, -sp.oo, sp.zoo):
        raise ValueError(f"{name} must be a finite number or a sympy expression, got {value!r}")
    return value.xreplace({number: rational(float(number)) for number in value.atoms(sp.Float)})


def discount(name: str, value: Any) -> Expr:
    """A gamma or a lambda."""
    check_number(fraction, value, name)
    return expression(name, value)


def policy_table(mdp: MDP, policy: Any) -> list[list[Expr]]:
    """[S][A]. A policy without symbols may take any form that `ml.evaluate` accepts."""
    if not _has_sympy(policy):
        table = uniform_policy(mdp) if policy is None else as_policy(mdp, policy)
        return [distribution(row) for row in table]
    entries = np.array(by_label(policy, "policy", *mdp.axes, optional=True), object)
    if entries.shape != (mdp.n_states, mdp.n_actions):
        raise ValueError(f"policy has shape {entries.shape}; expected {mdp.n_states, mdp.n_actions}")
    rows = []
    for state, given in enumerate(entries):
        place = f"policy in state {mdp.state_label(state)}"
        row = [expression(place, p) for p in given]
        if any(p.is_negative or (p - 1).is_positive for p in row):
            raise ValueError(f"{place}: {row} has a probability outside [0, 1]")
        if sp.simplify(sum(row) - 1) != 0:
            raise ValueError(f"{place}: the probabilities sum to {sum(row)}, not 1")
        for action in np.flatnonzero(~mdp.legal[state]):
            if sp.simplify(row[action]) != 0:
                raise ValueError(
                    f"{place}: action {mdp.action_label(action)} is illegal, but has {row[action]}"
                )
        rows.append(row)
    return rows


def error_vector(mdp: MDP, error: Any) -> list[Expr]:
    """[S]."""
    if error is None:
        return [sp.S.Zero] * mdp.n_states
    if not _has_sympy(error):
        return [rational(e) for e in as_critic(mdp, error, "error", ndim=1)]
    entries = np.array(by_label(error, "error", mdp.state_axis, optional=final_states(mdp)), object)
    if entries.shape not in ((mdp.n_states,), (mdp.n_states, 1)):
        raise ValueError(f"error has shape {entries.shape}; expected {(mdp.n_states,)}")
    return [expression(f"error in state {mdp.state_label(s)}", e) for s, e in enumerate(entries.ravel())]


def _has_sympy(table: Any) -> bool:
    return any(isinstance(entry, sp.Basic) for entry in np.array(table, object).ravel())
