"""The inputs that a function is tried on. They are seeded, so an audit always asks the same questions."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.auditing.cases import NUMBERS, Case, random_case

GAMMAS = (0.0, 0.1, 0.5, 0.9, 0.99, 0.9999, 1.0)
LAMS = (0.0, 0.05, 0.5, 0.95, 0.999, 1.0)
# Few distinct shapes, since a JAX function is compiled for each.
SHAPES = ((1, 1), (1, 3), (2, 2), (3, 3), (5, 1), (5, 8), (10, 1), (10, 3), (17, 2), (32, 1), (64, 4))
# The types of the values and of the rewards.
DTYPES: tuple[tuple[str | None, str | None], ...] = (
    ("float32", "float32"),
    ("float64", "float64"),
    ("float32", "float64"),
    ("float64", "float32"),
    ("float64", "int64"),
    ("float32", "int32"),
    ("float16", "float16"),
)
# Steps, gamma and lam. Each is at most 2.5 times the last, so the cost of the next call can be foreseen.
LONG = (
    (128, 1.0, 1.0),
    (257, 0.99, 0.95),
    (300, 0.9, 0.0),
    (520, 0.5, 0.5),
    (1030, 1.0, 1.0),
    (2048, 0.99, 0.95),
    (4100, 0.9, 0.9),
    (10_010, 0.99, 0.8),
)
BETWEEN = ((4, 4), (6, 1), (7, 5), (8, 16), (9, 1), (16, 1), (33, 1), (100, 2))
LARGE = ((256, 512),)
WIDE = ((3, 33), (17, 130), (130, 70), (3, 4100))


def core_probes() -> Iterator[Case]:
    """Rollouts of one shape and setting, rich in episode ends, by which known faults are told apart."""
    rng = np.random.default_rng(1)
    for first, last in product(range(4), (0, 0, 1, 2, 3)):
        endings = _endings(rng, (10, 1), 0.35)
        endings[0], endings[-1] = first, last
        yield random_case(rng, endings, gamma=0.9, lam=0.8, n=3, rho_max=1.5, flat=True)


def unmasked_probes() -> Iterator[Case]:
    """Core probes with no masked token, which show any whitening whatever it is taken over."""
    for case in islice(core_probes(), 3):
        yield case.but(masked=np.zeros_like(case.terminated))


def small_probes() -> Iterator[Case]:
    """Every short pattern of flags, the edges of each setting, each dtype, and mixtures of all these."""
    rng = np.random.default_rng(2)
    for steps in (1, 2, 3):
        for endings in _all_endings(steps).T:
            case = random_case(rng, endings[:, None], n=2, flat=True)
            yield case.but(**{name: np.ceil(4 * getattr(case, name)) for name in NUMBERS})
    for ending, shape, every in product((1, 2, 3), [(10, 1), (10, 3)], (1, 5)):  # All columns end together.
        is_end = np.indices(shape)[0] % every == every - 1
        yield random_case(rng, ending * is_end, gamma=0.9, lam=0.8, n=3, flat=True)
    for gamma, lam in product(GAMMAS, LAMS):
        for shape in (10, 1), (10, 3):
            yield _mixed(rng, shape, 0.3).but(gamma=gamma, lam=lam)
    for (dtype, reward_dtype), shape in product(DTYPES, [(3, 3), (5, 1), (10, 1), (10, 3)]):
        case = _mixed(rng, shape, 0.2).but(gamma=0.9, lam=0.8, dtype=dtype, reward_dtype=reward_dtype)
        yield case.but(rewards=3 * case.rewards)
    for shape in (10, 1), (10, 3):
        yield from _unusual_numbers(rng, _mixed(rng, shape, 0.2).but(gamma=0.9, lam=0.8))
    for shape in BETWEEN:
        yield _mixed(rng, shape, 0.2).but(gamma=0.9, lam=0.8)
    for shape, rate in product(SHAPES, (0, 0.05, 0.2, 0.2, 0.5, 0.5, 1)):
        case = _mixed(rng, shape, rate)
        only = rng.integers(6)
        if only < 2:
            case = case.but(terminated=case.ended & (only == 0), truncated=case.ended & (only == 1))
        dtype, reward_dtype = DTYPES[rng.integers(len(DTYPES) - 1)] if rng.random() < 0.3 else (None, None)
        yield case.scaled(10.0 ** rng.integers(3)).but(dtype=dtype, reward_dtype=reward_dtype)


def wide_probes() -> Iterator[Case]:
    rng = np.random.default_rng(3)
    yield random_case(rng, _all_endings(5), gamma=0.9, lam=0.8, n=3)
    for shape in WIDE:
        yield _mixed(rng, shape, 0.2).but(gamma=0.99, lam=0.95)


def large_probes() -> Iterator[Case]:
    """For code that takes another path when there is much to do."""
    for shape in LARGE:
        yield _mixed(np.random.default_rng(6), shape, 0.3).but(gamma=0.99, lam=0.95)


def long_probes() -> Iterator[Case]:
    """In order of length: one endless episode, a few long ones, and many short ones."""
    rng = np.random.default_rng(4)
    for steps, gamma, lam in LONG:
        endings = np.hstack([_endings(rng, (steps, 1), rate) for rate in (0, 4 / steps, 0.3)])
        case = random_case(rng, endings, gamma=gamma, lam=lam, n=int(rng.choice([5, 20, 100])), flat=True)
        yield case.take([1], axis=1)
        if steps < 5000:
            yield case.but(dtype="float32" if steps in (257, 520) else None)


def nan_probes() -> Iterator[Case]:
    """NaN wherever a next value must not be used."""
    for endings in [[1]], [[3]], [[0], [1], [0]]:
        case = random_case(np.random.default_rng(5), endings, n=2, flat=True).scaled(0)
        yield case.but(rewards=case.rewards + 1, next_values=np.where(case.terminated, np.nan, 0))


def two_episodes() -> Case:
    """One step that terminates, and one that pays."""
    case = random_case(np.random.default_rng(0), [[1], [0]], n=2, flat=True).scaled(0)
    second = np.array([[0.0], [1.0]])
    return case.but(rewards=second, values=second, next_values=1 - second, ratios=np.ones((2, 1)))


def _all_endings(steps: int) -> Ints:
    return np.array(list(product(range(4), repeat=steps))).T


def _endings(rng: np.random.Generator, shape: tuple[int, int], rate: float) -> Ints:
    return np.where(rng.random(shape) < rate, rng.choice([1, 1, 2, 2, 3], shape), 0)


def _mixed(rng: np.random.Generator, shape: tuple[int, int], rate: float) -> Case:
    def pick(options: tuple[Any, ...]) -> Any:
        return options[rng.integers(len(options))]

    gamma, lam = (pick((*edges, *rng.uniform(0.2, 1, 6).round(3).tolist())) for edges in (GAMMAS, LAMS))
    clips = {"rho_max": pick((1.0, 1.0, 2.0)), "c_max": pick((1.0, 1.0, 0.7, 1.2))}
    endings, n = _endings(rng, shape, rate), pick((1, 2, 3, 5, 20))
    return random_case(rng, endings, gamma=gamma, lam=lam, n=n, flat=rng.random() < 0.7, **clips).but(
        temperature=(0.0, 0.2, 1.0, 3.0)[n % 4]
    )


def _unusual_numbers(rng: np.random.Generator, case: Case) -> Iterator[Case]:
    """Linear code treats all numbers alike. These find clips, thresholds, and tests of sign or equality."""
    for factor in (0, 1e-6, 1e-3, 30, 1e4, 1e9, -1e9):
        yield case.scaled(factor)
    for sign in (1, -1):
        yield case.but(**{name: sign * np.abs(getattr(case, name)) for name in NUMBERS})
    for factor in (0, 1e-3, 1e3):
        yield case.but(rewards=factor * case.rewards)
        yield case.but(values=factor * case.values, next_values=factor * case.next_values)
    yield case.but(**{name: np.ones_like(case.rewards) for name in NUMBERS})
    for _ in range(4):
        yield case.but(**{name: rng.integers(-1, 2, case.rewards.shape).astype(float) for name in NUMBERS})
    yield case.but(ratios=case.ratios**4)
    yield case.but(ratios=np.ones_like(case.ratios))
