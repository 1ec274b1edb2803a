"""Estimators as text, for the command line and for saved configs: a name, then its arguments after colons."""

from dataclasses import astuple, is_dataclass
from typing import Any

from mdp_lab.estimators import GAE, TD, Estimator, MonteCarlo, NStep, VTrace, check_estimator

KINDS: dict[str, Any] = {"mc": MonteCarlo, "td": TD, "nstep": NStep, "gae": GAE, "vtrace": VTrace}
TAKE_LAM = ("gae", "vtrace")
ACCEPTED = "mc, td, nstep:N, gae, gae:LAM, gae:LAM:WINDOW, vtrace, vtrace:LAM:RHO_MAX:C_MAX, or an Estimator"
CUSTOM = "custom:"


class _Unsaved(Estimator):
    """Stands for a user's estimator in a loaded config, since a file holds no code."""

    def __init__(self, text: str) -> None:
        self.text = text

    def rest(self, step: Any) -> Any:
        raise ValueError(
            f"the estimator {self.text.removeprefix(CUSTOM)} is not saved with a run: pass it again"
        )


def to_estimator(option: str, choice: str | Estimator, lam: float) -> Estimator:
    """The estimator that `choice` names. `lam` serves a bare "gae" or "vtrace".

    >>> to_estimator("advantage", "nstep:5", 0.95), to_estimator("advantage", "gae", 0.95)
    (NStep(n=5), GAE(lam=0.95, window=None))
    """
    if isinstance(choice, Estimator):
        check_estimator(choice)
        if choice.q_critic:
            raise ValueError(f"{option}={choice!r} needs a Q critic, and this agent's critic is V")
        return choice
    if isinstance(choice, str) and choice.startswith(CUSTOM):
        return _Unsaved(choice)
    try:
        kind, *arguments = choice.split(":")
        numbers = [int(text) if text.isdigit() else float(text) for text in arguments]
        estimator: Estimator = KINDS[kind](*([lam] if choice in TAKE_LAM else numbers))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        detail = f" ({error})" if isinstance(error, ValueError) else ""
        raise ValueError(f"{option} must be {ACCEPTED}, got {choice!r}{detail}") from None
    return estimator


def to_text(choice: Any) -> str:
    """The text from which `to_estimator` builds a built-in estimator again; a label for any other.

    >>> to_text(GAE(0.9, window=16))
    'gae:0.9:16'
    """
    if isinstance(choice, str):
        return choice
    for name, kind in KINDS.items():
        if type(choice) is kind:
            return ":".join([name, *(str(value) for value in astuple(choice) if value is not None)])
    return CUSTOM + (repr(choice) if is_dataclass(choice) else type(choice).__name__)
