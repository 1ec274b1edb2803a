"""Random generators that take their draws from a script. A method that is not written here is refused."""

import math
import operator
import random
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np

from mdp_lab.envs.simulation import lazy_draws
from mdp_lab.envs.simulation.branching import Script, Unfollowable

_ARRAYS = frozenset({np.ndarray, list, tuple, range})


class StandIn:
    script: Script

    def seed(self, seed: Any = None, *_: Any) -> None:
        if seed is not None:
            raise Unfollowable("it seeds a generator as it runs")

    def shuffle(self, x: Any, axis: int = 0) -> None:
        items = np.swapaxes(x, 0, axis) if isinstance(x, np.ndarray) else x
        order = self._distinct(len(items), len(items))
        for place, item in enumerate(items[order] if isinstance(x, np.ndarray) else [x[k] for k in order]):
            items[place] = item

    def _distinct(self, population: int, count: int) -> list[int]:
        if count > population:
            raise ValueError("cannot take a larger sample than the population")
        left = list(range(population))
        return [left.pop(self.script.choose(len(left))) for _ in range(count)]

    def _refuse(self, name: str, *_: Any, **__: Any) -> NoReturn:
        raise Unfollowable(f"it calls the generator's {name}(), whose outcomes cannot be listed")

    def __deepcopy__(self, _: object) -> Any:
        raise Unfollowable("it copies a generator, whose draws would then repeat")


class _NumPy(StandIn):
    """What `Generator` and `RandomState` share."""

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return _each(lambda: lazy_draws.uniform(self.script), size, object)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda a, b: lazy_draws.uniform(self.script) * (b - a) + a, size, object, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda a, b: lazy_draws.normal(self.script) * b + a, size, object, loc, scale)

    def standard_normal(self, size: Any = None) -> Any:
        return self.normal(size=size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _each(lambda mean: lazy_draws.exponential(self.script) * mean, size, object, scale)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _each(self._binomial, size, int, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        from scipy.special import gammaln, xlogy

        def one(mean: float) -> int:
            counts = np.arange(int(mean + 10 * math.sqrt(mean)) + 20)
            return self._likely(np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1)))

        return _each(one, size, int, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _each(lambda p: 1 + self._likely(p * (1 - p) ** np.arange(min(40 / p, 1e6))), size, int, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        from scipy.special import gammaln, xlog1py

        def one(n: float, p: float) -> int:
            k = np.arange(min((n + 10 * math.sqrt(n) + 40) / p, 1e6))
            ways = gammaln(k + n) - gammaln(k + 1) - gammaln(n)
            return self._likely(np.exp(ways + n * math.log(p) + xlog1py(k, -p)))

        return _each(one, size, int, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        def one(good: int, bad: int, count: int) -> int:
            ways = [math.comb(good, k) * math.comb(bad, count - k) for k in range(count + 1)]
            return self.script.weighted([way / math.comb(good + bad, count) for way in ways])

        return _each(one, size, int, ngood, nbad, nsample)

    def multinomial(self, n: int, pvals: Any, size: Any = None) -> Any:
        if size is not None:
            rows = [self.multinomial(n, pvals) for _ in range(np.prod(size))]
            return np.reshape(rows, (*np.atleast_1d(size), -1))
        counts: list[int] = []
        for k, p in enumerate(pvals[:-1]):
            counts.append(self._binomial(n - sum(counts), min(p / math.fsum(pvals[k:]), 1) if p else 0))
        return np.array([*counts, n - sum(counts)])

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        pool = np.asarray(a)
        count = pool.shape[axis] if pool.ndim else operator.index(a)
        weights = None if p is None else np.asarray(p, float).tolist()
        if count < 1 or (weights and (len(weights) != count or abs(sum(weights) - 1) > 1e-3)):
            raise ValueError("choice needs something to choose from, and probabilities that sum to 1")
        if not shuffle:
            self._refuse("choice(shuffle=False)")
        if replace and pool.ndim == 1 and not pool.dtype.hasobject:
            values, places = np.unique(pool, return_inverse=True)
            if values.size < count:  # Equal items, such as a deck's tens, need only one branch.
                pool, count, weights = values, values.size, np.bincount(places, weights).tolist()

        def one() -> int:
            nonlocal weights
            index = self.script.choose(count) if weights is None else self.script.weighted(weights)
            if not replace:
                weights = weights or [1.0] * count
                weights[index] = 0
            return index

        indices = _each(one, size, int)
        return pool.take(indices, axis) if pool.ndim else indices

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(items, axis)
        return items

    def _between(self, low: Any, high: Any, size: Any, dtype: Any, extra: int = 0) -> Any:
        def one(low: Any, high: Any) -> int:
            if (count := int(high) + extra - int(low)) < 1:
                raise ValueError("low >= high")
            return int(low) + self.script.choose(count)

        return _each(one, size, dtype, *((0, low) if high is None else (low, high)))

    def _binomial(self, n: int, p: Any) -> int:
        if not 0 <= (p := float(p)) <= 1:
            raise ValueError("p must be from 0 to 1")
        if (n := int(n)) > 1000:
            self._refuse(f"binomial({n}, p)")
        return self.script.weighted([math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])

    def _likely(self, probabilities: Any) -> int:
        """Of a count with no bound, the values that can show in a sum of floats."""
        return self.script.weighted(np.where(probabilities > 1e-17, probabilities, 0).tolist())


class ScriptedGenerator(_NumPy, np.random.Generator):  # type: ignore[misc]
    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        if type(low) is type(high) is int and size is None and dtype is np.int64 and low < high:
            return np.int64(low + self.script.choose(high + endpoint - low))  # Most calls, in half the time.
        drawn = self._between(low, high, size, dtype, endpoint)
        return (
            (dtype if dtype in (int, bool) else np.dtype(dtype).type)(drawn) if type(drawn) is int else drawn
        )


class ScriptedRandomState(_NumPy, np.random.RandomState):  # type: ignore[misc]
    random_sample = _NumPy.random

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._between(low, high, size, dtype)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.normal(size=shape or None)


class ScriptedRandom(StandIn, random.Random):
    """Python builds `randint`, `choice`, `sample` and `uniform` on `_randbelow` and `random`."""

    def _randbelow(self, n: int) -> int:
        return self.script.choose(int(n))

    def getrandbits(self, k: int, /) -> int:
        return self.script.choose(1 << k)

    def random(self) -> Any:
        return lazy_draws.uniform(self.script)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return lazy_draws.normal(self.script) * sigma + mu

    normalvariate = gauss

    def expovariate(self, lambd: float = 1.0) -> Any:
        return lazy_draws.exponential(self.script) / lambd

    def choices(self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> Any:
        if cum_weights is not None:
            weights = np.diff(cum_weights, prepend=0)
        shares = [1.0] * len(population) if weights is None else list(map(float, weights))
        return [population[self.script.weighted(shares)] for _ in range(k)]


for _cls in ScriptedGenerator, ScriptedRandomState:
    for _name, _member in vars(_cls.__bases__[1]).items():
        if callable(_member) and not _name.startswith("_") and getattr(_cls, _name) is _member:
            setattr(_cls, _name, partialmethod(StandIn._refuse, _name))


def stand_ins(script: Script) -> dict[type, Any]:
    """One for each class of generator."""
    made: list[Any] = [ScriptedGenerator(np.random.PCG64(0)), ScriptedRandomState(np.random.MT19937(0))]
    made.append(ScriptedRandom())
    for one in made:
        one.script = script
    return {cls: one for one in made for cls in (type(one), type(one).__bases__[1])}


def _each(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """One draw, or an array of them, by NumPy's rules for `size` and for arrays of parameters."""
    if size is None and _ARRAYS.isdisjoint(map(type, parameters)):
        return draw(*parameters)
    drawn = np.empty(np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size, dtype)
    spread = [np.broadcast_to(one, drawn.shape) for one in parameters]
    for index in np.ndindex(drawn.shape):
        drawn[index] = draw(*(one[index] for one in spread))
    return drawn[()] if size is None else drawn
