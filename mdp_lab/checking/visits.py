"""Where a policy spends its time: the weights of every average in a report."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact.bellman import length
from mdp_lab.exact.chain import Chain, reached
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.linear.recurrences import partial_sum
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP

# Multiply-adds for following episodes to their time limit, and what one step costs besides: a few seconds.
MOST_WORK = 2e9
STEP_OVERHEAD = 10_000


@dataclass(frozen=True, eq=False)
class MeanEpisode:
    """The mean episode under a time limit, undiscounted, as a training log sees it."""

    visits: Floats
    reward: float
    cut_share: float

    @property
    def length(self) -> float:
        return float(self.visits.sum())

    def to_json(self) -> dict[str, float]:
        return {"return": self.reward, "length": self.length, "cut_share": self.cut_share}


def mean_episode(mdp: MDP, policy: Floats, limit: int) -> MeanEpisode:
    """Push the start distribution forward for `limit` steps. What is left then has been cut short."""
    step, rewards = Chain(mdp, policy, 1.0).step, (policy * mdp.expected_reward).sum(axis=1)
    affordable = int(MOST_WORK / (step.size + mdp.n_states + STEP_OVERHEAD))
    if isinstance(step, np.ndarray) and limit <= affordable:
        visits, running = partial_sum(step.T, mdp.initial, limit)
    else:
        forward, running, visits = csr_array(step.T), mdp.initial, np.zeros(mdp.n_states)
        for done in range(limit):
            if done == affordable:
                raise TooLargeError(
                    f"following {mdp.n_states:,} states for {limit:,} steps would take too long"
                )
            visits += running
            running = forward @ running
            if running.sum() < 1e-18:
                break
    return MeanEpisode(visits, float(visits @ rewards), float(running.sum()))


def chance_of_meeting(mdp: MDP, policy: Floats, rows: Bools, limit: int | None) -> float:
    """The probability that an episode takes one of `rows` within the limit."""
    first_time = replace(mdp, reward=1.0 * rows, terminated=mdp.terminated | rows, gamma=1)
    return (
        start_value(first_time, policy) if limit is None else mean_episode(first_time, policy, limit).reward
    )


def visit_shares(truth: Values) -> Floats:
    """The occupancy, normalised. At gamma 1, a loop that never ends counts once, where it is entered."""
    mdp = truth.mdp
    # A solver may leave rounding where there are no visits at all.
    visits: Floats = finite_visits(truth) * (reached(mdp, truth.policy) if mdp.gamma else mdp.initial > 0)
    if (is_endless := np.isinf(truth.occupancy)).any():
        visits = np.where(is_endless, mdp.initial + visits @ Chain(mdp, truth.policy, mdp.gamma).step, visits)
    return visits / float(visits.sum())


def start_value(mdp: MDP, policy: Floats) -> float:
    """J. Unlike `evaluate`, it does not mind a value that diverges where the policy never goes."""
    v = Chain(mdp, policy, mdp.gamma).solve_or_inf((policy * mdp.expected_reward).sum(axis=1))
    if (endless := np.isinf(v) & (mdp.initial > 0)).any():
        raise Divergent.at(mdp, endless, "the value diverges", "the episode can go on for ever")
    return mean(v, mdp.initial)


def mean(x: Floats, weights: Floats) -> float:
    """The weighted mean. An entry of no weight may be infinite."""
    counts = weights > 0
    return float((x[counts] * weights[counts]).sum())


def rms(x: Floats, weights: Floats) -> float:
    counts = weights > 0
    return length(np.sqrt(weights[counts]) * x[counts])


def spread(x: Floats, weights: Floats) -> float:
    """The weighted standard deviation."""
    return rms(x - mean(x, weights), weights)
