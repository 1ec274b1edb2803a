"""Models made to break a claim: each has something that the random models never have."""

from dataclasses import replace
from functools import cache

import numpy as np

from mdp_lab.model.mdp import MDP
from mdp_lab.studies.claim_cases import Case, random_case, small_case
from mdp_lab.zoo.classic import forest
from mdp_lab.zoo.counterexamples import bait, coin_loop, equal_branches, gates, pay_later, two_arms
from mdp_lab.zoo.generated import cycle

OLDER = [0.7, 0.3]


@cache
def hard_cases() -> tuple[Case, ...]:
    sure = [0.01, 0.99]
    cases = {
        "a cycle that never ends, with a critic that is 1 too high everywhere": small_case(
            forest(), error=1, behaviour=OLDER
        ),
        "a ring, with errors that alternate in sign": small_case(
            cycle(4, gamma=0.9), sure, error=[1, -1, 1, -1], behaviour=OLDER
        ),
        "a loop with no discount": small_case(coin_loop(), error=1),
        "a loop that costs nothing": small_case(bait(), error=[-1, 1], behaviour=OLDER),
        "errors that cancel": small_case(equal_branches(), error=[0, 1, -1]),
        "a long corridor with a rare reward": small_case(
            gates(), [0.8, 0.2], error=np.linspace(0, 1, 12), behaviour=OLDER
        ),
        "a bandit under a fair policy": small_case(two_arms(), error=5, behaviour=OLDER),
        "a policy that is nearly sure, and wrong": small_case(
            pay_later(), sure, error=[0, 1], behaviour=OLDER
        ),
        "a random model that never ends, with 100 added to each reward and a very wrong critic": _offset(),
    }
    return tuple(replace(case, about=about) for about, case in cases.items())


def _offset() -> Case:
    case = random_case(np.random.default_rng(0), states=4, actions=2, outcomes=2, gamma=0.9)
    m = case.mdp
    mdp = MDP.from_outcomes(
        m.state, m.action, m.next_state, m.probability, m.reward + 100, False, m.gamma, name="large rewards"
    )
    return replace(case, mdp=mdp, error=30 * case.error)
