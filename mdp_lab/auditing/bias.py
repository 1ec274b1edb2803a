"""Whether a fault matters: what it adds to the mean advantage on a model, computed exactly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.audit_report import Bias, Finding
from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.coefficients import Estimate, recover
from mdp_lab.auditing.definition import includes_values
from mdp_lab.auditing.edits import Edit
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.inquiry import Charge, Inquiry
from mdp_lab.auditing.scenario import USUAL_TIME_LIMIT, Scenario
from mdp_lab.auditing.stream import Stream
from mdp_lab.exact.values import evaluate
from mdp_lab.lookup import resolve
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy, uniform_policy
from mdp_lab.validation import fraction, whole_number

MOST_NODES = 10_000_000  # Outcomes times the time limit, which bounds the memory.
MOST_WORK = 5_000_000_000  # That times the rollout, which bounds the time.
USUAL_N = 5
NO_FIGURE = (
    "No exact bias: that is found only for wrong weights in a linear recursion over neighbouring steps."
)
_ORDINARY = random_case(np.random.default_rng(0), [[0]])  # No window, mask or entropy.
_AT_WINDOW_END = ("bootstrap-one-step-late",)


class Scales:
    """Weighs faults in one scenario. `fixed` holds the settings that the audited code has built in."""

    def __init__(self, scenario: Scenario | MDP | str, fixed: Mapping[str, Any]) -> None:
        if not isinstance(scenario, Scenario):
            scenario = Scenario(scenario)
        self.mdp = mdp = resolve(scenario.model, fixed.get("gamma"))
        limit = (mdp.time_limit or USUAL_TIME_LIMIT) if scenario.time_limit is None else scenario.time_limit
        limit = whole_number(limit, "time_limit")
        self.rollout = whole_number(scenario.rollout, "rollout", least=2, most=100_000)
        if mdp.n_outcomes * limit > min(MOST_NODES, MOST_WORK / self.rollout):
            raise ValueError(
                f"{mdp.n_outcomes} outcomes with time_limit {limit} and rollout {self.rollout} are too many: "
                f"outcomes x time_limit may be {MOST_NODES:,}, and that x rollout {MOST_WORK:,}"
            )
        policy = uniform_policy(mdp) if scenario.policy is None else as_policy(mdp, scenario.policy)
        self.truth = evaluate(mdp, policy).finite
        self.critic = self.truth.v if scenario.critic is None else as_critic(mdp, scenario.critic, ndim=1)
        self.stream = Stream(mdp, policy, limit)
        self.settings = {"gamma": mdp.gamma, "lam": fixed.get("lam", fraction(scenario.lam, "lam"))}
        self.window = fixed.get("n", USUAL_N)
        self.label = (
            f"{mdp.name} with {'a uniform' if scenario.policy is None else 'the given'} policy, "
            f"{'its exact' if scenario.critic is None else 'the given'} critic, gamma {mdp.gamma:g}, "
            f"lam {self.settings['lam']:g}, {f'n {self.window}, ' if self.window else ''}"
            f"time limit {limit} and rollouts of {self.rollout}"
        )
        self._right: Floats | None = None

    def weigh_charge(self, finding: Finding, inquiry: Inquiry, charge: Charge) -> Finding:
        """A known fault is weighed alone. An unknown one is read from the function, with any others in it."""
        name, index = charge
        if name != "unknown":
            edits = {edit.name: edit for edit in inquiry.explanations[index].edits}
            return self.weigh_edit(finding, edits.get(name))
        estimate, shown = _as_estimate(inquiry, index), inquiry.evidence[charge].case
        is_ordinary = shown.steps <= 3 and shown.columns == 1 and not (shown.dtype or shown.reward_dtype)
        is_linear = np.allclose(estimate(shown) / 64, estimate(shown.scaled(1 / 64)), rtol=1e-4, atol=0)
        is_on_policy = (shown.ratios == 1).all()
        can_weigh = (
            is_ordinary
            and is_linear
            and is_on_policy
            and not self.window
            and shown.arrays.keys() == _ORDINARY.arrays.keys()
        )
        return self._weigh(finding, estimate if can_weigh else None)

    def weigh_edit(self, finding: Finding, edit: Edit | None) -> Finding:
        is_weight = edit and edit.suits(_ORDINARY) and not (self.window and edit.name in _AT_WINDOW_END)
        return self._weigh(
            finding, Explanation("advantages", (edit,)).predict if edit and is_weight else None
        )

    def _weigh(self, finding: Finding, estimate: Estimate | None) -> Finding:
        if self._right is None:
            self._right = self._mean(Explanation("advantages").predict)
        wrong = estimate and self._mean(estimate)
        if wrong is None or self._right is None:
            return replace(finding, clues=(*finding.clues, NO_FIGURE))
        return replace(finding, bias=self._describe(*(wrong - self._right)))

    def _mean(self, estimate: Estimate) -> Floats | None:
        """[2, S, A]: with the scenario's critic, and with one of zeros."""
        table = recover(estimate, min(self.rollout, 256), **self.settings)
        if table is None:
            return None
        critics = self.critic, np.zeros_like(self.critic)
        return np.stack([self.stream.mean(table, critic, self.rollout, self.window) for critic in critics])

    def _describe(self, table: Floats, untrained: Floats) -> Bias:
        mdp, policy = self.mdp, self.truth.policy
        share = self.stream.visits.sum(axis=1, keepdims=True) * policy
        rounding = 1e-12 * np.abs(self.truth.q).max()

        def rms(x: Floats) -> float:
            size = float(np.sqrt((share * x**2).sum()))
            return size if size > rounding else 0.0

        state, action = map(int, np.unravel_index(np.argmax(np.abs(table) * (share > 0)), table.shape))
        place = f"state {mdp.state_label(state)}, action {mdp.action_label(action)}"
        worst = f"{table[state, action]:+.3g} at {place}"
        by_action = table - (policy * table).sum(axis=1, keepdims=True)
        return Bias(
            self.label, table, rms(table), rms(by_action), rms(self.truth.advantage), worst, rms(untrained)
        )


def _as_estimate(inquiry: Inquiry, index: int) -> Estimate:
    subject = inquiry.subject

    def column(case: Case) -> Floats:
        outcome = subject(subject.convention.admit(case.but(flat=True)))
        output = outcome.outputs[index] if outcome.outputs else np.full_like(case.values, np.nan)
        return output - includes_values(inquiry.kinds[index]) * case.values

    return lambda case: np.hstack([column(case.take([n], axis=1)) for n in range(case.columns)])
