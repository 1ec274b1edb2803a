"""Find two names that were probably meant as one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

MOST_COMPARISONS = 100_000  # Past this, a program wrote the names, and programs make no typing errors.
# Spacing, but for that between two numbers; a closing stop; accents; and characters of no width.
TRIFLES = re.compile(
    r"(?<!\d)[\s_]+|[\s_]+(?!\d)|(?<=[a-z])-(?=[a-z])|(?<=[a-z]{3})[.,;]$|[\u0300-\u036f\u200b\ufeff]"
)


def twins(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs of names that differ only in case, spacing or accents.

    >>> list(twins(["at work", "home", "At_Work ", "1 12", "11 2"]))
    [('At_Work ', 'at work')]
    """
    seen: dict[str, list[str]] = defaultdict(list)
    for name in names:
        earlier = seen[TRIFLES.sub("", unicodedata.normalize("NFKD", name).casefold())]
        if earlier and sorted(name) != sorted(earlier[0]):  # On a game's board, moving a blank is a move.
            yield name, earlier[0]
        earlier.append(name)


def misspelt(rowless: Collection[str], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each state without rows that looks like a slip for another state, and that other state."""
    for one, other in twins(names):
        if one in rowless or other in rowless:
            yield (one, other) if one in rowless else (other, one)
    if len(rowless) * len(names) <= MOST_COMPARISONS:
        for name in reversed(names):
            if name in rowless:
                near = [other for other in names if _is_typo(name, other, other in rowless)]
                if len(near) == 1:  # More than one is a scheme, as in the leaves of a tree.
                    yield name, near[0]


def _is_typo(one: str, other: str, both_final: bool) -> bool:
    """Whether a letter is added, dropped or swapped with the next, inside a word of four letters or more.

    A changed letter often makes another word, as in home and hole, so it counts only between final states.
    """
    short, long = sorted((one, other), key=len)
    if len(long) - len(short) > 1 or one == other:
        return False
    at = next((k for k, letter in enumerate(short) if letter != long[k]), len(short))
    word = next((word for word in re.finditer(r"[A-Z]?[a-z]+", long) if word.start() < at < word.end()), None)
    if word is None or len(word[0]) < 4:
        return False
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    is_swapped = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return is_swapped or (both_final and short[at].islower() and short[at + 1 :] == long[at + 1 :])
