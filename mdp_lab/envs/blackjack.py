"""The table of Gymnasium's Blackjack, from its rules.

The simulator deals the dealer's hidden card at the start. The deck never runs out, so dealing it only when
the player sticks gives the same game, and states that hold nothing that the player cannot know.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.toy_text import BlackjackEnv

from mdp_lab.envs.gym_internals import author
from mdp_lab.model.mdp import MDP

Hand: TypeAlias = tuple[int, bool]  # Its total, and whether an ace counts as 11 in it.

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
EMPTY, NATURAL, BUST = (0, False), 22, 0  # The last two are results, beside the totals up to 21.


def is_blackjack(core: gym.Env[Any, Any]) -> bool:
    methods = "step", "reset", "_get_obs"
    return isinstance(core, BlackjackEnv) and all(author(core, name) is BlackjackEnv for name in methods)


def blackjack_table(core: Any, **labels: Any) -> MDP:
    """States are named by their observations. Where a natural pays better than another 21, it is marked."""
    mark = ("natural",) if core.sab or core.natural else ()
    initial: defaultdict[tuple[Any, ...], float] = defaultdict(float)
    for shown, first, second in product(CARDS, repeat=3):
        total, is_soft = _add(_add(EMPTY, first), second)
        start = total, shown, int(is_soft), *(mark if total == 21 else ())
        initial[start] += CARDS[shown] * CARDS[first] * CARDS[second]
    hands = [(total, 0) for total in range(4, 22)] + [(total, 1) for total in range(12, 22)]
    acting = {(total, shown, is_soft) for total, is_soft in hands for shown in CARDS} | set(initial)
    rows = [row for state in sorted(acting) for row in _rows(state, bool(core.sab))]
    names = sorted({row[2] for row in rows})
    state, action, next_state, probability, reward, terminated = zip(*rows, strict=True)
    return MDP.from_outcomes(
        *(state, action, next_state, probability, reward, terminated),
        initial=dict(initial),
        state_names=names,
        action_names=("stick", "hit"),
        observations=[name[:3] for name in names],
        observation_space=core.observation_space,
        **labels,
    )


def _rows(state: tuple[Any, ...], sab: bool) -> Iterator[tuple[Any, ...]]:
    total, shown, is_soft, *is_natural = state
    rewards: defaultdict[float, float] = defaultdict(float)
    for result, probability in _dealer(_add(EMPTY, shown), is_first=True).items():
        reward: float = (total > min(result, 21)) - (total < min(result, 21))
        if is_natural:
            reward = float(result != NATURAL) if sab else 1.5 * reward
        rewards[reward] += probability
    for reward, probability in rewards.items():
        yield state, "stick", state, probability, reward, True
    for card, probability in CARDS.items():
        after, is_still_soft = _add((total, is_soft), card)
        yield state, "hit", (after, shown, int(is_still_soft)), probability, -float(after > 21), after > 21


def _add(hand: Hand, card: int) -> Hand:
    hard, has_ace = hand[0] - 10 * hand[1] + card, hand[1] or card == 1
    return (hard + 10, True) if has_ace and hard <= 11 else (hard, False)


@cache
def _dealer(hand: Hand, is_first: bool = False) -> dict[int, float]:
    """The probability of each result, for a dealer who draws until 17."""
    if hand[0] >= 17:
        return {hand[0] if hand[0] <= 21 else BUST: 1.0}
    results: defaultdict[int, float] = defaultdict(float)
    for card, probability in CARDS.items():
        after = _add(hand, card)
        for result, share in ({NATURAL: 1.0} if is_first and after[0] == 21 else _dealer(after)).items():
            results[result] += probability * share
    return dict(results)
