"""What an actor learns from a buffer: its old actions, its old states, and a Q with no baseline."""

from functools import partial
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.gradients.episode import GradientMoments
from mdp_lab.exact.gradients.off_policy import replay_gradient
from mdp_lab.studies.baselines import lopsided_bandit
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import side_room, two_arms

SHIFT = 10  # In units of the model's largest value.
BATCH, LARGER = 32, 256


def replayed(case: Case, critic: Floats | None = None, **options: Any) -> GradientMoments:
    return replay_gradient(case.mdp, case.policy, case.behaviour, critic, scores=case.scores, **options)


def stored_actions(case: Case) -> tuple[Floats, Floats]:
    """The states are the policy's own and the critic is exact, so only the actions are at fault."""
    found = replayed(case, case.truth.v, action="stored", states=case.own_states)
    return case.count * found.mean, case.count * found.truth


def old_actions() -> Example:
    case = small_case(two_arms(), behaviour=[0.9, 0.1])
    sides, lopsided = stored_actions(case), stored_actions(lopsided_bandit())
    story = (
        "Under a fair policy both arms push the gradient alike, so it does not matter which the "
        "buffer holds. Under (0.9, 0.1), with a fair buffer, it does."
    )
    figures = {
        f"{policy} policy: {name}": gradient[0]
        for policy, pair in (("fair", sides), ("(0.9, 0.1)", lopsided))
        for name, gradient in zip(("stored actions", "true gradient"), pair, strict=True)
    }
    return Example(case, story, sides, figures)


def shifted(case: Case, constant: float, baseline: bool = False) -> GradientMoments:
    """A fresh action at the policy's own states, scored by Q plus a constant."""
    return replayed(case, case.truth.q + constant, baseline=baseline, states=case.own_states)


def batch_makes_up(case: Case, shift: float = 0) -> tuple[float, float]:
    return shifted(case, shift * case.size).mse(LARGER), shifted(case, 0, baseline=True).mse(BATCH)


def perfect_baseline() -> Example:
    case = small_case(two_arms())
    plain, centred = batch_makes_up(case)
    story = "Under a fair policy the baseline removes all the variance, and no finite batch matches that."
    figures = {f"squared error of {LARGER} with Q": plain, f"of {BATCH} with the baseline": centred}
    return Example(case, story, (plain, centred), figures)


def cost_of_a_constant(case: Case) -> Sides:
    def even_part(constant: float) -> float:
        return (shifted(case, constant).variance + shifted(case, -constant).variance) / 2 - level

    level = shifted(case, 0).variance
    return even_part(SHIFT * case.size), SHIFT**2 * even_part(case.size)


def agreement(case: Case) -> Sides:
    found = replayed(case)
    return 0, case.cosine(found.mean, found.truth)


def crowded_room() -> Example:
    case = small_case(side_room(), [0.9, 0.1], behaviour=[0.1, 0.9], one_logit=True)
    found = replayed(case)
    story = (
        "One logit decides in both states. The policy enters the room one time in ten and the buffer nine, "
        "so the room, where going on pays, outvotes the hall, where it does not."
    )
    figures = {"true gradient": found.truth[0], "at the buffer's states": found.mean[0]}
    return Example(case, story, agreement(case), figures)


def gradient_by_buffer() -> Chart:
    chances = np.linspace(0, 1, 21)
    cases = [small_case(side_room(), [0.9, 0.1], behaviour=[1 - p, p], one_logit=True) for p in chances]
    found = [replayed(case) for case in cases]
    return Chart(
        key="replay-states",
        title="Old states can turn the gradient",
        caption="The side-room model, with fresh actions and the true Q. The policy enters one time in ten.",
        x_label="chance that the buffer's policy entered the room",
        y_label="gradient in the shared logit",
        x=chances,
        series={
            "gradient of J": [g.truth[0] for g in found],
            "at the buffer's states": [g.mean[0] for g in found],
        },
    )


def variance_by_constant(case: Case) -> Chart:
    constants = case.size * np.logspace(-2, 2, 13)
    return Chart(
        key="replay-constant",
        title="The price of dropping the baseline",
        caption="The ratio of the two lines is how many times larger the batch must be.",
        x_label="constant added to Q",
        y_label="variance of one sample's gradient",
        x=constants,
        series={
            label: [shifted(case, constant, baseline).variance for constant in constants]
            for label, baseline in (("Q minus its mean", True), ("Q alone", False))
        },
        log="xy",
    )


STUDY = Study(
    name="replay-actor",
    title="Replay: the actor",
    summary=(
        "The actor can draw a fresh action at each stored state and score it with Q. The states still come "
        "from an older policy μ, and the baseline is usually dropped."
    ),
    claims=(
        Claim(
            key="replay-actions",
            statement="The buffer's own actions give the wrong policy gradient.",
            formula=r"\mathbb{E}_{a \sim \mu}[\psi\,A] \neq \mathbb{E}_{a \sim \pi}[\psi\,A]",
            left="mean gradient",
            relation="≠",
            right="true gradient",
            trials=(
                Trial(
                    "another policy filled the buffer",
                    stored_actions,
                    stacked=True,
                    applies=Case.has_gradient,
                ),
            ),
            example=old_actions,
        ),
        Claim(
            key="no-baseline",
            statement="A larger batch keeps the variance from dropping the baseline manageable.",
            formula=rf"\mathrm{{MSE}}_{{{LARGER}}}(\psi\,Q) \leq \mathrm{{MSE}}_{{{BATCH}}}(\psi\,A)",
            left=f"squared error of {LARGER} samples with Q",
            relation="≤",
            right=f"that of {BATCH} with the baseline",
            trials=(
                Trial(f"{LARGER} samples with no baseline must match {BATCH} with one", batch_makes_up),
                Trial(
                    f"Q is shifted by {SHIFT} times its size, with {LARGER // BATCH} times the batch",
                    partial(batch_makes_up, shift=SHIFT),
                    most_models=FEW,
                ),
            ),
            example=perfect_baseline,
        ),
        Claim(
            key="constant-cost",
            statement="With no baseline, shifting Q by c adds variance that is quadratic in c.",
            formula=r"\mathrm{Var}[\psi\,(Q + c)] = u + v\,c + w\,c^2",
            left=f"variance added by ±{SHIFT}c",
            relation="=",
            right=f"{SHIFT**2} times that added by ±c",
            trials=(Trial("c is the size of the model's values", cost_of_a_constant, most_models=FEW),),
            from_lecture=False,
        ),
        Claim(
            key="replay-states",
            statement="The bias from the buffer's states is acceptable, as they include the policy's own.",
            formula=r"0 \leq \nabla J \cdot \mathbb{E}_{s \sim \mu,\ a \sim \pi}[\psi\,Q]",
            left="least cosine that counts",
            relation="≤",
            right="cosine with the true gradient",
            trials=(
                Trial(
                    "all states share their weights, and the gradient must still point uphill",
                    lambda case: agreement(case.with_shared_logits()),
                ),
            ),
            proviso=Trial("the policy is a table", agreement, stacked=True),
            about="direction",
            example=crowded_room,
        ),
    ),
    charts=(gradient_by_buffer,),
    model_charts=(variance_by_constant,),
)
