"""A critic fitted to a handful of episodes: what TD pools, and what scoring them again costs."""

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators import TD, MonteCarlo
from mdp_lab.exact.gradients import gradient_moments
from mdp_lab.exact.scores import as_scores
from mdp_lab.exact.terms import Setting
from mdp_lab.studies.baselines import lopsided_bandit
from mdp_lab.studies.batches import Batches, all_batches, two_step_case
from mdp_lab.studies.cases import Case, small_case
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claims import Claim, Example, Study, Trial
from mdp_lab.zoo.classic import blue_magenta

EVERY_BATCH = "every batch of two episodes, on models of two steps"


def fit_errors(case: Case, episodes: int = 2) -> tuple[float, float]:
    """The expected squared error of the tables that TD and Monte Carlo fit, weighted by visits."""
    batches = all_batches(case, episodes)
    td, mc = (
        batches.chance @ (batches.fit(e) - case.truth.v) ** 2 @ case.visits for e in (TD(), MonteCarlo())
    )
    return float(td), float(mc)


def crossing() -> Example:
    case = small_case(blue_magenta())
    mdp, state = case.mdp, case.mdp.state_index
    route = [("white", "blue"), ("blue", "win"), ("magenta", "blue"), ("blue", "lose")]
    rows = np.array([np.argmax((mdp.state == state(a)) & (mdp.next_state == state(b))) for a, b in route])
    seen = Batches(mdp, np.ones(1), 0 * rows, rows, np.arange(len(rows)) % 2)
    fits = {"Monte Carlo": seen.fit(MonteCarlo())[0], "TD": seen.fit(TD())[0]}
    story = (
        "One episode runs from white through blue and wins 1. Another runs from magenta through blue and "
        "loses 1. Every true value is 0, but Monte Carlo blames magenta for the loss."
    )
    figures = {f"{name} at {s}": fit[state(s)] for name, fit in fits.items() for s in ("blue", "magenta")}
    return Example(case, story, fit_errors(case), figures)


def own_and_fresh(case: Case, episodes: int = 2) -> tuple[Floats, Floats]:
    """The mean TD gradient of a critic fitted to returns: on its own batch, and on fresh episodes."""
    batches, mdp = all_batches(case, episodes), case.mdp
    critics, rows, owner = batches.fit(MonteCarlo()), batches.rows, batches.owner
    following = np.where(mdp.terminated[rows], 0, critics[owner, mdp.next_state[rows]])
    errors = mdp.reward[rows] + mdp.gamma * following - critics[owner, mdp.state[rows]]
    terms = batches.chance[owner] * mdp.gamma**batches.time * errors / episodes
    weights = np.bincount(mdp.pair[rows], terms, case.policy.size).astype(float).reshape(case.policy.shape)
    own = as_scores(Setting(mdp, case.policy), case.scores).combine(weights)
    # On fresh episodes the mean is linear in the critic, so the mean critic stands for them all.
    return own, gradient_moments(mdp, case.policy, TD(), batches.chance @ critics, case.scores).mean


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
    sizes = np.arange(1, 7)
    td, mc = np.array([fit_errors(small_case(blue_magenta()), int(size)) for size in sizes]).T
    return Chart(
        key="fitting-crossing",
        title="TD pools episodes that cross",
        caption="The blue-magenta model, averaged over every batch. A state that was not seen is left at 0.",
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
        "listed with its probability, which gives exact means."
    ),
    claims=(
        Claim(
            key="crossing",
            statement="Where episodes cross, TD pools them and fits V better than Monte Carlo.",
            formula=r"\mathrm{MSE}(\hat V_{\mathrm{TD}}) \leq \mathrm{MSE}(\hat V_{\mathrm{MC}})",
            left="TD's squared error",
            relation="≤",
            right="Monte Carlo's",
            trials=(Trial(EVERY_BATCH, fit_errors),),
            example=crossing,
            draw=two_step_case,
        ),
        Claim(
            key="fit-then-score",
            statement="A critic can score the batch that it was fitted to, with no further bias.",
            formula=r"\mathbb{E}\,g(B, \hat V_B) = \mathbb{E}\,g(B', \hat V_B)",
            left="gradient on its own batch",
            relation="=",
            right="gradient on fresh episodes",
            trials=(Trial(EVERY_BATCH, own_and_fresh),),
            example=halved_gradient,
            draw=two_step_case,
        ),
    ),
    charts=(error_by_batch, shrinkage),
)
