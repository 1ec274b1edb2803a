"""Asynchronous workers act on an old policy. What that costs, apart from any machine's speed."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import TD
from mdp_lab.exact.gradients.actor_critic import gradient_weights, softmax_ascent, true_gradient
from mdp_lab.exact.values import evaluate
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import Claim, Example, Study, Trial
from mdp_lab.zoo.counterexamples import pay_later, two_arms

SMALL = 0.1  # A bias is small below this share of the gradient's length.
STEP, LONG_LAG = 0.05, 16
RACE_STEP, RACE_LAG, RACE_UPDATES = 0.25, 4, 10


def learning_rate(case: Case, step: float) -> float:
    """The rate at which the first update moves the logits by `step`, whatever the scale of the rewards."""
    length = float(np.linalg.norm(true_gradient(case.mdp, case.policy)))
    return step / length if length else 0.0


def lagged(case: Case, lag: int, step: float = STEP) -> tuple[Floats, Floats]:
    """The mean gradient and the true one, when the learner is `lag` exact updates past the worker."""
    policy = softmax_ascent(case.mdp, case.policy, lag, learning_rate(case, step))
    return replace(case, policy=policy).mean_and_truth(TD(), behaviour=case.policy, correction="none")


def bias_against_length(case: Case, lag: int) -> tuple[float, float]:
    mean, truth = lagged(case, lag)
    return float(np.linalg.norm(mean - truth)), SMALL * float(np.linalg.norm(truth))


def stale_bandit() -> Example:
    case = small_case(two_arms(), [0.9, 0.1])
    mean, truth = lagged(case, LONG_LAG)
    story = (
        f"The worker takes the bad arm one time in ten. After {LONG_LAG} updates the learner takes it far "
        "less often, so the worker's pulls of it weigh too much."
    )
    figures = {"true gradient": truth[0], "lagged gradient": mean[0]}
    return Example(case, story, bias_against_length(case, LONG_LAG), figures)


def climb(case: Case, updates: int, lag: int) -> list[Floats]:
    """The policies of a learner whose every update is the mean gradient of a worker `lag` updates behind."""
    policies, lr = [case.policy], learning_rate(case, RACE_STEP)
    with np.errstate(divide="ignore"):
        logits = np.log(case.policy)
    for update in range(updates):
        policy, stale = policies[-1], policies[max(update - lag, 0)]
        weights = gradient_weights(case.mdp, policy, TD(), behaviour=stale, correction="none")
        logits += lr * (weights - policy * weights.sum(axis=1, keepdims=True))
        policies.append(softmax(logits, axis=1))
    return policies


def race(case: Case, speed: int) -> tuple[float, float]:
    fresh, stale = climb(case, RACE_UPDATES, 0), climb(case, speed * RACE_UPDATES, RACE_LAG)
    return evaluate(case.mdp, fresh[-1]).j, evaluate(case.mdp, stale[-1]).j


def slow_start() -> Example:
    case = small_case(pay_later(), [0.01, 0.99])
    (fresh, stale), (_, twice) = race(case, 1), race(case, 2)
    story = (
        "The policy must learn to pass at the second step, and starts by doing so 1% of the time. An old "
        "policy passes less often than the new one, so it shows less of what is to be gained."
    )
    figures = {"J with no lag": fresh, "J with the lag": stale, "J with the lag, at twice the speed": twice}
    return Example(case, story, (fresh, stale), figures)


def bias_by_lag(case: Case) -> Chart:
    lags = np.array([1, 2, 4, 8, 16, 32])

    def share(lag: int, step: float) -> float:
        mean, truth = lagged(case, lag, step)
        return float(np.linalg.norm(mean - truth) / (np.linalg.norm(truth) or np.inf))

    return Chart(
        key="lag-bias",
        title="Bias grows with the lag and the step",
        caption="A step is how far the first update moves the logits. The critic is exact.",
        x_label="updates by which the worker is behind",
        y_label="bias / length of the gradient",
        x=lags,
        series={f"step {step:g}": [share(int(lag), step) for lag in lags] for step in (0.2, STEP, 0.01)},
        log="xy",
    )


def climb_by_lag(case: Case) -> Chart:
    updates = 4 * RACE_UPDATES
    return Chart(
        key="lag-climb",
        title="Learning from a worker that lags",
        caption=f"Mean updates with a step of {RACE_STEP}. A lag can also push too hard, and so lead.",
        x_label="updates",
        y_label="exact J",
        x=np.arange(updates + 1),
        series={
            f"lag {lag}": [evaluate(case.mdp, policy).j for policy in climb(case, updates, lag)]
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
            statement="The bias from a worker's lag is small.",
            formula=rf"\|\mathbb{{E}}_{{\mathrm{{old}}}}\,g - \nabla J\| \leq {SMALL}\,\|\nabla J\|",
            left="bias",
            relation="≤",
            right=f"{SMALL:.0%} of the gradient's length",
            trials=(
                Trial(f"the lag is {LONG_LAG} steps of {STEP}", partial(bias_against_length, lag=LONG_LAG)),
            ),
            proviso=Trial(
                f"the lag is one step of {STEP} in the logits", partial(bias_against_length, lag=1)
            ),
            example=stale_bandit,
        ),
        Claim(
            key="lag-speed",
            statement="Workers that do not wait learn more in the same time, in spite of the lag.",
            formula=r"J_{\mathrm{fresh}}(k) \leq J_{\mathrm{lagged}}(\mathrm{speed} \times k)",
            left=f"J after {RACE_UPDATES} fresh updates",
            relation="≤",
            right=f"J with a lag of {RACE_LAG}",
            trials=(Trial("they are no faster", partial(race, speed=1)),),
            proviso=Trial("they make twice as many updates", partial(race, speed=2)),
            example=slow_start,
            most_models=40,
        ),
    ),
    model_charts=(bias_by_lag, climb_by_lag),
)
