"""The smallest models that we know to break a rule of thumb. `mdp-lab study` works through each."""

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import finite, whole_number
from mdp_lab.zoo.shorthand import from_axes, from_rows


def two_arms(gamma: float = 1.0) -> MDP:
    """A bandit that pays 1 or 0. If the policy favours the good arm, a V baseline adds variance."""
    rows = [("start", "good", "start", 1.0, 1, True), ("start", "bad", "start", 1.0, 0, True)]
    return from_rows(rows, gamma=gamma, name="two-arms")


def matching_steps(gamma: float = 1.0) -> MDP:
    """Two calls cost 1 if they match and 2 if not. With one shared logit, the true Q adds variance."""
    calls = "tails", "heads"
    rows = [("start", call, f"after {call}", 1.0, 0, False) for call in calls]
    rows += [(f"after {a}", b, "start", 1.0, -1 if a == b else -2, True) for a in calls for b in calls]
    return from_rows(rows, gamma=gamma, initial="start", name="matching-steps")


def equal_branches(gamma: float = 1.0) -> MDP:
    """A coin picks one of two branches that pay the same, so a critic's error is the only noise."""
    branches = "left", "right"
    rows = [("start", "go", branch, 0.5, 0, False) for branch in branches]
    rows += [(branch, "go", branch, 1.0, 1, True) for branch in branches]
    return from_rows(rows, gamma=gamma, initial="start", name="equal-branches")


def three_steps(gamma: float = 0.9) -> MDP:
    """Three steps in a row. If the critic is wrong only at the last, looking further can add bias."""
    rows = [
        ("first", "go", "second", 1.0, 0, False),
        ("second", "go", "third", 1.0, 0, False),
        ("third", "go", "third", 1.0, 1, True),
    ]
    return from_rows(rows, gamma=gamma, initial="first", name="three-steps")


def treadmill(gamma: float = 0.9) -> MDP:
    """One state that pays 1 for ever. Its return is certain, until a death state stands for the discount."""
    return from_rows([("here", "run", "here", 1.0, 1, False)], gamma=gamma, name="treadmill")


def pay_later(gamma: float = 0.5) -> MDP:
    """Taking pays 1 now and -1.5 a step later. With one shared logit, dropping gamma^t turns the gradient."""
    rows = [
        ("now", "pass", "later", 1.0, 0, False),
        ("now", "take", "later", 1.0, 1, False),
        ("later", "pass", "later", 1.0, 0, True),
        ("later", "take", "later", 1.0, -1.5, True),
    ]
    return from_rows(rows, gamma=gamma, initial="now", name="pay-later")


def side_room(gamma: float = 1.0) -> MDP:
    """Going on is bad in the hall and good in the room. With one shared logit, replay turns the gradient."""
    rows = [
        ("hall", "stop", "hall", 1.0, 1, True),
        ("hall", "go on", "room", 1.0, 0, False),
        ("room", "stop", "room", 1.0, 0, True),
        ("room", "go on", "room", 1.0, 2, True),
    ]
    return from_rows(rows, gamma=gamma, initial="hall", name="side-room")


def coin_loop(gamma: float = 1.0) -> MDP:
    """One state pays 1, and a coin ends the episode. On two episodes Monte Carlo fits it better than TD."""
    rows = [("here", "toss", "here", 0.5, 1, ends) for ends in (False, True)]
    return from_rows(rows, gamma=gamma, name="coin-loop")


def gates(states: int = 12, gamma: float = 1.0) -> MDP:
    """Passing every gate pays 1. A slightly older policy's errors multiply along the way."""
    n = whole_number(states, "states")
    check_size(n, 2)
    gate, passes = np.ogrid[:n, :2]
    last = gate == n - 1
    columns = gate, passes, np.minimum(gate + passes, n - 1), 1.0, passes * last, last | (passes == 0)
    return from_axes(columns, gamma=gamma, initial=0, action_names=["quit", "pass"], name="gates")


def bait(gamma: float = 1.0) -> MDP:
    """Waiting is free, and biting pays 1 and then -2. With no discount, Q-learning never unlearns the 1."""
    rows = [("free", "wait", "free", 1.0, 0, False), ("free", "bite", "hooked", 1.0, 1, False)]
    rows += [("hooked", action, "hooked", 1.0, -2, True) for action in ("wait", "bite")]
    return from_rows(rows, gamma=gamma, initial="free", name="bait")


def sine_bandit(k: float = 3.0, gamma: float = 1.0) -> MDP:
    """Action a pays sin(k a), on a fine grid of a. At large k the reparameterised gradient is the noisier."""
    points = sine_actions()
    columns = 0, np.arange(len(points)), 0, 1.0, np.sin(finite(k, "k") * points), True
    return from_axes(columns, gamma=gamma, action_names=[f"a={a:.1f}" for a in points], name="sine-bandit")


def sine_actions() -> Floats:
    """The number that each action of `sine_bandit` stands for, [A].

    Sums over this grid give a standard normal's integrals to rounding, for k up to about 20.
    """
    return np.arange(-90, 91) / 10


MODELS = (
    two_arms,
    matching_steps,
    equal_branches,
    three_steps,
    treadmill,
    pay_later,
    side_room,
    coin_loop,
    gates,
    bait,
    sine_bandit,
)
