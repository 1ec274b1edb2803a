"""Models from the literature. Examples are numbered as in Sutton and Barto, Reinforcement Learning (2018)."""

from string import ascii_uppercase

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP
from mdp_lab.model.transforms import with_death_state
from mdp_lab.validation import finite, fraction, shown, whole_number
from mdp_lab.zoo.shorthand import from_axes, from_rows


def random_walk(states: int = 5, left: float = 0.0, right: float = 1.0, gamma: float = 1.0) -> MDP:
    """A fair walk from the middle, paid `left` or `right` on stepping off (Sutton and Barto, example 6.2).

    The last state, "end", is where both exits lead. Example 7.1 is `states=19, left=-1`.
    """
    n = whole_number(states, "states")
    check_size(n + 1, 1)
    state = np.arange(n)[:, None]
    target = state + np.array([-1, 1])
    reward = np.select([target < 0, target == n], [finite(left, "left"), finite(right, "right")])
    ends = (target < 0) | (target == n)
    return from_axes(
        (state, 0, np.where(ends, n, target), 0.5, reward, ends),
        gamma=gamma,
        initial=n // 2,
        state_names=[*ascii_uppercase[:n], "end"] if n <= len(ascii_uppercase) else None,
        action_names=["step"],
        name="random-walk",
    )


def gambler(p: float = 0.4, goal: int = 100, gamma: float = 1.0, masked: bool = False) -> MDP:
    """Stake on coin flips until ruin or the goal (Sutton and Barto, example 4.3).

    The state is the capital. A stake above the capital, or above what the goal needs, is cut down to it.
    With `masked` it is illegal, as in the book. The optimal values are the same.
    """
    _require_flag(masked, "masked")
    p, goal = fraction(p, "p"), whole_number(goal, "goal", least=2)
    check_size(goal + 1, goal // 2)
    capital, action, won = np.ogrid[1:goal, : goal // 2, :2]
    stake = np.minimum(action + 1, np.minimum(capital, goal - capital))
    after = capital + np.where(won, stake, -stake)
    return from_axes(
        (capital, action, after, np.where(won, p, 1 - p), after == goal, after % goal == 0),
        gamma=gamma,
        initial=np.pad(np.full(goal - 1, 1 / (goal - 1)), 1),
        legal=np.pad((stake > action)[:, :, 0], ((1, 1), (0, 0))) if masked else None,
        action_names=[f"stake {amount + 1}" for amount in range(goal // 2)],
        name="gambler",
    )


def forest(
    states: int = 3, wait_reward: float = 4.0, cut_reward: float = 2.0, fire: float = 0.1, gamma: float = 0.9
) -> MDP:
    """Let a forest age at the risk of fire, or cut it (pymdptoolbox's example).

    The state is the age. The two rewards are paid at the greatest age; cutting at a middle age pays 1.
    """
    n, fire = whole_number(states, "states", least=2), fraction(fire, "fire")
    check_size(n, 2)
    age, cuts, burns = np.ogrid[:n, :2, :2]
    oldest = np.where(cuts, finite(cut_reward, "cut_reward"), finite(wait_reward, "wait_reward"))
    reward = np.where(age == n - 1, oldest, cuts * (age > 0))
    after = np.where(cuts | burns, 0, np.minimum(age + 1, n - 1))
    probability = np.where(cuts, burns, np.where(burns, fire, 1 - fire))
    columns = age, cuts, after, probability, reward, False
    return from_axes(columns, gamma=gamma, initial=0, action_names=["wait", "cut"], name="forest")


def baird(gamma: float = 0.99) -> MDP:
    """Baird's counterexample, where off-policy TD with `baird_features` diverges (Sutton and Barto, 11.2).

    Nothing is paid. The behaviour takes "dashed" 6 times in 7, and the target policy always takes "solid".
    """
    upper = [f"upper {number}" for number in range(1, 7)]
    moves = [("dashed", state, 1 / 6) for state in upper] + [("solid", "lower", 1.0)]
    rows = [(state, *move, 0, False) for state in [*upper, "lower"] for move in moves]
    return from_rows(rows, gamma=gamma, name="baird")


def baird_features() -> Floats:
    """The linear features of Baird's counterexample, [7, 8]."""
    return np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])


def death_state(explicit: bool = False, gamma: float = 0.9) -> MDP:
    """Four states that never end; `explicit` turns the discount into a fifth, the death state.

    The idea is from lecture 6 of Berkeley's CS 285, and the numbers are ours.
    """
    _require_flag(explicit, "explicit")
    rows = []
    for index in range(4):
        here, following = f"s{index + 1}", f"s{(index + 1) % 4 + 1}"
        rows += [
            (here, "rest", here, 1.0, index / 10, False),
            (here, "move", following, 0.8, 2 * (index == 3), False),
            (here, "move", here, 0.2, 0, False),
        ]
    mdp = from_rows(rows, gamma=gamma, initial="s1", name="death-state")
    return with_death_state(mdp) if explicit else mdp


def blue_magenta(gamma: float = 1.0) -> MDP:
    """Two paths cross at blue, then win or lose: TD shares what Monte Carlo cannot (CS 285, lecture 6).

    After a win from white and a loss from magenta, Monte Carlo values magenta at -1, and TD at the true 0.
    """
    rows = [
        ("white", "go", "blue", 1.0, 0, False),
        ("magenta", "go", "blue", 1.0, 0, False),
        ("blue", "go", "win", 0.5, 1, True),
        ("blue", "go", "lose", 0.5, -1, True),
    ]
    return from_rows(rows, gamma=gamma, initial={"white": 0.5, "magenta": 0.5}, name="blue-magenta")


def short_corridor(gamma: float = 1.0) -> MDP:
    """Three cells that look alike, with the moves swapped in the second (Sutton and Barto, example 13.1).

    Each step costs 1. An agent that saw its cell would pay 3. The best blind one goes right with
    probability 2 - sqrt(2), and is worth -6 - 4 sqrt(2) = -11.657.
    """
    rows = [
        ("first", "left", "first", 1.0, -1, False),
        ("first", "right", "second", 1.0, -1, False),
        ("second", "left", "third", 1.0, -1, False),
        ("second", "right", "first", 1.0, -1, False),
        ("third", "left", "second", 1.0, -1, False),
        ("third", "right", "goal", 1.0, -1, True),
    ]
    return from_rows(rows, gamma=gamma, initial="first", observations=[0, 0, 0, 1], name="short-corridor")


def _require_flag(value: object, name: str) -> None:
    if value not in (False, True):
        raise ValueError(f"{name} must be true or false, not {shown(value)}")


MODELS = (random_walk, gambler, short_corridor, forest, baird, death_state, blue_magenta)
