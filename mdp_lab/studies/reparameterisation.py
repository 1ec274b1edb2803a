"""Two ways to differentiate E Q(a) for a Gaussian action: by the score, or through Q's slope."""

from functools import partial

import numpy as np
from scipy.special import softmax

from mdp_lab.arrays import Floats
from mdp_lab.lqg.system import LQG, LinearGaussian
from mdp_lab.lqg.variances import estimator_moments
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import sine_actions, sine_bandit

ACTIONS = sine_actions()
NORMAL: Floats = softmax(-(ACTIONS**2) / 2)
WAVES, SMOOTH, RIPPLED = 3, 1.0, 3.0
WAVY = f"Q is a sum of {WAVES} random waves, of up to {{:g}} rad per standard deviation of the action"


def both_gradients(q: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """The means, then the variances, of Q'(a) and of a Q(a): gradients in the mean of a ~ N(0, 1)."""
    samples = np.array([slope, ACTIONS * q])
    means = samples @ NORMAL
    return means, (samples - means[:, None]) ** 2 @ NORMAL


def sine_variances(k: float) -> Floats:
    return both_gradients(sine_bandit(k).expected_reward[0], k * np.cos(k * ACTIONS))[1]


def random_waves(case: Case, fastest: float) -> tuple[Floats, Floats]:
    rng = case.rng()
    height, k, phase = rng.standard_normal(WAVES), rng.uniform(0, fastest, WAVES), rng.random(WAVES)
    angles = np.outer(ACTIONS, k) + 2 * np.pi * phase
    return both_gradients(np.sin(angles) @ height, np.cos(angles) @ (height * k))


def wave_means(case: Case) -> Sides:
    through_slope, by_score = random_waves(case, RIPPLED)[0]
    return through_slope, by_score


def wave_variances(case: Case, fastest: float) -> Sides:
    through_slope, by_score = random_waves(case, fastest)[1]
    return through_slope, by_score


def quadratic_variances(case: Case) -> Sides:
    """A random linear-quadratic system that the policy keeps stable, at 16 random states.

    And a parabola with the baseline that suits the score best, which is the hardest case for the claim.
    """
    rng = case.rng()
    closed_loop, control, gain = rng.standard_normal((3, 2, 2))
    closed_loop *= 0.9 / np.linalg.norm(closed_loop, 2)
    system = LQG(closed_loop - control @ gain, control, gamma=0.9, noise=0.01)
    found = estimator_moments(
        system, LinearGaussian(gain, rng.uniform(0.1, 1, 2)), rng.standard_normal((16, 2))
    )
    tilt, bend = rng.standard_normal(2)
    q = tilt * ACTIONS + bend * ACTIONS**2
    through_slope, by_score = both_gradients(q - ACTIONS**2 * q @ NORMAL, tilt + 2 * bend * ACTIONS)[1]
    return [found.reparameterised.flat.sum(), through_slope], [found.score.flat.sum(), by_score]


def ripples() -> Example:
    figures = {
        f"{name} at k = {k:g}": variance
        for k in (0.5, 3)
        for name, variance in zip(("reparameterised", "score"), sine_variances(k), strict=True)
    }
    story = (
        "Q is sin(k a), and a is standard normal. The slope grows with k while Q stays within 1, so the "
        "variance of the one gradient grows and that of the other does not."
    )
    through_slope, by_score = sine_variances(3)
    return Example(small_case(sine_bandit(3), NORMAL), story, (through_slope, by_score), figures)


def variance_by_frequency() -> Chart:
    ks = np.linspace(0.25, 4, 16)
    through_slope, by_score = np.array([sine_variances(k) for k in ks]).T
    return Chart(
        key="reparameterisation-sine",
        title="A rippled Q favours the score",
        caption="The sine-bandit model: Q = sin(k a), with the gradient in the mean of a standard normal a.",
        x_label="frequency of Q, k",
        y_label="variance of one sample's gradient",
        x=ks,
        series={"reparameterised": through_slope, "score function": by_score},
        log="y",
    )


STUDY = Study(
    name="reparameterisation",
    title="Score function against reparameterisation",
    summary=(
        "For a Gaussian action, the gradient can weigh the score by Q, or follow the slope of Q. These "
        "trials need continuous actions, so they draw their own models and do not take yours."
    ),
    claims=(
        Claim(
            key="same-mean",
            statement="For a smooth Q, the reparameterised and score-function gradients have the same mean.",
            formula=r"\mathbb{E}\,\nabla Q(\mu + \sigma \epsilon) = \mathbb{E}[\psi(a)\,Q(a)]",
            left="reparameterised mean",
            relation="=",
            right="score-function mean",
            trials=(Trial(WAVY.format(RIPPLED), wave_means),),
            hard=tuple,
            takes_model=False,
        ),
        Claim(
            key="slope-variance",
            statement="For a Gaussian policy, the reparameterised gradient is usually the less noisy.",
            formula=r"\mathrm{Var}\,\nabla Q(\mu + \sigma \epsilon) \leq \mathrm{Var}[\psi(a)\,Q(a)]",
            left="reparameterised variance",
            relation="≤",
            right="score-function variance",
            trials=tuple(
                Trial(WAVY.format(k), partial(wave_variances, fastest=k)) for k in (SMOOTH, RIPPLED)
            ),
            proviso=Trial(
                "Q is quadratic, as in linear-quadratic control", quadratic_variances, most_models=FEW
            ),
            hard=tuple,
            about="variance",
            example=ripples,
            takes_model=False,
            scatter=True,
        ),
    ),
    charts=(variance_by_frequency,),
)
