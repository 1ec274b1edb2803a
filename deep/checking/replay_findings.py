"""The part of a check that is a replay agent's own: its truth, overestimation, and its buffer's states."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from deep.agent import Agent
from deep.configs.off_policy_configs import TD3
from mdp_lab.arrays import Bools, Floats
from mdp_lab.checking.check_report import section
from mdp_lab.checking.critic import Target, soft_target
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.visits import mean, rms
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.reporting.display import Displayed, number
from mdp_lab.reporting.intervals import Interval
from mdp_lab.reporting.strict_json import plain_members

# Without a table, neither Q* nor the buffer's policy can be played, so the agent's own policy stands in.
SAMPLED_LABELS = {
    "behaviour-v": "the policy's V, which this critic is not learning",
    "q": "Q",
    "optimal-q": "the greedy policy's Q, which Q* is at least",
    "smoothed-q": "the smoothed policy's Q",
    "soft-q": "soft Q",
}

_OPTIMAL_Q: WeakKeyDictionary[MDP, Floats] = WeakKeyDictionary()  # Every check along a run needs the same.


@dataclass(frozen=True, repr=False)
class ReplayFindings(Displayed):
    """Averages are over the policy's discounted visits, and what does not apply is None.

    `overestimation` is the mean of critic minus truth at the policy's actions, and `overestimation_anywhere`
    at uniform ones, so the gap between them is the policy seeking out its critic's mistakes. With a table,
    `buffer_distance` is the total variation between the buffer's states and the visits, and `unseen` the
    share of visits to pairs that the buffer lacks. Without one, `buffer_shift` is the gap between their means
    and `buffer_spread` the size of the visits, both in the buffer's standard deviations.
    """

    overestimation: float
    overestimation_anywhere: float | None = None
    staleness: float | None = None  # The RMS gap between the V of the buffer's policy and the policy's own.
    buffer_distance: float | None = None
    unseen: float | None = None
    buffer_shift: float | None = None
    buffer_spread: float | None = None
    slope: Interval[float] | None = None  # The RMS error of Q's slope along a random direction of the action.
    true_slope: float | None = None  # The RMS of that slope itself.

    def to_json(self) -> dict[str, Any]:
        figures = vars(self) | {"slope": self.slope and self.slope.to_json()}
        return plain_members({name: value for name, value in figures.items() if value is not None})

    def __str__(self) -> str:
        lines = [f"overestimation {number(self.overestimation)} (critic minus truth, where the policy goes)"]
        if self.overestimation_anywhere is not None:
            lines[0] += f"; {number(self.overestimation_anywhere)} over all actions"
        if self.slope is not None:
            size = number(self.true_slope)
            lines.append(f"slope of Q along the action: RMSE {self.slope}, where the true slope is {size}")
        if self.staleness is not None:
            lines.append(
                f"broken on purpose: it learns a V that is {number(self.staleness)} (RMS) from the policy's"
            )
        if self.buffer_distance is not None:
            lines.append(
                f"the buffer's states differ from the policy's by {number(self.buffer_distance)} "
                f"(total variation), and it lacks {self.unseen:.1%} of the policy's steps"
            )
        if self.buffer_shift is not None:
            lines.append(
                f"the policy's states lie {number(self.buffer_shift)} of the buffer's standard deviations "
                f"from its mean, with {number(self.buffer_spread)} of its spread"
            )
        return "\n".join(section("replay", lines))


def sampled_label(agent: Agent) -> str:
    return SAMPLED_LABELS[agent.config.critic_truth]


def temperature(agent: Agent) -> float:
    """The reward for a nat of entropy, in the environment's units. 0 unless the agent's values are soft."""
    return float(agent.networks.temperature() or 0) * agent.reward_scale


def table_target(agent: Agent, mdp: MDP, policy: Floats) -> Target | None:
    """What the critic should equal, if that is not the policy's own Q."""
    match agent.config.critic_truth:
        case "optimal-q":
            if mdp not in _OPTIMAL_Q:
                _OPTIMAL_Q[mdp] = optimal(mdp).q
            return Target(_OPTIMAL_Q[mdp], "Q*")
        case "soft-q":
            return soft_target(mdp, policy, temperature(agent), is_q=True)
        case "behaviour-v":
            counts = _counts(agent, mdp)
            seen = counts.sum(axis=1, keepdims=True)
            behaviour = np.where(seen > 0, counts / np.maximum(seen, 1), policy)
            return Target(evaluate(mdp, behaviour).v, "V of the buffer's policy")
    return None


def table_findings(agent: Agent, report: ExactReport) -> ReplayFindings:
    assert report.critic is not None
    truth, visits = report.true_values, report.visits
    errors = report.critic - truth
    found: dict[str, Any] = {}
    if report.is_q:
        found["overestimation_anywhere"] = mean((errors * uniform_policy(report.mdp)).sum(axis=1), visits)
    else:
        found["staleness"] = rms(truth - report.truth.v, visits)
    if (counts := _counts(agent, report.mdp)).any():
        found["buffer_distance"] = float(np.abs(counts.sum(axis=1) / counts.sum() - visits).sum() / 2)
        found["unseen"] = float(np.sum(visits[:, None] * report.policy * (counts == 0)))
    return ReplayFindings(mean(errors, report.weights), **found)


def _counts(agent: Agent, mdp: MDP) -> Floats:
    """The buffer's steps by state and action, or zeros if it does not hold this model's states."""
    counts, none = agent.replayed().get("counts"), np.zeros(mdp.legal.shape)
    has_states = mdp.observed is None if agent.model is None else agent.model.is_of(mdp)
    return counts if counts is not None and has_states and counts.shape == none.shape else none


@torch.no_grad()
def continuation(
    agent: Agent, encoded: NDArray[Any], generator: torch.Generator, legal: Bools | None = None
) -> tuple[NDArray[Any], Floats]:
    """The normalised actions that the critic takes for granted after the first, and its bonus for each."""
    config, head = agent.config, agent.networks.head
    outputs = agent.networks.policy_outputs(agent.policy_inputs(encoded, legal))
    bonus: Floats = np.zeros(len(encoded))
    if isinstance(config, TD3):
        actions = head.smoothed(outputs, generator, config.smoothing, config.smoothing_limit)
    elif weight := temperature(agent):
        actions, log_probs = head.draw(outputs, generator)
        bonus = -weight * log_probs.numpy(force=True).astype(float)
    else:
        actions = head.sample(outputs, generator)
    return actions.numpy(force=True), bonus


def sampled_findings(
    agent: Agent, encoded: NDArray[Any], weights: Floats, overestimation: float
) -> ReplayFindings:
    """From a weighted sample of the policy's observations."""
    # An index has no mean, nor a picture a useful one.
    if agent.stored.discrete or agent.observations.picture:
        return ReplayFindings(overestimation)
    centre = np.average(encoded, axis=0, weights=weights)
    variance = np.average((encoded - centre) ** 2, axis=0, weights=weights)
    return ReplayFindings(overestimation, **against_buffer(agent, centre, variance))


def against_buffer(agent: Agent, centre: Floats, variance: Floats) -> dict[str, Any]:
    """Root mean squares over the features that vary in the buffer."""
    held = agent.replayed().get("observations", np.zeros((0, 0))).astype(float)
    if len(held) < 2 or not (varies := np.ptp(held, axis=0) > 0).any():
        return {}
    held = held[:, varies]
    return {
        "buffer_shift": float(np.sqrt(np.mean((centre[varies] - held.mean(axis=0)) ** 2 / held.var(axis=0)))),
        "buffer_spread": float(np.sqrt(np.mean(variance[varies] / held.var(axis=0)))),
    }
