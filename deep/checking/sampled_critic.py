"""A critic's error by Monte Carlo, and apart from it the spread of values that the observation hides."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from deep.checking.branches import SavedStates, Visit, branch
from deep.checking.episodes import Episodes
from deep.checking.look_alikes import Tallies
from deep.checking.readout import NoReference
from deep.checking.rollouts import Rollouts
from mdp_lab.arrays import Floats
from mdp_lab.reporting.intervals import Interval, is_settled

MOST_FEATURES = 16  # More are projected down, to keep the search for neighbours quick.
NEIGHBOURS = 8
TREND = 32  # Neighbours, over which differences are followed down to a distance of 0.
ALIKE = 0.05  # Neighbours this close, in standard deviations, stand for the same observation.


@dataclass
class SampledCritic:
    """`observations` and their `weights` are a sample of the discounted visits."""

    intervals: dict[str, Interval[float]]
    observations: list[Any]
    weights: Floats
    states: SavedStates | None = None
    left_out: dict[str, str] = field(default_factory=dict)


def measure_critic(episodes: Episodes, rollouts: int, effort: float, is_brief: bool) -> SampledCritic:
    """From the episodes themselves where observations come again, and otherwise from saved states."""
    tallies = episodes.tallies()
    if tallies is None or tallies.unmatched > 0.2:
        return _from_saved_states(episodes, rollouts, effort)
    figures = {
        "critic_rmse": tallies.rmse(),
        "critic_mean_error": tallies.mean_error(),
        "mean_value": tallies.mean_value(),
    }
    found = SampledCritic(figures, episodes.sights.observations, tallies.shares)
    if not is_brief:
        try:
            visits, found.states = branch(episodes.play, rollouts, effort / 4, lambda _: True)
            figures["hidden_spread"] = _hidden_spread(episodes, tallies, visits, found.states)
        except NoReference as error:
            found.left_out["hidden spread"] = str(error)
    return found


def _hidden_spread(
    episodes: Episodes, tallies: Tallies, visits: list[Visit], states: SavedStates
) -> Interval[float]:
    """The RMS distance from a state's value to the best function of its observation."""
    saved, (errors, squares) = states.in_units(tallies.unit), tallies.errors()
    places = np.array([episodes.sights.place(visit.observation, visit.action) for visit in visits])
    is_known = np.isin(places, np.flatnonzero(tallies.is_matched))
    places = places * is_known
    gaps = saved.squares - 2 * saved.errors * errors[places] + squares[places]
    lanes, unseen = len(episodes.played), 1 / saved.returns.shape[1]
    mean, low, _ = saved.average(gaps * is_known, lanes, unseen)
    high = saved.average(np.where(is_known, gaps, saved.squares), lanes, unseen).high
    return Interval(mean, low, max(mean, high)).root().times(tallies.unit)


def _from_saved_states(episodes: Episodes, rollouts: int, effort: float) -> SampledCritic:
    """No two states look alike, so no experiment settles whether the observation hides anything.

    The error against the state's own value is the most that it can be. The least is what a function of the
    observation, fitted on other lanes, can remove. Between them, the estimate goes by neighbours.
    """
    play, lanes = episodes.play, len(episodes.played)
    visits, states = branch(play, rollouts, effort, lambda x: is_settled(x.in_units(x.unit).squares))
    saved = states.in_units(unit := states.unit)
    # The episodes may have met a rare reward that no rollout did.
    reach = float(np.ptp(episodes.j)) / unit
    unseen = reach / rollouts if np.ptp(saved.returns) < reach / 2 else 0.0
    whole, mean_error = (
        saved.average(saved.squares, lanes, unseen**2),
        saved.average(saved.errors, lanes, unseen),
    )
    features = _features(play, visits)
    nearest, smooth, distance = _neighbours_errors(_projected(features, play.rng), saved.errors)
    removed = saved.average(2 * saved.errors * smooth - smooth**2, lanes).low
    least = min(whole.low, max(removed, max(mean_error.low, -mean_error.high, 0) ** 2))
    if distance < ALIKE:
        square = saved.average(saved.errors * nearest, lanes).mean
    else:
        square = whole.mean - _hidden_variance(features, saved, lanes)
    square = min(max(square, least), whole.mean)
    figures = {
        "critic_rmse": Interval(square, least, whole.high).root(),
        "state_rmse": whole.root(),
        "hidden_spread": Interval(whole.mean - square, 0.0, whole.high - max(least, 0)).root(),
        "critic_mean_error": mean_error,
        "mean_value": saved.average(saved.returns.mean(axis=1), lanes, unseen),
    }
    intervals = {name: figure.times(unit) for name, figure in figures.items()}
    return SampledCritic(intervals, [visit.observation for visit in visits], states.weights, states)


def _features(play: Rollouts, visits: list[Visit]) -> Floats:
    """What the critic is shown, standardised, [K, D]."""
    spaces = gym.spaces.Tuple([play.envs[0].observation_space, play.envs[0].action_space])
    rows = np.array(
        [gym.spaces.flatten(spaces, (visit.observation, visit.action)) for visit in visits], float
    )
    rows = rows if play.readout.is_q else rows[:, : gym.spaces.flatdim(spaces[0])]
    return np.asarray((rows - rows.mean(axis=0)) / np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1))


def _projected(features: Floats, rng: np.random.Generator) -> Floats:
    if (size := features.shape[1]) <= MOST_FEATURES:
        return features
    return np.asarray(features @ rng.standard_normal((size, MOST_FEATURES)) / np.sqrt(size))


def _hidden_variance(features: Floats, states: SavedStates, lanes: int) -> float:
    """What still parts two states' errors as their observations meet, or 0 if that is not shown to be more.

    Half the squared difference is fitted as a line in the squared distance, and read at 0: a variogram's
    nugget. It holds whatever the observation hides, such as noise that was drawn ahead at the reset.
    """
    from scipy.spatial import KDTree

    # What a projection drops would seem hidden.
    if features.shape[1] > MOST_FEATURES or len(features) < 2 * TREND:
        return 0.0
    apart, index = KDTree(features).query(features, np.arange(TREND) + 2)  # The first is itself.
    errors, squares = states.errors, states.squares
    halves = (squares[:, None] + squares[index]) / 2 - errors[:, None] * errors[index]
    at_zero = np.linalg.pinv(np.vander(np.square(apart).mean(axis=0), 2))[1]
    found = states.average(halves @ at_zero, lanes)
    return found.mean if found.low > 0 else 0.0


def _neighbours_errors(features: Floats, errors: Floats) -> tuple[Floats, Floats, float]:
    """From the other half of the states: the nearest's error, the mean of a few, and the distance."""
    from scipy.spatial import KDTree

    nearest, smooth, distances = np.empty((3, len(errors)))
    halves = np.array_split(np.arange(len(errors)), 2)
    for own, other in halves, halves[::-1]:
        ranks = np.arange(min(NEIGHBOURS, len(other))) + 1
        apart, index = KDTree(features[other]).query(features[own], ranks)
        near = errors[other][index]
        nearest[own], smooth[own], distances[own] = near[:, 0], near.mean(axis=1), np.asarray(apart)[:, 0]
    return nearest, smooth, float(np.quantile(distances, 0.8))
