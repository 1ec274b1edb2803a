"""The estimator that an option chooses, and the text under which a config saves it."""

from dataclasses import astuple, dataclass, is_dataclass
from typing import Any

from mdp_lab.estimators.descriptions import GAE, Estimator, VTrace, check_estimator
from mdp_lab.estimators.parsing import KINDS, parse_estimator

CUSTOM = "custom:"


@dataclass(frozen=True)
class Unsaved(Estimator):
    """Stands for a user's estimator in a loaded config, since a file holds no code."""

    name: str

    def rest(self, step: Any) -> Any:
        raise ValueError(f"the estimator {self.name} is not saved with a run: pass it again")


def to_estimator(option: str, choice: str | Estimator, lam: float) -> Estimator:
    """The estimator that `choice` names. `lam` serves a bare "gae" or "vtrace".

    >>> to_estimator("advantage", "nstep:5", 0.95), to_estimator("advantage", "gae", 0.95)
    (NStep(n=5), GAE(lam=0.95, window=None))
    """
    if isinstance(choice, str) and choice.startswith(CUSTOM):
        return Unsaved(choice.removeprefix(CUSTOM))
    estimator = choice if isinstance(choice, Estimator) else parse_estimator(choice, option, lam)
    check_estimator(estimator)
    if estimator.q_critic:
        raise ValueError(f"{option}={choice!r} needs a Q critic, and this agent's critic is V")
    if isinstance(estimator, GAE | VTrace) and isinstance(estimator.lam, tuple):
        raise ValueError(f"{option} has a lam for each state, and an agent takes one lam")
    return estimator


def to_text(choice: Any) -> str:
    """The text from which `to_estimator` builds a built-in estimator again; a label for any other.

    >>> to_text(to_estimator("target", "gae:0.90:16", 0.95))
    'gae:0.9:16'
    """
    if isinstance(choice, str):
        return choice
    for name, kind in KINDS.items():
        if type(choice) is kind:
            return ":".join([name, *(str(value) for value in astuple(choice) if value is not None)])
    return CUSTOM + (repr(choice) if is_dataclass(choice) else type(choice).__name__)
