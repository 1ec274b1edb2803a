"""A check by Monte Carlo from saved states, with an interval on every figure."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy.special import stdtrit

from deep.checking.readout import Readout
from deep.checking.rollouts import LONGEST, NoReference, Rollouts
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import JSON_VERSION, Findings
from mdp_lab.checking.wording import AS_LOGGED, heading, number, section
from mdp_lab.reporting.display import Displayed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONFIDENCE = 0.95
MOST_GUESSED = 0.01  # The share of a return that may be the critic's guess, for it to stand as the truth.


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% confidence interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{number(self.estimate)} [{number(self.low)}, {number(self.high)}]"


class SavedStates(NamedTuple):
    """One state from each episode: its weight [K], the critic [K], and the returns of rollouts [K, M]."""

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


@dataclass(frozen=True, eq=False, repr=False)
class SampledReport(Displayed):
    """Sampled, not exact. `j` and `rmse` are the point estimates of `intervals`; NaN where left out."""

    name: str
    gamma: float
    time_limit: int | None
    episodes: int
    cut_share: float
    should_equal: str
    intervals: dict[str, Interval]
    states: SavedStates | None
    notes: tuple[str, ...]
    has_critic: bool
    findings: Findings | None = None

    @property
    def j(self) -> float:
        return self.intervals["j"].estimate if "j" in self.intervals else math.nan

    @property
    def rmse(self) -> float:
        return self.intervals["critic_rmse"].estimate if "critic_rmse" in self.intervals else math.nan

    def to_json(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "reference": "monte-carlo",
            "model": self.name,
            **{
                key: getattr(self, key)
                for key in ("gamma", "time_limit", "episodes", "cut_share", "should_equal")
            },
            "j": self.j,
            "rmse": self.rmse,
            "confidence": CONFIDENCE,
            "intervals": {name: asdict(interval) for name, interval in self.intervals.items()},
            "states": self.states and {name: array.tolist() for name, array in self.states._asdict().items()},
            "findings": self.findings and self.findings.to_json(),
            "notes": list(self.notes),
        }

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The critic against the sampled values of the saved states. It is saved if a path is given."""
        from mdp_lab.plots import PALETTE, new_figure, plain, save_figure

        if (states := self.states) is None:
            reason = "; ".join(self.notes) if self.has_critic else "the agent has no critic"
            raise ValueError(f"there is nothing to draw: {reason}")
        figure = new_figure(5.5, 5)
        axes, values = figure.subplots(), states.returns.mean(axis=1)
        margins = _t(states.returns.shape[1]) * np.sqrt(states.noise)
        axes.errorbar(
            values,
            states.critic,
            xerr=margins,
            fmt="o",
            ms=4,
            lw=0.8,
            color=PALETTE[0],
            label="a saved state",
        )
        ends = [min(values.min(), states.critic.min()), max(values.max(), states.critic.max())]
        axes.plot(ends, ends, color="grey", lw=1, label="a perfect critic")
        axes.set_xlabel(plain(f"{self.should_equal} by Monte Carlo, with its 95% interval"), wrap=True)
        axes.set_ylabel("Critic")
        axes.set_title(plain(f"{self.name}: RMSE {self.intervals['critic_rmse']}"))
        axes.legend(frameon=False)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __str__(self) -> str:
        lines = [
            heading(self.name, self.gamma, "", self.time_limit, self.cut_share),
            f"Monte Carlo, not exact: {self.episodes} episodes, with [95% intervals]",
            *section("policy", self._policy()),
            *section("critic", self._critic()),
            *(str(self.findings).splitlines() if self.findings else ()),
            *section("note", self.notes),
        ]
        return "\n".join(map(printable, lines))

    def _policy(self) -> Iterator[str]:
        found = self.intervals
        yield f"J {found.get('j', 'left out')}"
        yield f"{AS_LOGGED}: {found['return']}   greedy {found['greedy_return']}"

    def _critic(self) -> Iterator[str]:
        if self.states is None:
            yield "not checked" if self.has_critic else "none"
            return
        found, (states, rollouts) = self.intervals, self.states.returns.shape
        yield f"RMSE {found['critic_rmse']} (weighted by visits)   mean error {found['critic_mean_error']}"
        yield f"set against {self.should_equal}: {rollouts} rollouts from each of {states} saved states"
        yield f"their mean value is {found['mean_value']}"


def sampled_check(
    readout: Readout, make: Callable[[], gym.Env[Any, Any]], name: str, states: int, rollouts: int, seed: int
) -> SampledReport:
    """Each saved state comes from an episode of its own, so they are independent."""
    notes, saved, findings = [], None, None
    with ExitStack() as stack:
        play = Rollouts(
            readout, [stack.enter_context(make()) for _ in range(states)], np.random.default_rng(seed)
        )
        episodes = play.episodes("sample")
        found = {
            "return": interval(np.array([episode.reward for episode in episodes])),
            "greedy_return": interval(np.array([episode.reward for episode in play.episodes("greedy")])),
        }
        visits = [episode.visit for episode in episodes if episode.visit]
        observations = [visit.observation for visit in visits]
        critic = readout.estimate(observations, [visit.action for visit in visits])
        try:
            from_start = interval(play.from_start())
            if play.guessed[0] <= MOST_GUESSED:
                found["j"] = from_start
            if critic is not None:
                returns = np.stack([play.from_visits(visits) for _ in range(rollouts)], axis=1)
                saved = SavedStates(np.array([episode.weight for episode in episodes]), critic, returns)
                found |= _critic_intervals(saved)
                findings = readout.sampled_findings(observations, critic, returns.mean(axis=1), saved.weights)
        except NoReference as error:
            notes.append(str(error))
    if any(episode.cut and len(episode.actions) == LONGEST != play.limit for episode in episodes):
        notes.append(
            f"episodes were stopped after {LONGEST:,} steps, and their undiscounted returns end there"
        )
    if len({episode.reward for episode in episodes}) == 1:
        unseen = 1 - (1 - CONFIDENCE) ** (1 / states)
        notes.append(f"all returns were equal: the intervals miss events rarer than {unseen:.1%}")
    should_equal = readout.should_equal
    if (guessed := max(play.guessed)) > MOST_GUESSED:
        should_equal += " up to the truncation, and the critic's own guess after it"
        notes += [
            f"the environment truncates by itself, which hides up to {guessed:.0%} of the discounted future",
            "for J and the critic's whole error, move its limit to gymnasium.wrappers.TimeLimit",
        ]
    cut_share = float(np.mean([episode.cut for episode in episodes]))
    head = name, readout.gamma, play.limit, states, cut_share, should_equal
    return SampledReport(*head, found, saved, tuple(notes), critic is not None, findings)


def interval(samples: Floats, weights: Floats | None = None) -> Interval:
    """Student's interval for a mean of independent samples. With weights it is that of a ratio of means."""
    shares = np.full(len(samples), 1 / len(samples)) if weights is None else weights / weights.sum()
    mean = float(shares @ samples)
    error = np.linalg.norm(shares * (samples - mean) / np.sqrt(1 - shares))
    margin = float(_t(len(samples)) * error)
    return Interval(mean, mean - margin, mean + margin)


def _critic_intervals(saved: SavedStates) -> dict[str, Interval]:
    # The rollouts' own noise would pass for the critic's error, so its variance is taken off.
    squared = interval(saved.errors**2 - saved.noise, saved.weights)
    return {
        "critic_rmse": Interval(*(math.sqrt(max(end, 0)) for end in asdict(squared).values())),
        "critic_mean_error": interval(saved.errors, saved.weights),
        "mean_value": interval(saved.returns.mean(axis=1), saved.weights),
    }


def _t(samples: int) -> float:
    return float(stdtrit(samples - 1, (1 + CONFIDENCE) / 2))
