"""Asynchronous workers act on an old policy. What that costs, apart from any machine's speed."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import TD
from mdp_lab.exact.gradients.actor_critic import gradient_weights, true_gradient
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Study, Trial
from mdp_lab.zoo.counterexamples import gates, pay_later

SMALL = 0.1  # A bias is small below this share of the gradient's norm.
STEP, LONG_LAG = 0.05, 16
RACE_STEP, RACE_LAG, RACE_UPDATES = 0.25, 4, 10


def norms(case: Case, gradient: Floats) -> Floats:
    return np.asarray(np.linalg.norm(case.by_model(gradient), axis=1))


def climb(case: Case, updates: int, lag: int, step: float = RACE_STEP) -> list[Floats]:
    """The policies of a learner whose every update is the mean gradient of a worker `lag` updates behind.

    The learning rate makes the first update move the logits by `step`, whatever the scale of the rewards.
    """
    policies, first = [case.policy], norms(case, true_gradient(case.mdp, case.policy))
    rates = np.repeat(step / np.where(first > 0, first, np.inf), case.mdp.n_states // case.count)[:, None]
    with np.errstate(divide="ignore"):
        logits = np.log(case.policy)
    for update in range(updates):
        policy, stale = policies[-1], policies[max(update - lag, 0)]
        if stale is policy:
            gradient = true_gradient(case.mdp, policy).reshape(policy.shape)
        else:
            weights = gradient_weights(case.mdp, policy, TD(), behaviour=stale, correction="none")
            gradient = weights - policy * weights.sum(axis=1, keepdims=True)
        logits += rates * gradient
        policies.append(softmax(logits, axis=1))
    return policies


def relative_bias(case: Case, learner: Floats) -> Floats:
    """The bias over the gradient's norm, when a worker with the case's policy plays for the `learner`."""
    mean, truth = replace(case, policy=learner).mean_and_truth(TD(), behaviour=case.policy, correction="none")
    size = norms(case, truth)
    return norms(case, mean - truth) / np.where(size > 0, size, np.inf)


def small_bias(case: Case, lag: int) -> tuple[Floats, float]:
    return relative_bias(case, climb(case, lag, 0, STEP)[-1]), SMALL


def long_corridor() -> Example:
    case = small_case(gates(), [0.8, 0.2])
    story = (
        "Only passing all 12 gates pays, and the worker passes each with probability 0.2. One small update "
        "changes each gate a little, but the changes multiply along the corridor."
    )
    sides = small_bias(case, 1)
    return Example(case, story, sides, {"bias / norm of the gradient": sides[0][0]})


def race(case: Case, speed: float) -> tuple[Floats, Floats]:
    fresh, stale = climb(case, RACE_UPDATES, 0), climb(case, round(speed * RACE_UPDATES), RACE_LAG)
    return case.j(fresh[-1]), case.j(stale[-1])


def slow_start() -> Example:
    case = small_case(pay_later(), [0.01, 0.99])
    ((fresh,), (stale,)), (_, (twice,)) = race(case, 1.1), race(case, 2)
    story = (
        "The policy must learn to pass at the second step, and starts by doing so 1% of the time. An old "
        "policy passes less often than the new one, so it shows less of what is to be gained."
    )
    figures = {
        "J with no lag": fresh,
        "J with the lag, 10% faster": stale,
        "J with the lag, twice as fast": twice,
    }
    return Example(case, story, (fresh, stale), figures)


def bias_by_lag(case: Case) -> Chart:
    lags = np.array([1, 2, 4, 8, 16])

    def shares(step: float) -> list[float]:
        policies = climb(case, lags[-1], 0, step)
        return [relative_bias(case, policies[lag])[0] for lag in lags]

    return Chart(
        key="lag-bias",
        title="Bias grows with the lag and the step",
        caption="A step is how far the first update moves the logits. The critic is exact.",
        x_label="updates by which the worker is behind",
        y_label="bias / norm of the gradient",
        x=lags,
        series={f"step {step:g}": shares(step) for step in (0.2, STEP, 0.01)},
        log="xy",
    )


def climb_by_lag(case: Case) -> Chart:
    updates = 3 * RACE_UPDATES
    return Chart(
        key="lag-climb",
        title="Learning from a worker that lags",
        caption=f"Mean updates with a step of {RACE_STEP}. A lag can also overshoot, and so lead.",
        x_label="updates",
        y_label="exact J",
        x=np.arange(updates + 1),
        series={
            f"lag {lag}": [case.j(policy)[0] for policy in climb(case, updates, lag)]
            for lag in (0, RACE_LAG, LONG_LAG)
        },
    )


STUDY = Study(
    name="lag",
    title="Policy lag",
    summary=(
        "An asynchronous worker plays an old policy, and the learner scores its steps as if they were fresh. "
        "The bias is exact for a given lag. How much faster such workers run depends on the machine, so here "
        "the speed is an assumption."
    ),
    claims=(
        Claim(
            key="lag-bias",
            statement="A worker whose policy is only slightly old adds only a small bias.",
            formula=rf"\|\mathbb{{E}}_{{\mathrm{{old}}}}\,g - \nabla J\| \leq {SMALL}\,\|\nabla J\|",
            left="bias / norm of the gradient",
            relation="≤",
            right="most that counts as small",
            trials=(
                Trial(
                    f"the worker is one update of {STEP} in the logits behind, and small means {SMALL:.0%}",
                    partial(small_bias, lag=1),
                    stacked=True,
                ),
                Trial(
                    f"the worker is {LONG_LAG} updates behind",
                    partial(small_bias, lag=LONG_LAG),
                    stacked=True,
                ),
            ),
            example=long_corridor,
        ),
        Claim(
            key="lag-speed",
            statement="Asynchronous workers gain more from their speed than they lose to the lag.",
            formula=r"J_{\mathrm{fresh}}(k) \leq J_{\mathrm{lagged}}(\mathrm{speed} \times k)",
            left=f"J after {RACE_UPDATES} fresh updates",
            relation="≤",
            right=f"J with a lag of {RACE_LAG}",
            trials=(
                Trial(
                    f"they make twice as many updates, {RACE_LAG} behind",
                    partial(race, speed=2),
                    stacked=True,
                ),
                Trial(
                    "they make only 10% more updates", partial(race, speed=1.1), stacked=True, most_models=FEW
                ),
            ),
            example=slow_start,
        ),
    ),
    model_charts=(bias_by_lag, climb_by_lag),
)
