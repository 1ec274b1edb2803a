"""A critic fitted to a handful of episodes: what TD pools, and what scoring them again costs."""

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.descriptions import TD, MonteCarlo
from mdp_lab.exact.gradients.actor_critic import true_gradient
from mdp_lab.studies.baselines import lopsided_bandit
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import FEW, Claim, Example, Study, Trial
from mdp_lab.studies.episode_batches import Batches, batches_of, steps_along, two_step_case
from mdp_lab.zoo.classic import blue_magenta
from mdp_lab.zoo.counterexamples import coin_loop, matching_steps, pay_later, side_room

EVERY_BATCH = "the batch is two episodes of two steps, and every batch is listed"
CLEAR = 4  # Standard errors between two sampled sides, for their order to count.


def sampled_sides(left: Floats, right: Floats) -> tuple[float, float]:
    """The means of independent pairs of draws, unless noise could explain the gap between them."""
    gaps = left - right
    if abs(gaps.mean()) < CLEAR * gaps.std(ddof=1) / np.sqrt(len(gaps)):
        raise ValueError(f"the two sides are within {CLEAR} standard errors, over {len(gaps):,} samples")
    return float(left.mean()), float(right.mean())


def fit_errors(case: Case, episodes: int = 2) -> tuple[float, float]:
    """The expected squared error of the tables that TD and Monte Carlo fit, weighted by visits."""
    batches = batches_of(case, episodes)
    td, mc = ((batches.fit(e) - case.truth.v) ** 2 @ case.visits for e in (TD(), MonteCarlo()))
    if batches.is_sampled:
        return sampled_sides(td, mc)
    return float(batches.chance @ td), float(batches.chance @ mc)


def blue_and_magenta() -> dict[str, float]:
    """The lecture's two episodes: white, blue and a win; magenta, blue and a loss. Every true value is 0."""
    case = small_case(blue_magenta())
    mdp, state = case.mdp, case.mdp.state_index
    route = [("white", "blue"), ("blue", "win"), ("magenta", "blue"), ("blue", "lose")]
    rows = np.array([np.argmax((mdp.state == state(a)) & (mdp.next_state == state(b))) for a, b in route])
    seen = Batches(mdp, np.ones(1), steps_along(mdp, rows), 0 * rows, np.arange(len(rows)) % 2)
    fits = {"Monte Carlo": seen.fit(MonteCarlo())[0], "TD": seen.fit(TD())[0]}
    return {f"{name} at {s}": fit[state(s)] for name, fit in fits.items() for s in ("blue", "magenta")}


def looping() -> Example:
    case = small_case(coin_loop())
    td, mc = fit_errors(case)
    story = (
        "One state pays 1, and a coin ends the episode. Monte Carlo averages every visit's return, which "
        "is biased but steadier than TD's fit to two episodes."
    )
    return Example(case, story, (td, mc), {"squared error of TD": td, "squared error of Monte Carlo": mc})


def short_cases() -> list[Case]:
    """Models with few enough episodes to list."""
    return [
        lopsided_bandit(),
        *(small_case(make(), [0.9, 0.1]) for make in (matching_steps, pay_later, side_room)),
    ]


def own_and_fresh(case: Case, episodes: int = 2) -> tuple[Floats, Floats]:
    """The mean TD gradient of a critic fitted to returns: on its own batch, and on fresh episodes.

    From sampled batches, each side is one number: the gradient's part along the true one.
    """
    batches, mdp = batches_of(case, episodes), case.mdp
    critics, steps, owner = batches.fit(MonteCarlo()), batches.steps, batches.owner
    pairs = steps.observations * mdp.n_actions + steps.actions

    def terms(critic: Ints) -> Floats:
        following = np.where(steps.terminated, 0, critics[critic, steps.next_observations])
        errors = steps.rewards + mdp.gamma * following - critics[critic, steps.observations]
        return np.asarray(mdp.gamma**batches.time * errors / episodes)

    if not batches.is_sampled:
        weights = np.bincount(pairs, batches.chance[owner] * terms(owner), case.policy.size).astype(float)
        # On fresh episodes the mean is linear in the critic, so the mean critic stands for them all.
        fresh, _ = case.mean_and_truth(TD(), batches.chance @ critics)
        return case.combine(weights.reshape(case.policy.shape)), fresh
    uphill = true_gradient(mdp, case.policy).reshape(case.policy.shape)
    uphill /= np.linalg.norm(uphill) or 1
    along = (uphill - (case.policy * uphill).sum(axis=1, keepdims=True)).ravel()[pairs] / 2
    # Batches come in couples, and each is fresh to the other's critic.
    own, fresh = (np.bincount(owner // 2, along * terms(k)).astype(float) for k in (owner, owner ^ 1))
    left, right = sampled_sides(own, fresh)
    return np.array([left]), np.array([right])


def halved_gradient() -> Example:
    case = lopsided_bandit()
    own, fresh = own_and_fresh(case)
    story = "The critic is the mean of two rewards, so it has absorbed half of each one that it then scores."
    figures = {"gradient on its own batch": own[0], "gradient on fresh episodes": fresh[0]}
    return Example(case, story, (own, fresh), figures)


def shrinkage() -> Chart:
    sizes = np.arange(1, 9)
    own, fresh = np.array([own_and_fresh(lopsided_bandit(), int(size)) for size in sizes])[:, :, 0].T
    return Chart(
        key="fitting-shrinkage",
        title="Scoring the batch that was fitted",
        caption="The two-arms bandit. The gradient shrinks by (N - 1) / N.",
        x_label="episodes in the batch, N",
        y_label="mean gradient, good arm's logit",
        x=sizes,
        series={"on fresh episodes": fresh, "on its own batch": own},
    )


def error_by_batch() -> Chart:
    sizes = np.arange(1, 6)
    td, mc = np.array([fit_errors(small_case(blue_magenta()), int(size)) for size in sizes]).T
    fits = ", ".join(f"{name} is {round(value, 9) + 0:g}" for name, value in blue_and_magenta().items())
    return Chart(
        key="fitting-crossing",
        title="TD pools episodes that cross",
        caption=(
            "The blue-magenta model, over all batches. Every true value is 0. After a win from white "
            f"and a loss from magenta, both through blue, {fits}."
        ),
        x_label="episodes in the batch",
        y_label="mean squared error of the fit",
        x=sizes,
        series={"TD": td, "Monte Carlo": mc},
    )


STUDY = Study(
    name="fitting",
    title="Fitting a critic to a batch",
    summary=(
        "A critic that is fitted to a batch is itself random. On a very small model every batch can be "
        "listed with its probability, which gives exact means. On a larger model of yours the batches are "
        f"sampled, and a result is given only if the two sides are {CLEAR} standard errors apart."
    ),
    claims=(
        Claim(
            key="crossing",
            statement="Where episodes cross, TD pools them and fits V better than Monte Carlo.",
            formula=r"\mathrm{MSE}(\hat V_{\mathrm{TD}}) \leq \mathrm{MSE}(\hat V_{\mathrm{MC}})",
            left="TD's squared error",
            relation="≤",
            right="Monte Carlo's squared error",
            trials=(Trial(EVERY_BATCH, fit_errors, most_models=FEW),),
            example=looping,
            draw=two_step_case,
        ),
        Claim(
            key="fit-then-score",
            statement="Computing advantages on the batch that the critic was fitted to can add a bias.",
            formula=r"\mathbb{E}\,g(B, \hat V_B) \neq \mathbb{E}\,g(B', \hat V_B)",
            left="gradient on its own batch",
            relation="≠",
            right="gradient on fresh episodes",
            trials=(Trial(EVERY_BATCH, own_and_fresh, most_models=FEW),),
            hard=short_cases,
            from_lecture=False,
            says_can=True,
            example=halved_gradient,
            draw=two_step_case,
        ),
    ),
    charts=(error_by_batch, shrinkage),
)
