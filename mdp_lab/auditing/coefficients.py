"""Recover the recursion A_t = c_t + w_t A_(t+1) from code that is linear once its flags are fixed."""

from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.cases import Case, random_case

Estimate: TypeAlias = Callable[[Case], Floats]  # The advantages of a case, [T, N].

FIRST, MIDDLE, LAST = range(3)
REWARD, VALUE, NEXT_VALUE, RESET_VALUE, CARRY = range(5)


def recover(estimate: Estimate, steps: int, **settings: Any) -> Floats | None:
    """The weights [place in the rollout, term, previous ending, own ending, next ending].

    Endings are coded as in `random_case`. None if those weights do not give `estimate` on random rollouts of
    `steps`: the code is then not linear, or looks further than the steps on either side.
    """
    table = np.stack([_weights_at(estimate, step, settings) for step in (0, 2, 4)])
    rng = np.random.default_rng(0)
    endings = rng.integers(4, size=(steps, 16)) * (rng.random((steps, 16)) < np.linspace(0, 1, 16))
    case = random_case(rng, endings, **settings)
    case = case.but(ratios=np.ones_like(case.ratios))
    return table if np.allclose(_run(table, case), estimate(case), rtol=1e-4, atol=1e-4) else None


def _weights_at(estimate: Estimate, step: int, settings: dict[str, Any]) -> Floats:
    """Pass each input alone, under each ending of the step and of its neighbours."""
    endings = np.zeros((7, 64), int)
    endings[step : step + 3] = np.array(list(product(range(4), repeat=3))).T
    zero = random_case(np.random.default_rng(0), endings[1:-1], **settings).scaled(0)
    zero = zero.but(ratios=np.ones_like(zero.ratios))
    is_last = step == zero.steps - 1

    def response(name: str, at: int, where: Any = True) -> Floats:
        """[2, 64]: this step's estimate and the next one's."""
        unit = np.zeros((zero.steps + 1, 64))
        unit[at] = where
        case = zero.but(**{name: unit[:-1]})
        if name == "next_values":  # Within an episode, it is the next step's value too.
            case = case.but(values=np.roll(unit, 1, axis=0)[:-1] * ~np.roll(zero.ended, 1, axis=0))
        return np.vstack([estimate(case.linked()), np.zeros(64)])[step : step + 2]

    own, later = response("rewards", step + 1)
    carry = np.zeros(64) if is_last else own / np.where(later == 0, 1, later)
    responses = [
        response("rewards", step),
        response("values", step),
        response("next_values", step),
        response("values", step + 1, zero.ended[step]),
    ]
    return np.reshape([*(own - carry * later for own, later in responses), carry], (5, 4, 4, 4))


def _run(table: Floats, case: Case) -> Floats:
    endings = np.pad(case.terminated + 2 * case.truncated, ((1, 1), (0, 0)))
    estimates = np.zeros((case.steps + 1, case.columns))
    following = case.following_values
    for t in reversed(range(case.steps)):
        place = LAST if t == case.steps - 1 else FIRST if t == 0 else MIDDLE
        terms = case.rewards[t], case.values[t], case.next_values[t], following[t], estimates[t + 1]
        estimates[t] = (table[place][:, endings[t], endings[t + 1], endings[t + 2]] * terms).sum(axis=0)
    return estimates[:-1]
