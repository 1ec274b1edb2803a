"""What comparing a group of episodes does to the policy gradient, and where it leads."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdp_lab.estimators.groups import GRPO, RLOO, Group
from mdp_lab.exact.ascent import follow
from mdp_lab.exact.groups.group_gradient import group_moments
from mdp_lab.exact.groups.group_result import GroupMoments
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case, small_case
from mdp_lab.studies.claims import Claim, Example, Sides, Study, Trial
from mdp_lab.zoo.counterexamples import matching_steps, two_arms
from mdp_lab.zoo.token_trees import long_shot, rambler, token_tree

SIZE, TREES = 8, 40
STANDARDISED = Group(SIZE, scale="std")
UPDATES, RATE = 60, 3.0


def tree_case(case: Case) -> Case:
    """A token tree with rewards of 0 or 1, and two random policies."""
    rng = case.rng()
    mdp = token_tree(3, length=3, easiest=0.7, seed=case.seed)
    policy, behaviour = rng.dirichlet(np.full(mdp.n_actions, 3.0), (2, mdp.n_states))
    return Case(mdp, policy, np.zeros(mdp.n_states), behaviour, seed=case.seed)


def found(case: Case, group: Group) -> GroupMoments:
    return group_moments(case.mdp, case.policy, group, case.scores)


def mean_and_truth(case: Case, group: Group, ratios: str | None = None) -> Sides:
    behaviour = None if ratios is None else case.behaviour
    moments = group_moments(case.mdp, case.policy, group, behaviour=behaviour, ratios=ratios or "none")
    return moments.mean, moments.truth


def directions(case: Case, group: Group, one_prompt: bool = False) -> Sides:
    moments = found(replace(case, mdp=case.mdp.with_initial(0)) if one_prompt else case, group)
    return moments.mean / np.linalg.norm(moments.mean), moments.truth / np.linalg.norm(moments.truth)


def own_return_in_the_mean() -> Example:
    case = small_case(two_arms(), [0.9, 0.1])
    figures = {f"weight under {g.name}": found(case, g).start_weights[0] for g in (RLOO(SIZE), Group(SIZE))}
    story = f"The mean of {SIZE} returns holds the episode's own, which shrinks the gradient."
    return Example(case, story, mean_and_truth(case, Group(SIZE)), figures)


def stale_second_step() -> Example:
    case = small_case(matching_steps(), [0.9, 0.1], behaviour=[0.5, 0.5])
    stale = partial(group_moments, case.mdp, case.policy, RLOO(SIZE), behaviour=case.behaviour)
    figures = {
        f"weight with {level} ratios": stale(ratios=level).start_weights[0] for level in ("token", "sequence")
    }
    story = (
        "A token's ratio corrects its own call alone. With the second a fair coin, the first learns nothing."
    )
    return Example(case, story, mean_and_truth(case, RLOO(SIZE), "token"), figures)


def misled(mdp: MDP, group: Group, story: str) -> Example:
    case = small_case(mdp)
    figures = {f"J at the end of {g.name}'s path": round(path(mdp, g)[-1], 3) for g in (RLOO(SIZE), group)}
    return Example(case, story, directions(case, group), figures)


def path(mdp: MDP, group: Group) -> list[float]:
    return list(follow(mdp, uniform_policy(mdp), group, UPDATES, RATE, natural=True).j)


def paths_chart() -> Chart:
    return Chart(
        key="group-paths",
        title="GRPO ends at the worse policy",
        caption=f"Natural steps along the exact mean update of groups of {SIZE}, on long-shot.",
        x_label="update",
        y_label="J",
        x=np.arange(UPDATES + 1),
        series={group.name: path(long_shot(), group) for group in (RLOO(SIZE), GRPO(SIZE))},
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


claim = partial(Claim, relation="=", draw=tree_case, most_models=TREES)
unbiased = partial(
    claim,
    formula=r"\mathbb{E}\,\frac{1}{G}\sum_i\, w_i Z_i = \nabla J",
    left="mean gradient",
    right="true gradient",
)
aligned = partial(
    claim,
    formula=r"\mathbb{E}\,\sum_i\, w_i Z_i \propto \nabla J",
    left="direction of the mean",
    right="direction of the truth",
)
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
        unbiased(
            key="group-baseline",
            statement="A group's mean return is a baseline that adds no bias.",
            trials=(Trial("the mean is of the whole group", partial(mean_and_truth, group=Group(SIZE))),),
            proviso=Trial("the episode's own return is left out", partial(mean_and_truth, group=RLOO(SIZE))),
            example=own_return_in_the_mean,
        ),
        aligned(
            key="group-std",
            statement="Dividing by the group's standard deviation only rescales the gradient.",
            trials=(Trial("the prompts differ in difficulty", partial(directions, group=STANDARDISED)),),
            proviso=Trial(
                "there is one prompt, with rewards of 0 or 1",
                partial(directions, group=STANDARDISED, one_prompt=True),
            ),
            example=lambda: misled(long_shot(), STANDARDISED, SAFE),
        ),
        aligned(
            key="group-length",
            statement="Dividing by each episode's length only rescales the gradient.",
            trials=(Trial("lengths differ", partial(directions, group=Group(SIZE, length="episode"))),),
            example=lambda: misled(rambler(), GRPO(SIZE), BLUFF),
        ),
        unbiased(
            key="group-ratios",
            statement="Importance ratios remove the bias of a group that an older policy played.",
            trials=(
                Trial("each token has its own", partial(mean_and_truth, group=RLOO(SIZE), ratios="token")),
            ),
            proviso=Trial(
                "the ratio is the whole sequence's, unclipped",
                partial(mean_and_truth, group=RLOO(SIZE), ratios="sequence"),
            ),
            example=stale_second_step,
        ),
    ),
    charts=(paths_chart, weights_chart),
)
