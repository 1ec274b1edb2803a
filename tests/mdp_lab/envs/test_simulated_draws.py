"""Each way of drawing gives its exact distribution, or a refusal."""

import bisect
import copy
import itertools
import math
import os
import random
from collections import defaultdict
from functools import partial
from random import random as bare_random
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text.utils import categorical_sample
from scipy import stats

import mdp_lab as ml
from mdp_lab.envs.fidelity import NoTableError
from tests.support.own_simulators import Bet

MODULE_RNG = np.random.default_rng(0)
P = [0.2, 0.5, 0.3]
THREE, DIE, COIN = dict(enumerate(P)), dict.fromkeys(range(6), 1 / 6), {1: 0.3, 0: 0.7}
TOTAL = 0


def payouts(env):
    mdp = ml.from_simulator(env)
    assert mdp.j_over is None
    found = defaultdict(float)
    for share, reward in zip(mdp.initial[mdp.state] * mdp.probability, mdp.reward, strict=True):
        found[reward] += share
    return {reward: share for reward, share in found.items() if share}


def ladder(rng):
    u = rng.random()
    return 0 if u < 0.2 else 1 if u < 0.7 else 2


def roulette(rng):
    u = rng.uniform(0, 10)
    for index, weight in enumerate([2, 5, 3]):
        u -= weight
        if u <= 0:
            return index
    return -1


def shuffled(rng):
    rng.shuffle(cards := [0, 1, 1, 1])
    return cards[0] + cards[3]


def in_triangle(rng):
    tries = 0
    while True:
        tries += 1
        x, y = rng.integers(3), rng.integers(3)
        if x <= y:
            return x


def apart(rng):
    taken = []
    for _ in range(2):
        while (cell := rng.integers(4)) in taken or cell == 3:
            pass
        taken.append(cell)
    return sum(taken)


def three_tries(rng):
    return any(rng.random() < 0.5 for _ in range(3))


def failures(rng):
    count = 0
    while rng.random() < 0.25:
        count += 1
    return count


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: rng.integers(6), DIE),
        (lambda rng: rng.integers(1, 2, size=2, endpoint=True).sum(), {2: 0.25, 3: 0.5, 4: 0.25}),
        (lambda rng: rng.integers([0, 5], [2, 6]).sum(), {5: 0.5, 6: 0.5}),
        (lambda rng: rng.choice(3, p=P), THREE),
        (lambda rng: rng.choice([(0, 1), (2, 3)])[1], {1: 0.5, 3: 0.5}),
        (lambda rng: rng.choice(3, 2, replace=False, p=P)[1], {0: 2 / 7, 1: 19 / 56, 2: 3 / 8}),
        (lambda rng: rng.permutation(3)[1], dict.fromkeys(range(3), 1 / 3)),
        (shuffled, {1: 0.5, 2: 0.5}),
        (lambda rng: rng.binomial(2, 0.3), {0: 0.49, 1: 0.42, 2: 0.09}),
        (lambda rng: rng.multinomial(1, P).argmax(), THREE),
        (lambda rng: min(rng.poisson(2), 1), {0: math.exp(-2), 1: 1 - math.exp(-2)}),
        (lambda rng: min(rng.geometric(0.3), 2), {1: 0.3, 2: 0.7}),
        (lambda rng: min(rng.negative_binomial(2, 0.5), 2), {0: 0.25, 1: 0.25, 2: 0.5}),
        (lambda rng: rng.hypergeometric(2, 2, 2), {0: 1 / 6, 1: 4 / 6, 2: 1 / 6}),
        (lambda rng: categorical_sample(P, rng), THREE),
        (lambda rng: np.searchsorted(np.cumsum(P), rng.random()), THREE),
        (lambda rng: bisect.bisect([0.2, 0.7], rng.random()), THREE),
        (lambda rng: (rng.random() > np.cumsum(P)).sum(), THREE),
        (ladder, THREE),
        (roulette, THREE),
        (lambda rng: np.float64(0.3) > rng.random(), COIN),
        (lambda rng: 1 - rng.random() >= 0.7, COIN),
        (lambda rng: 0.1 < rng.random() < 0.4, COIN),
        (lambda rng: abs(rng.uniform(-1, 1)) < 0.3, COIN),
        (lambda rng: np.where(rng.random() < 0.3, 1, 0), COIN),
        (lambda rng: (rng.random(2) < 0.3).sum(), {0: 0.49, 1: 0.42, 2: 0.09}),
        (lambda rng: int(rng.random() * 6), DIE),
        (lambda rng: np.floor(6 * rng.random()), DIE),
        (lambda rng: (rng.random(1) * 6).astype(int)[0], DIE),
        (lambda rng: round(rng.uniform(0, 2)), {0: 0.25, 1: 0.5, 2: 0.25}),
        (lambda rng: rng.normal(1, 2) > 2, {1: stats.norm.sf(0.5), 0: stats.norm.cdf(0.5)}),
        (lambda rng: rng.exponential(2) > 1, {1: math.exp(-0.5), 0: -math.expm1(-0.5)}),
        (in_triangle, {0: 3 / 6, 1: 2 / 6, 2: 1 / 6}),
        (apart, dict.fromkeys([1, 2, 3], 1 / 3)),
        (three_tries, {1: 7 / 8, 0: 1 / 8}),
        (lambda rng: failures(rng) % 2, {0: 0.8, 1: 0.2}),
        (lambda rng: failures(rng) >= 4, {1: 1 / 256, 0: 255 / 256}),
        (lambda rng: failures(rng) == 9, {1: 0.75 / 4**9, 0: 1 - 0.75 / 4**9}),
        (lambda _: random.randint(0, 5), DIE),
        (lambda _: random.choices(range(3), P)[0], THREE),
        (lambda _: random.sample(range(6), 2)[1], DIE),
        (lambda _: random.sample(range(24), 2)[1] % 6, DIE),
        (lambda _: shuffled(random), {1: 0.5, 2: 0.5}),
        (lambda _: roulette(random), THREE),
        (lambda _: bare_random() < 0.3, COIN),
        (lambda _: np.random.rand() < 0.3, COIN),  # noqa: NPY002
        (lambda _: np.random.randint(6), DIE),  # noqa: NPY002
        (lambda _: np.random.choice(3, p=P), THREE),  # noqa: NPY002
        (lambda _: np.random.default_rng().integers(6), DIE),
        (lambda _: MODULE_RNG.integers(6), DIE),
        (lambda _: spaces.Discrete(6).sample(), DIE),
        (lambda _: spaces.MultiDiscrete([6, 2]).sample()[0], DIE),
        (lambda _: spaces.MultiBinary(2).sample().sum(), {0: 0.25, 1: 0.5, 2: 0.25}),
    ],
)
def test_a_draw_has_its_exact_distribution(draw, expected):
    env = Bet(lambda env: env.draw(env.np_random), build=lambda env: setattr(env, "draw", draw))
    assert payouts(env) == pytest.approx(expected, rel=1e-11)


def held(make):
    return lambda env, seed=3: setattr(env, "held", make(seed))


@pytest.mark.parametrize("when", ["build", "begin"])
@pytest.mark.parametrize(
    ("make", "roll"),
    [
        (random.Random, lambda rng: rng.randrange(6)),
        (np.random.default_rng, lambda rng: rng.integers(6)),
        (np.random.RandomState, lambda rng: rng.randint(6)),
        (lambda seed: SimpleNamespace(dice=[random.Random(seed)]), lambda box: box.dice[0].choice(range(6))),
        (lambda seed: partial(np.random.default_rng(seed).integers, 6), lambda roll: roll()),
    ],
)
def test_a_generator_is_found_wherever_it_is_held(make, roll, when):
    assert payouts(Bet(lambda env: roll(env.held), **{when: held(make)})) == pytest.approx(DIE)


def test_draws_in_reset_are_followed_too():
    env = Bet(lambda env: env.x, begin=lambda env, _: setattr(env, "x", in_triangle(env.np_random)))
    assert payouts(env) == pytest.approx({0: 3 / 6, 1: 2 / 6, 2: 1 / 6})


def counts_in_a_global(_):
    global TOTAL
    TOTAL += 1
    return TOTAL > 10**6


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Bet(lambda env: env.np_random.normal()), "continuous"),
        (Bet(lambda env: env.np_random.random() < env.np_random.random()), "continuous"),
        (Bet(lambda env: math.sqrt(env.np_random.random()) < 0.5), r"continuous.*test_simulated_draws.py"),
        (Bet(lambda env: np.exp(env.np_random.random()) < 2), "continuous"),
        (Bet(lambda env: env.np_random.beta(1, 2) < 0.5), "beta"),
        (Bet(lambda env: env.np_random.permutation(30)[0]), "ways"),
        (Bet(lambda env: os.urandom(1)[0] % 2), "cannot be reached"),
        (Bet(lambda env: os.urandom(1)[0] < 2), "cannot be reached"),
        (Bet(lambda env: copy.deepcopy(env.np_random).integers(2)), "copies a generator"),
        (Bet(lambda env: env.held.integers(6), begin=held(lambda _: np.random.default_rng(1))), "constant"),
        (
            Bet(lambda env: next(env.held), build=held(lambda _: itertools.cycle([0, 1]))),
            "Bet.held|two results",
        ),
        (Bet(counts_in_a_global), "TOTAL"),
        (Bet(lambda env: any(env.np_random.integers(9) == 0 for _ in range(100))), "tries of a loop"),
    ],
)
def test_what_cannot_be_followed_is_refused(env, cause):
    with pytest.raises(NoTableError, match=cause):
        ml.from_simulator(env)


def test_the_global_generators_are_left_as_they_were():
    before = random.getstate(), random.random, np.random.rand, random.Random.seed
    ml.from_simulator(Bet(lambda _: random.random() < 0.5))
    assert (random.getstate(), random.random, np.random.rand, random.Random.seed) == before
