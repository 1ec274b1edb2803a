"""Save a state on the way, and play on from it several times: the value of the whole state, hidden or not."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from deep.checking.readout import NoReference
from deep.checking.rollouts import Rollouts, Script
from deep.envs.tasks import Env
from mdp_lab.arrays import Floats
from mdp_lab.envs.keepers import reseed
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.rewinding import Mark
from mdp_lab.reporting.intervals import Interval, cautious_interval

LANE_VISITS = 32


class Visit(NamedTuple):
    """One step of an episode, drawn in proportion to gamma^t. `weight` is the episode's sum of gamma^t."""

    observation: Any
    action: Any
    mark: Mark
    weight: float


class Branched(NamedTuple):
    visit: Visit
    returns: list[float]


class SavedStates(NamedTuple):
    """Each state's weight [K], the critic [K], and the returns of its rollouts [K, M], lane after lane."""

    weights: Floats
    critic: Floats
    returns: Floats

    @property
    def errors(self) -> Floats:
        return np.asarray(self.critic - self.returns.mean(axis=1))

    @property
    def noise(self) -> Floats:
        """The variance of each state's mean return."""
        return np.asarray(self.returns.var(axis=1, ddof=1) / self.returns.shape[1])

    @property
    def squares(self) -> Floats:
        """Of the errors. The rollouts' own noise would pass for error, so its variance is taken off."""
        return self.errors**2 - self.noise

    @property
    def unit(self) -> float:
        """In multiples of this, squares neither overflow nor vanish."""
        return float(np.abs(self.critic[:, None] - self.returns).max()) or 1.0

    def in_units(self, unit: float) -> "SavedStates":
        return SavedStates(self.weights, self.critic / unit, self.returns / unit)

    def average(self, values: Floats, lanes: int, unseen: float = 0.0) -> Interval[float]:
        """Over discounted visits. One more state might lie `unseen` from the mean."""
        weights, sums = (x.reshape(lanes, -1).sum(axis=1) for x in (self.weights, self.weights * values))
        return cautious_interval(sums / weights, weights, unseen * lanes / len(values))


def draw_visit(play: Rollouts, env: Env) -> Script[Visit]:
    """From an episode of its own, with no time limit."""
    seed, gamma, total = play.seed(), play.readout.gamma, 0.0
    actions: list[Any] = []
    drawn: list[Visit] = []

    def watch(step: int, observation: Any, action: Any) -> None:
        nonlocal total
        total += gamma**step
        if play.rng.random() * total <= gamma**step:
            mark = play.rewinder.mark(play.envs.index(env), seed, actions, observation)
            drawn[:] = [Visit(copy.deepcopy(observation), action, mark, total)]
        actions.append(action)

    yield from play.play(env, play.starts.reset(env, seed), "sample", play.horizon, watch=watch)
    return drawn[0]._replace(weight=total)


def roll_out(play: Rollouts, env: Env, visit: Visit, action: Any) -> Script[float]:
    """One return from the visit's state, with a new future. With no `action`, the policy chooses."""
    with _rewinding():
        play.rewinder.go_back(play.envs.index(env), visit.mark)
    reseed(env, play.rng)
    trace = yield from play.play(env, visit.observation, "follow", play.horizon, action)
    play.is_faded(trace)
    return play.targets(trace)[0]


def branch(
    play: Rollouts, rollouts: int, effort: float, is_enough: Callable[[SavedStates], bool]
) -> tuple[list[Visit], SavedStates]:
    """A Q critic's rollouts repeat the visit's action."""

    def script(env: Env) -> Script[Branched]:
        visit, returns = (yield from draw_visit(play, env)), []
        for _ in range(rollouts):
            action = visit.action if play.readout.is_q else None
            returns.append((yield from roll_out(play, env, visit, action)))
        return Branched(visit, returns)

    def gathered(lanes: list[list[Branched]]) -> tuple[list[Visit], SavedStates]:
        visits, returns = zip(*(one for lane in lanes for one in lane), strict=True)
        critic = play.readout.estimate([v.observation for v in visits], [v.action for v in visits])
        assert critic is not None
        return list(visits), SavedStates(np.array([v.weight for v in visits]), critic, np.array(returns))

    with _rewinding():
        if play.rewinder.unreached:
            raise NoReference(play.rewinder.unreached)
    return gathered(play.repeat(script, LANE_VISITS, effort, lambda lanes: is_enough(gathered(lanes)[1])))


@contextmanager
def _rewinding() -> Iterator[None]:
    try:
        yield
    except Unsaveable as error:
        raise NoReference(str(error)) from None
