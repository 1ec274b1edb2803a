"""Where each known fault would leave a critic, if it were trained to convergence."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.visits import mean, rms
from mdp_lab.estimators.descriptions import GAE, Retrace
from mdp_lab.exact.chain import Chain, following, per_pair
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.fixed_points import fixed_point
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.updates import Bootstrap
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP

MOST_WORK = 2e9  # Steps times states times outcomes, for the fixed points of longer targets: some seconds.
USUAL_GAMMAS = np.array([0, 0.5, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.997, 0.999, 1])
TARGETS: dict[float, str] = {0: "one-step targets", 1: "Monte Carlo targets"}
TRUNCATIONS: dict[Bootstrap, tuple[str, str]] = {
    False: ("truncation-as-termination", "the time limit is treated as termination"),
    "reset": (
        "truncation-bootstraps-from-reset",
        "a time limit bootstraps from the next episode's first state",
    ),
    "current": ("truncation-bootstraps-from-current", "a time limit bootstraps from the state that it left"),
}
TRUNCATION_REMEDY = "at a truncation, bootstrap from the episode's real last observation"
TERMINATION_IGNORED = (
    "termination-ignored",
    "the target bootstraps through termination",
    "set the next value to 0 where `terminated` is true",
)

Words: TypeAlias = tuple[str, str, str]  # A fault's name, cause and remedy.


@dataclass(frozen=True, eq=False)
class Fault:
    """`fitted` says that `values` borrows something from the critic, so a match is weaker evidence."""

    name: str
    cause: str
    remedy: str
    values: Floats
    fitted: bool = False


def truncation_faults(truth: Values, limit: int, lam: float, q_critic: bool) -> Iterator[Fault]:
    """These depend on the critic's target, so the usual ones are tried beside `lam`."""
    for each in [0] if q_critic else sorted({0, 0.9, 0.95, 1, lam}):
        target = TARGETS.get(each, f"lambda {each:g} targets")
        if each > 0 and limit * truth.mdp.n_states * truth.mdp.n_outcomes > MOST_WORK:
            raise TooLargeError("on a model this large, only those of one-step targets were tested")
        for bootstrap, (name, cause) in TRUNCATIONS.items():
            with suppress(Unsolvable):
                estimator = Retrace(0) if q_critic else GAE(each)
                point = fixed_point(truth.mdp, truth.policy, estimator, time_limit=limit, bootstrap=bootstrap)
                yield Fault(name, f"{cause} ({limit} steps, {target})", TRUNCATION_REMEDY, point.values)


def one_step_faults(truth: Values, critic: Floats, weights: Floats) -> Iterator[Fault]:
    """Faults that change the Bellman equation itself. `weights` are the states' shares of the visits."""
    v = critic if critic.ndim == 1 else (truth.policy * critic).sum(axis=1)
    for find in _termination_ignored, _bootstraps_from_reset, _wrong_gamma, _clipped_rewards:
        with suppress(Unsolvable):  # A fault whose values diverge has no fixed point to sit at.
            for fault in find(truth, v, weights):
                yield (
                    fault
                    if critic.ndim == 2
                    else replace(fault, values=(truth.policy * fault.values).sum(axis=1))
                )


def wrong_gamma(mdp: MDP, gamma: float) -> Words:
    remedy = "use one gamma in the critic's target and in the check, and keep lambda out of the discount"
    return "wrong-gamma", f"the discount is {gamma:.4g}, not {mdp.gamma:.10g}", remedy


def clippings(mdp: MDP) -> Iterator[tuple[Words, Floats]]:
    """The rewards as the usual clips leave them, where that changes any."""
    remedy = "train on the rewards themselves, or check against a model with the clipped ones"
    clipped = {"clipped to [-1, 1]": mdp.reward.clip(-1, 1), "cut to their sign": np.sign(mdp.reward)}
    for how, rewards in clipped.items():
        if (rewards != mdp.reward).any():
            yield ("clipped-rewards", f"rewards are {how}", remedy), rewards


def _termination_ignored(truth: Values, v: Floats, weights: Floats) -> Iterator[Fault]:
    mdp = truth.mdp
    if not mdp.terminated.any():
        return
    # Training never corrects a state that only ends episodes, so there the critic's own output stands.
    untrained = mdp.terminated & (weights[mdp.next_state] == 0)
    borrowed = np.where(untrained, mdp.gamma * v[mdp.next_state], 0)
    values = _q(replace(mdp, terminated=untrained), truth.policy, mdp.reward + borrowed)
    yield Fault(*TERMINATION_IGNORED, values, fitted=bool(borrowed.any()))
    if untrained.any():  # Planning on the table does go on from such states.
        endless = replace(mdp, terminated=np.zeros_like(untrained))
        yield Fault(*TERMINATION_IGNORED, _q(endless, truth.policy, mdp.reward))


def _bootstraps_from_reset(truth: Values, v: Floats, weights: Floats) -> Iterator[Fault]:
    mdp = truth.mdp
    if mdp.gamma == 1 or not mdp.terminated.any():
        return
    # Each end adds gamma times the start's value x, so x = J + x E[gamma^length].
    ends = _q(mdp, truth.policy, mdp.gamma * mdp.terminated)
    start = truth.j / (1 - mdp.initial @ (truth.policy * ends).sum(axis=1))
    yield Fault(
        "termination-bootstraps-from-reset",
        "the last step of an episode bootstraps from the next episode's first state",
        "set the next value to 0 where `terminated` is true; after a reset, that state is a new start",
        truth.q + start * ends,
    )


def _wrong_gamma(truth: Values, v: Floats, weights: Floats) -> Iterator[Fault]:
    mdp, policy = truth.mdp, truth.policy
    step, reward = Chain(mdp, policy, 1.0).matrix, (policy * mdp.expected_reward).sum(axis=1)
    # Start from the gamma of least Bellman error, which noise biases, then fit the values by Gauss-Newton.
    gamma = float(np.clip(_slope(v - reward, step @ v, weights), 0, mdp.gamma if mdp.gamma < 1 else 0.9999))
    for _ in range(12):
        chain = Chain(mdp, policy, gamma)
        values = chain.solve(reward)
        change = _slope(v - values, chain.solve(step @ values), weights)
        gamma, before = float(np.clip(gamma + change, 0, 1 - (1 - gamma) / 10)), gamma
        if abs(gamma - before) < 1e-3 * abs(gamma - mdp.gamma):
            break
    usual = float(USUAL_GAMMAS[np.abs(USUAL_GAMMAS - gamma).argmin()])
    # With a value or two to go by, some gamma explains any critic at all.
    common = truth.v[weights > 0.01 * weights.max()]
    few_values = np.unique((common / (np.abs(common).max() or 1)).astype(np.float32)).size < 4
    for each in [usual] if few_values else [gamma, usual]:
        if abs(each - mdp.gamma) <= 0.05 * (1 - mdp.gamma) + 1e-4:
            continue  # Nobody types such a gamma, but a critic that has nearly converged looks like it.
        yield Fault(*wrong_gamma(mdp, each), _q(mdp.with_gamma(each), policy, mdp.reward), fitted=True)


def _clipped_rewards(truth: Values, v: Floats, weights: Floats) -> Iterator[Fault]:
    for words, rewards in clippings(truth.mdp):
        yield Fault(*words, _q(truth.mdp, truth.policy, rewards))


def _q(mdp: MDP, policy: Floats, rewards: Floats) -> Floats:
    """The policy's Q if each row paid `rewards`."""
    chain = Chain(mdp, policy, mdp.gamma)
    return per_pair(mdp, rewards + mdp.gamma * following(mdp, chain.solve(chain.expect(rewards))))


def _slope(y: Floats, x: Floats, weights: Floats) -> float:
    """Weighted least squares through the origin."""
    size = rms(x, weights)
    return mean(x / size * y, weights) / size if size > 0 else 0.0
