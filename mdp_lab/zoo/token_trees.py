"""Models for groups of episodes: a language model's task in small, and two on which GRPO goes wrong."""

import numpy as np

from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import share, whole_number
from mdp_lab.zoo.shorthand import from_axes, from_rows


def token_tree(
    prompts: int = 4,
    vocabulary: int = 2,
    length: int = 4,
    levels: int = 2,
    easiest: float = 0.9,
    hardest: float = 0.1,
    seed: int = 0,
    gamma: float = 1.0,
) -> MDP:
    """Prompts from easy to hard, answered token by token; a verifier marks the answer at the end token.

    A state is a prompt and the tokens so far. The last action is the end token, and an answer that reaches
    `length` tokens without it earns 0. The verifier accepts a random share of a prompt's answers, which falls
    geometrically from `easiest` to `hardest`, and at least one. It has `levels` marks, from 0 to 1.
    """
    prompts, vocabulary = whole_number(prompts, "prompts"), whole_number(vocabulary, "vocabulary")
    length, levels = whole_number(length, "length", most=10_000), whole_number(levels, "levels", least=2)
    prefixes = length if vocabulary == 1 else (vocabulary ** min(length, 64) - 1) // (vocabulary - 1)
    check_size(prompts * prefixes, vocabulary + 1)
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    shares = np.geomspace(share(easiest, "easiest"), share(hardest, "hardest"), prompts)
    ranks = rng.permuted(np.tile(np.arange(prefixes), (prompts, 1)), axis=1)
    marks = (ranks < shares[:, None] * prefixes) * (1 - ranks % (levels - 1) / (levels - 1))
    prompt, prefix, token = np.ogrid[:prompts, :prefixes, : vocabulary + 1]
    longer, first = prefix * vocabulary + token + 1, prompt * prefixes
    ends = (token == vocabulary) | (longer >= prefixes)
    reward = marks[..., None] * (token == vocabulary)
    return from_axes(
        (first + prefix, token, first + np.where(ends, prefix, longer), 1.0, reward, ends),
        gamma=gamma,
        initial=np.tile(np.arange(prefixes) == 0, prompts) / prompts,
        action_names=[*(f"token {k}" for k in range(vocabulary)), "end"],
        name="token-tree",
    )


def long_shot() -> MDP:
    """One choice: 0.5 for certain, or 10 one time in ten. Standardised returns favour the worse, safe one."""
    rows = [
        ("choose", "safe", "choose", 1.0, 0.5, True),
        ("choose", "gamble", "choose", 0.1, 10.0, True),
        ("choose", "gamble", "choose", 0.9, 0.0, True),
    ]
    return from_rows(rows, gamma=1, name="long-shot")


def rambler() -> MDP:
    """An answer is right 60% of the time. A bluff is right 50%, and when wrong takes two more steps to end.

    Dividing by an episode's length softens the bluff's failures, so that it looks the better.
    """
    rows = [
        ("asked", "answer", "asked", 0.6, 1.0, True),
        ("asked", "answer", "asked", 0.4, 0.0, True),
        ("asked", "bluff", "asked", 0.5, 1.0, True),
        ("asked", "bluff", "rambling", 0.5, 0.0, False),
        *(("rambling", action, "trailing off", 1.0, 0.0, False) for action in ("answer", "bluff")),
        *(("trailing off", action, "trailing off", 1.0, 0.0, True) for action in ("answer", "bluff")),
    ]
    return from_rows(rows, gamma=1, initial="asked", name="rambler")


MODELS = (token_tree, long_shot, rambler)
