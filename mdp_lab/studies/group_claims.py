"""What comparing a group of episodes does to the policy gradient, and where it leads."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdp_lab.estimators.groups import GRPO, RLOO, Group
from mdp_lab.exact.ascent import follow
from mdp_lab.exact.groups.distribution import return_distribution
from mdp_lab.exact.groups.group_gradient import group_moments
from mdp_lab.exact.groups.group_result import GroupMoments
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import CLOSE, FEW, Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import gates, matching_steps, two_arms
from mdp_lab.zoo.token_trees import long_shot, rambler, token_tree

SIZE = 8
STANDARDISED = Group(SIZE, scale="std")
UPDATES, RATE, CHART_RATE = 30, 6.0, 0.5
MOST_WORK = 20_000  # Starts x outcomes. Past this, a model with loops can take minutes.


def tree_case(case: Case) -> Case:
    """A token tree with rewards of 0 or 1, and two random policies."""
    rng = case.rng()
    mdp = token_tree(3, length=3, easiest=0.7, seed=case.seed)
    policy, behaviour = rng.dirichlet(np.full(mdp.n_actions, 3.0), (2, mdp.n_states))
    return Case(mdp, policy, np.zeros(mdp.n_states), behaviour, seed=case.seed)


def found(case: Case, group: Group) -> GroupMoments:
    return group_moments(case.mdp, case.policy, group, case.scores)


def hard_groups() -> list[Case]:
    """Rare and near-certain successes, a long corridor, rewards other than 0 and 1, and a loop."""
    rows = [(0, 0, 0, 0.5, 0, False), (0, 0, 0, 0.5, 1, True), (0, 1, 0, 1.0, 0, True)]
    state, action, after, chance, reward, ends = zip(*rows, strict=True)
    retry = MDP.from_outcomes(state, action, after, chance, reward, ends, 1, name="retry loop")
    models = (two_arms(), 0.999), (gates(), 0.5), (matching_steps(), 0.9), (long_shot(), 0.5), (retry, 0.6)
    return [small_case(mdp, [p, 1 - p], behaviour=[0.3, 0.7]) for mdp, p in models]


def direction(case: Case, group: Group, least: float = CLOSE, ratios: str | None = None) -> Sides:
    if np.count_nonzero(case.mdp.initial) * case.mdp.n_outcomes > MOST_WORK:
        raise TooLargeError(f"a study of groups takes at most {MOST_WORK:,} starts x outcomes")
    behaviour = None if ratios is None else case.behaviour
    moments = group_moments(case.mdp, case.policy, group, behaviour=behaviour, ratios=ratios or "none")
    return least, case.cosine(moments.mean, moments.truth)


def first_prompt(case: Case) -> Case:
    return replace(case, mdp=case.mdp.with_initial(int(np.argmax(case.mdp.initial))))


def pass_or_fail(case: Case) -> bool:
    case = first_prompt(case)
    return set(return_distribution(case.mdp, case.policy).values) == {0, 1} and case.has_gradient()


def own_return_in_the_mean() -> Example:
    case = small_case(two_arms(), [0.9, 0.1])
    figures = {f"weight under {g.name}": found(case, g).start_weights[0] for g in (RLOO(SIZE), Group(SIZE))}
    story = f"The mean of {SIZE} returns holds the episode's own, which shrinks the gradient."
    return Example(case, story, direction(case, Group(SIZE), least=1), figures)


def stale_second_step() -> Example:
    case = small_case(matching_steps(), [0.9, 0.1], behaviour=[0.5, 0.5])
    stale = partial(group_moments, case.mdp, case.policy, RLOO(SIZE), behaviour=case.behaviour)
    figures = {
        f"weight with {level} ratios": stale(ratios=level).start_weights[0] for level in ("token", "sequence")
    }
    story = (
        "A token's ratio corrects its own call alone. With the second a fair coin, the first learns nothing."
    )
    return Example(case, story, direction(case, RLOO(SIZE), ratios="token"), figures)


def misled(mdp: MDP, group: Group, story: str) -> Example:
    case = small_case(mdp)
    figures = {f"J at the end of {g.name}'s path": round(path(mdp, g)[-1], 3) for g in (RLOO(SIZE), group)}
    return Example(case, story, direction(case, group), figures)


def path(mdp: MDP, group: Group, rate: float = RATE) -> list[float]:
    return list(follow(mdp, uniform_policy(mdp), group, UPDATES, rate, natural=True).j)


def paths_chart() -> Chart:
    return Chart(
        key="group-paths",
        title="GRPO ends at the worse policy",
        caption=f"Natural steps along the exact mean update of groups of {SIZE}, on long-shot.",
        x_label="update",
        y_label="J",
        x=np.arange(UPDATES + 1),
        series={group.name: path(long_shot(), group, CHART_RATE) for group in (RLOO(SIZE), GRPO(SIZE))},
    )


def weights_chart() -> Chart:
    chances = np.linspace(0.02, 0.98, 25)
    cases = [small_case(two_arms(), [p, 1 - p]) for p in chances]
    groups = RLOO(SIZE), Group(SIZE), STANDARDISED
    return Chart(
        key="group-weights",
        title="The std favours easy and hard prompts",
        caption=f"How much of a prompt's true gradient the mean update holds, in groups of {SIZE}.",
        x_label="chance of success",
        y_label="weight of the prompt",
        x=chances,
        series={group.name: [found(case, group).start_weights[0] for case in cases] for group in groups},
    )


trial = partial(Trial, applies=Case.has_gradient, most_models=FEW)
claim = partial(
    Claim,
    formula=r"\mathbb{E}\,\sum_i\, \hat A_i \sum_t\, \psi_{i,t} \approx c\,\nabla J,\ \ c > 0",
    left="least cosine that counts",
    relation="≤",
    right="cosine with the true gradient",
    draw=tree_case,
    hard=hard_groups,
    from_lecture=False,
    about="direction",
)
NEARLY = f"the cosine with the true gradient must be at least {CLOSE}"
SAFE = "The gamble is worth twice the safe choice, but the std takes away the size of its rare win."
BLUFF = "A bluff is right less often, but its failures are long, so each counts for a third."

STUDY = Study(
    name="groups",
    title="Groups",
    summary=(
        "RLOO and GRPO have no critic: they compare several episodes from one start. The random models here "
        f"are token trees of three prompts, with rewards of 0 or 1, and a group has {SIZE} episodes."
    ),
    claims=(
        claim(
            key="group-baseline",
            statement="Subtracting the group's mean return only rescales the gradient.",
            trials=(trial("the direction must be exact", partial(direction, group=Group(SIZE), least=1)),),
            example=own_return_in_the_mean,
        ),
        claim(
            key="group-std",
            statement="Dividing by the group's standard deviation roughly keeps the gradient's direction.",
            trials=(trial(NEARLY, partial(direction, group=STANDARDISED)),),
            proviso=trial(
                "there is one prompt, and every return is 0 or 1",
                lambda case: direction(first_prompt(case), STANDARDISED, least=1),
                applies=pass_or_fail,
            ),
            example=lambda: misled(long_shot(), STANDARDISED, SAFE),
        ),
        claim(
            key="group-length",
            statement="Dividing by each episode's length roughly keeps the gradient's direction.",
            trials=(trial(NEARLY, partial(direction, group=Group(SIZE, length="episode"))),),
            example=lambda: misled(rambler(), GRPO(SIZE), BLUFF),
        ),
        claim(
            key="group-ratios",
            statement="An importance ratio for each token roughly corrects for an older policy.",
            trials=(trial(NEARLY, partial(direction, group=RLOO(SIZE), ratios="token")),),
            proviso=trial(
                "the ratio is the whole sequence's, unclipped",
                partial(direction, group=RLOO(SIZE), least=1, ratios="sequence"),
            ),
            example=stale_second_step,
        ),
    ),
    charts=(paths_chart, weights_chart),
)
