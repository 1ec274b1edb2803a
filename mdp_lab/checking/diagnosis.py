"""What limits an agent, the figure that shows it, and what to try."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from mdp_lab.reporting.display import Displayed, number

Options: TypeAlias = dict[str, Any]

WIDTH = 110
NEAR = 0.05  # The share of the optimal J that an agent may lack, and still be at the optimum.
FAR = 0.5  # The error of a critic that lags, as a share of the values.
MISLED = 0.8  # The cosine of a mean gradient that the critic has turned.


@dataclass(frozen=True, repr=False)
class Diagnosis(Displayed):
    """Three sentences. `options` is the advice as keywords for the agent's own trainer, where it has some."""

    name: str
    finding: str
    evidence: str
    advice: str
    options: Options = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = f"{self.finding} {self.evidence} {self.advice}"
        return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


@dataclass(frozen=True)
class Remedies:
    """The options of an agent's own trainer that do each job. Without them, advice is in general words."""

    explore: Options = field(default_factory=dict)
    persist: Options = field(default_factory=dict)  # Explore even where trying costs reward.
    # Find a rare reward in a new run. It is given the range of J, as the scale of the advantages.
    search: Callable[[float], Options] | None = None
    # Learn each state apart in a new run. It is given the size of the optimal values.
    tabulate: Callable[[float], Options] | None = None
    settle: Options = field(default_factory=dict)  # Lower the learning rate as the run goes on.
    fit_critic: Options = field(default_factory=dict)
    bootstrap_less: Options = field(default_factory=dict)
    batch: dict[str, int] = field(default_factory=dict)  # The option that sets the batch, at its value.

    def larger_batch(self, factor: float) -> Options:
        return {name: size * 2 ** math.ceil(math.log2(factor)) for name, size in self.batch.items()}


def advice(sentence: str, options: Options) -> tuple[str, Options]:
    """The last two fields of a diagnosis.

    >>> advice("Explore more", {"entropy": 0.1})[0]
    'Explore more: try entropy=0.1.'
    """
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"{sentence}: try {keywords}." if options else f"{sentence}.", options


def exploration_advice(remedies: Remedies, is_lured: bool) -> tuple[str, Options]:
    """An agent `is_lured` if other rewards or penalties steer it away from the one that matters."""
    options = remedies.persist if is_lured else remedies.explore
    if "mask_actions" in options:
        return advice("Train again without the actions that the environment marks as useless", options)
    how = "" if options else ", as a larger entropy bonus or epsilon does"
    return advice(f"Train again, and keep it exploring for longer{how}", options)


def critic_advice(remedies: Remedies) -> tuple[str, Options]:
    return advice(
        "Train longer, or give the critic a higher learning rate or more updates", remedies.fit_critic
    )


def at_optimum(j: float, best: float) -> Diagnosis:
    evidence = f"Its expected discounted return J is {number(j)}, and the best possible is {number(best)}."
    return Diagnosis("optimal", "This agent is at the optimum, or close to it.", evidence, "Change nothing.")


def too_random(standing: str, greedy_j: float | None) -> Diagnosis:
    return Diagnosis(
        "too-random",
        "This agent has found the best actions, or nearly, and its own randomness holds it back.",
        f"{standing}, and always taking its likeliest action gives {number(greedy_j)}.",
        "Act deterministically, or train on with less noise or a lower entropy bonus.",
    )


def still_learning(evidence: str) -> Diagnosis:
    finding = "This agent is short of the optimum, but the check finds nothing that holds it back."
    return Diagnosis("learning", finding, evidence, "Train it for longer.")


def percent(share: float) -> str:
    """
    >>> percent(0.1234), percent(0.00123), percent(1e-9), percent(1)
    ('12%', '0.12%', 'under 0.001%', '100%')
    """
    return "under 0.001%" if share < 1e-5 else f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
