"""Estimators as text, for the command line and for saved configs: a name, then its arguments after colons."""

from typing import Any

from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, VTrace

KINDS: dict[str, Any] = {
    "mc": MonteCarlo,
    "td": TD,
    "nstep": NStep,
    "gae": GAE,
    "vtrace": VTrace,
    "retrace": Retrace,
}
TAKE_LAM = ("gae", "vtrace", "retrace")
ACCEPTED = "mc, td, nstep:N, gae[:LAM[:WINDOW]], vtrace[:LAM:RHO_MAX:C_MAX] or retrace[:LAM]"


def names_own_code(text: str) -> bool:
    """Whether `text` is MODULE:NAME, and so no attempt at a built-in name, however misspelt."""
    source, _, name = text.rpartition(":")
    is_built_in = source.partition(":")[0] in KINDS or name == "inf"
    return bool(source) and name[:1].isidentifier() and not is_built_in


def parse_estimator(text: str, option: str = "estimator", lam: float = 0.95) -> Estimator:
    """The estimator that `text` names. `lam` serves a name that comes without one.

    >>> parse_estimator("nstep:5"), parse_estimator("gae")
    (NStep(n=5), GAE(lam=0.95, window=None))
    """
    try:
        kind, *arguments = text.lower().split(":")
        numbers = [int(argument) if argument.isdigit() else float(argument) for argument in arguments]
        estimator: Estimator = KINDS[kind](*([lam] if text.lower() in TAKE_LAM else numbers))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        detail = f" ({error})" if isinstance(error, ValueError) else ""
        raise ValueError(f"{option} must be {ACCEPTED}, got {text!r}{detail}") from None
    return estimator
