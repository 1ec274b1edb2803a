"""A linear actor and its neural Q critic, compared with the closed forms of an LQG system."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from deep.agent import Agent
from deep.checking.replay_findings import ReplayFindings, against_buffer, sampled_label, temperature
from deep.configs.off_policy_configs import TD3
from deep.envs.tasks import Task
from mdp_lab import lqg
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import CheckReport, section
from mdp_lab.checking.diagnosis import (
    MISLED,
    NEAR,
    Diagnosis,
    Remedies,
    at_optimum,
    critic_advice,
    still_learning,
    too_random,
)
from mdp_lab.envs.gym_internals import meddler
from mdp_lab.reporting.display import number
from mdp_lab.reporting.intervals import Interval, cautious_interval, student_t

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 4096
BLOCKS = 32
PLOTTED = 300


@dataclass(frozen=True, eq=False, repr=False)
class LQGReport(CheckReport):
    """The truth is exact at every point. The points are the policy's actions at states drawn from its
    discounted visits. Values are [N], and slopes [N, action].
    """

    kind = "lqg"

    truth: lqg.Values
    best: lqg.Values
    critic: Floats
    true_q: Floats
    slope: Floats
    true_slope: Floats
    gradient_cosine: float | None  # Between J's gradient in gain and offset, and the one the critic implies.

    @property
    def j(self) -> float:
        return self.truth.j

    @property
    def noiseless_j(self) -> float:
        """J of the policy's mean action, which is what `act(deterministic=True)` earns."""
        policy = self.truth.policy
        return lqg.evaluate(self.truth.system, lqg.LinearGaussian(policy.gain, 0, policy.offset)).j

    @property
    def slope_rmse(self) -> float:
        return self.intervals["slope_rmse"].mean

    @property
    def gain_error(self) -> float:
        """The distance to the Riccati gain, as a Frobenius norm."""
        return float(np.linalg.norm(self.truth.policy.gain - self.best.policy.gain))

    @property
    def diagnosis(self) -> Diagnosis:
        j, best, cosine = self.j, self.best.j, self.intervals.get("gradient_cosine")
        if best - j <= NEAR * abs(best):
            return at_optimum(j, best)
        standing = (
            f"Its expected discounted return J is {number(j)}, where the best possible is {number(best)}"
        )
        if best - self.noiseless_j <= NEAR * abs(best):
            return too_random(standing, self.noiseless_j)
        if cosine is None or cosine.high >= MISLED:
            return still_learning(f"{standing}.")
        evidence = f"The gradient that it implies has cosine {cosine} with the true one."
        finding = "The critic lags: its slope along the action misleads the actor."
        return Diagnosis("critic-lag", finding, evidence, *critic_advice(Remedies()))

    def _followed(self) -> dict[str, float | None]:
        return super()._followed() | {"slope_rmse": self.slope_rmse, "gradient_cosine": self.gradient_cosine}

    def _own_json(self) -> dict[str, Any]:
        figures = "noiseless_j", "slope_rmse", "gain_error", "gradient_cosine"
        return {
            **{name: getattr(self, name) for name in figures},
            "optimal_j": self.best.j,
            "policy": {name: part.tolist() for name, part in vars(self.truth.policy).items()},
            "optimal_gain": self.best.policy.gain.tolist(),
        }

    def _picture(self) -> "Figure":
        """The critic's values and slopes against the true ones."""
        from mdp_lab.checking.check_picture import scatter
        from mdp_lab.plots import new_figure

        figure = new_figure(9, 4.2)
        panels = (
            ("Q", self.true_q, self.critic, self.rmse),
            ("dQ/da", self.true_slope, self.slope, self.slope_rmse),
        )
        for axes, (name, true, learned, error) in zip(figure.subplots(1, 2), panels, strict=True):
            scatter(axes, true[:PLOTTED].ravel(), learned[:PLOTTED].ravel(), "a state and action")
            axes.set(xlabel=f"Exact {name}", ylabel=f"The critic's {name}", title=f"RMSE {number(error)}")
        return figure

    def _own_lines(self) -> list[str]:
        policy = self.truth.policy
        gains = [f"gain {_short(policy.gain)}", f"optimal gain {_short(self.best.policy.gain)}"]
        actor = [
            f"J {number(self.j)}   without noise {number(self.noiseless_j)}   optimal {number(self.best.j)}",
            "   ".join([*gains, f"distance {number(self.gain_error)}"]),
            f"offset {_short(policy.offset)}   std {_short(policy.std)}",
        ]
        q_size, slope_size = number(_rms(self.true_q)), number(_rms(self.true_slope))
        cosine = self.intervals.get("gradient_cosine", "undefined")
        critic = [
            f"RMSE {self.intervals['critic_rmse']}, compared with {self.should_equal}, whose RMS is {q_size}",
            f"slope dQ/da: RMSE {self.intervals['slope_rmse']}, where the true slope is {slope_size}",
            f"the gradient that it implies has cosine {cosine} with the true one",
        ]
        heading = f"{self.name}   no time limit   exact values, averaged over {POINTS:,} points"
        return [heading, *section("policy", actor), *section("critic", critic)]


def exact_system(agent: Agent, task: Task) -> lqg.LQG | None:
    """The task's system, if closed forms hold: the actor is linear, and nothing clips or alters a step."""
    config = agent.config
    if not config.has_linear_actor or config.normalise_observations or config.gamma == 1:
        return None
    with closing(task.make()) as env:
        if meddler(env) is not None or type(env.unwrapped) is not lqg.LQGEnv:
            return None
        return env.unwrapped.system.with_gamma(config.gamma)


def linear_policy(agent: Agent) -> lqg.LinearGaussian:
    """The policy of an agent that was trained with `linear=True`."""
    weights, offset, *log_std = (part.detach() for part in agent.actor_parameters())
    std = log_std[0].exp().numpy(force=True) if log_std else 0
    return lqg.LinearGaussian(weights.numpy(force=True).T, std, offset.numpy(force=True))


def check_lqg(agent: Agent, system: lqg.LQG, seed: int = 0) -> LQGReport:
    policy, rng = linear_policy(agent), np.random.default_rng(seed)
    truth, followed = lqg.evaluate(system, policy), lqg.evaluate(system, _followed(agent, policy))
    moments = (1 - system.gamma) * truth.occupancy
    centre = moments[-1, :-1]
    covariance = moments[:-1, :-1] - np.outer(centre, centre)
    states = _visited_states(system, policy, rng)
    actions = policy.mean(states) + policy.std * rng.standard_normal((POINTS, system.action_size))
    true_q = followed.q(states, actions) + _entropy_to_come(agent, policy)
    critic, slope = _critic_and_slope(agent, states, actions)
    cosine = _cosine(truth, states, slope - truth.slope(states, actions))
    buffer = against_buffer(agent, centre, np.diag(covariance).clip(0))
    findings = ReplayFindings(float(np.mean(critic - true_q)), **buffer)
    true_slope = followed.slope(states, actions)
    figures = truth, lqg.optimal(system), critic, true_q, slope, true_slope, cosine and cosine.mean
    label = sampled_label(agent)
    intervals = {
        "critic_rmse": cautious_interval((critic - true_q) ** 2).root(),
        "slope_rmse": cautious_interval(np.square(slope - true_slope).sum(axis=1)).root(),
    }
    intervals |= {"gradient_cosine": cosine} if cosine else {}
    return LQGReport(
        *figures,
        name=str(system),
        gamma=system.gamma,
        should_equal=label,
        intervals=intervals,
        findings=findings,
    )


def _cosine(truth: lqg.Values, states: Floats, slope_errors: Floats) -> Interval[float] | None:
    """Between J's gradient and the one that the critic implies. Only their difference is sampled."""
    exact = (1 - truth.system.gamma) * np.column_stack([truth.gradient.gain, truth.gradient.offset]).ravel()
    terms = slope_errors[:, :, None] * np.column_stack([states, np.ones(POINTS)])[:, None]
    blocks = exact + terms.reshape(BLOCKS, -1, exact.size).mean(axis=1)
    implied = blocks.mean(axis=0)
    if not (exact.any() and implied.any()):
        return None
    length = float(np.linalg.norm(implied))
    angle = math.acos(np.clip(implied @ exact / (length * np.linalg.norm(exact)), -1, 1))
    # The true mean lies in a ball about the sampled one, which subtends this much either way.
    radius = student_t(BLOCKS) * math.sqrt(blocks.var(axis=0, ddof=1).sum() / BLOCKS)
    doubt = math.asin(radius / length) if radius < length else math.pi
    return Interval(math.cos(angle), math.cos(min(angle + doubt, math.pi)), math.cos(max(angle - doubt, 0)))


def _visited_states(system: lqg.LQG, policy: lqg.LinearGaussian, rng: np.random.Generator) -> Floats:
    """Each after a geometric number of steps, which are taken in leaps of 1, 2, 4 and so on."""

    def normal(mean: Floats, covariance: Floats) -> Floats:
        return rng.multivariate_normal(mean, covariance, POINTS, check_valid="ignore")

    states, steps = (
        normal(system.initial_mean, system.initial_covariance),
        rng.geometric(1 - system.gamma, POINTS) - 1,
    )
    shaken = system.control * policy.std
    leap, shift = system.dynamics + system.control @ policy.gain, system.control @ policy.offset
    noise = system.noise + shaken @ shaken.T
    while steps.any():
        states = np.where(steps[:, None] % 2, states @ leap.T + normal(shift, noise), states)
        leap, shift, noise, steps = (
            leap @ leap,
            leap @ shift + shift,
            leap @ noise @ leap.T + noise,
            steps // 2,
        )
    return states


def _followed(agent: Agent, policy: lqg.LinearGaussian) -> lqg.LinearGaussian:
    """TD3's cut-off noise is not Gaussian, but a quadratic value depends only on its variance."""
    config = agent.config
    if not (isinstance(config, TD3) and config.smoothing):
        return policy
    k = config.smoothing_limit / config.smoothing
    share = 1 + (k**2 - 1) * math.erfc(k / math.sqrt(2)) - k * math.sqrt(2 / math.pi) * math.exp(-(k**2) / 2)
    return lqg.LinearGaussian(policy.gain, config.smoothing * math.sqrt(max(share, 0)), policy.offset)


def _entropy_to_come(agent: Agent, policy: lqg.LinearGaussian) -> float:
    """What soft Q adds to Q. The entropy is the same in every state, and counts from the second step."""
    if not (weight := temperature(agent)):
        return 0.0
    entropy = float(np.log(policy.std * math.sqrt(2 * math.pi * math.e)).sum())
    return weight * entropy * agent.config.gamma / (1 - agent.config.gamma)


@torch.enable_grad()
def _critic_and_slope(agent: Agent, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
    at = agent.tensor(actions.astype(np.float32)).requires_grad_()
    q = agent.networks.q(agent.inputs(states.astype(np.float32)), at)
    assert q is not None
    (slope,) = torch.autograd.grad(q.sum(), at)
    scale = agent.reward_scale
    return q.cpu().double().numpy(force=True) * scale, slope.cpu().double().numpy(force=True) * scale


def _rms(errors: Floats) -> float:
    return float(np.linalg.norm(errors) / math.sqrt(len(errors)))


def _short(array: Floats) -> str:
    return " ".join(
        np.array2string(array, precision=3, suppress_small=True, threshold=12, edgeitems=2).split()
    )
