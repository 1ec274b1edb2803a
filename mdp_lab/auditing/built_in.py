"""Measure the settings that a function has built in, from its response to one reward."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.conventions import ONE_COLUMN
from mdp_lab.auditing.subject import Subject

STEPS = 128
PAID = STEPS - 2  # The step after it shows what any normalising makes of 0.
LARGE_RATIO = 64.0


def measured(subject: Subject, wanted: Collection[str]) -> dict[str, Any]:
    """Those of the `wanted` settings that come out as valid. They are guesses, which the probes then test."""
    convention = subject.convention
    endings = np.zeros((STEPS, 1 if convention.layouts[0] in ONE_COLUMN else 3), int)
    blank = random_case(np.random.default_rng(0), endings, gamma=0.99, n=STEPS, flat=True).scaled(0)
    blank = convention.admit(blank.but(ratios=np.ones_like(blank.ratios)))
    paid = blank.but(rewards=_at(blank, PAID))
    first = subject(paid)
    if not first.outputs:
        return {}
    # The result that the reward reaches furthest in, since a second one may echo the values.
    index = next((i for i, output in enumerate(first.outputs) if output[PAID, 0] != output[-1, 0]), 0)
    slack = max(1e-6, first.precision.eps)

    def weights(case: Case) -> Floats:
        """The output k steps before the reward, in units of that reward."""
        outcome = first if case is paid else subject(case.linked())
        column = outcome.outputs[index][:, 0] if len(outcome.outputs) > index else np.full(STEPS, np.nan)
        return np.asarray((column[PAID::-1] - column[-1]) / (column[PAID] - column[-1]))

    plain = weights(paid)
    found: dict[str, Any] = {}
    gamma, decay = paid.gamma, plain[1]
    if "gamma" in wanted:  # A value weighs gamma - decay at the step before it.
        valued = paid.but(values=_at(blank, PAID - 1))
        if paid.q_values is not None:
            valued = valued.but(q_values=valued.values)
        gamma = _short(decay + weights(valued)[2] - plain[2], slack)
        if not 0 < gamma <= 1:
            return {}
        found["gamma"] = gamma
    lost = (np.abs(plain) < slack) & (decay ** np.arange(len(plain)) > 100 * slack)
    if abs(decay) < slack:
        found["n"] = 1
    elif lost.any():
        found["n"] = int(lost.argmax())
    if slack < (lam := _short(decay / gamma, slack)) <= 1:
        found["lam"] = lam
    for name, lag in ("rho_max", 1), ("c_max", 2):
        if name in wanted:
            ratios = 1 + (LARGE_RATIO - 1) * _at(blank, PAID - 2 - (lag == 2))
            early = paid.but(rewards=paid.rewards + _at(blank, PAID - 2))
            gain = (weights(early.but(ratios=ratios)) - weights(paid.but(ratios=ratios)))[2 + lag]
            if 1 <= (clip := _short(gain / plain[lag], 30 * slack)) < LARGE_RATIO:
                found[name] = clip
    if "temperature" in wanted:
        bonus = weights(paid.but(next_entropies=_at(blank, PAID - 1)))[1] - decay
        if (temperature := _short(bonus / gamma, 4 * slack)) > 0:
            found["temperature"] = temperature
    return {name: value for name, value in found.items() if name in wanted}


def with_settings(subject: Subject, settings: dict[str, Any]) -> Subject:
    convention = subject.convention
    return replace(subject, convention=replace(convention, fixed={**convention.fixed, **settings}))


def _at(case: Case, step: int) -> Floats:
    return np.asarray(np.indices(case.rewards.shape)[0] == step, float)


def _short(number: float, slack: float) -> float:
    """The number as its author would have typed it, if that is within rounding."""
    candidates = (round(float(number), digits) for digits in range(5))
    return next((short for short in candidates if abs(short - number) <= slack), float(number))
