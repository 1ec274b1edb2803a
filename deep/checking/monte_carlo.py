"""A check by Monte Carlo from saved states, with an interval on every figure."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from deep.checking.readout import Readout
from deep.checking.rollouts import LONGEST, NoReference, Rollouts
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import AS_LOGGED, CheckReport, section
from mdp_lab.reporting.intervals import CONFIDENCE, Interval, student_interval, student_t

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GUESSED = 0.01  # The share of a return that may be the critic's guess, for it to stand as the truth.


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
class SampledReport(CheckReport):
    """Sampled, not exact. `j` and `rmse` are the point estimates of `intervals`; NaN where left out."""

    kind = "monte-carlo"

    episodes: int
    cut_share: float
    states: SavedStates | None
    has_critic: bool

    def _followed(self) -> dict[str, float | None]:
        return {
            f"sampled_{name}{suffix}": value
            for name in sorted({"j", "critic_rmse"} & self.intervals.keys())
            for suffix, value in zip(("", "_low", "_high"), self.intervals[name], strict=True)
        }

    def _own_json(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "cut_share": self.cut_share,
            "confidence": CONFIDENCE,
            "states": self.states and {name: array.tolist() for name, array in self.states._asdict().items()},
        }

    def _picture(self) -> "Figure":
        """The critic against the sampled values of the saved states."""
        from mdp_lab.checking.check_picture import scatter
        from mdp_lab.plots import new_figure, plain

        if (states := self.states) is None:
            reason = "; ".join(self.notes) if self.has_critic else "the agent has no critic"
            raise ValueError(f"there is nothing to draw: {reason}")
        figure = new_figure(5.5, 5)
        axes, values = figure.subplots(), states.returns.mean(axis=1)
        margins = student_t(states.returns.shape[1]) * np.sqrt(states.noise)
        scatter(axes, values, states.critic, "a saved state", margins)
        axes.set_xlabel(plain(f"{self.should_equal} by Monte Carlo, with its 95% interval"), wrap=True)
        axes.set(ylabel="Critic", title=plain(f"{self.name}: RMSE {self.intervals['critic_rmse']}"))
        return figure

    def _own_lines(self) -> Iterator[str]:
        found = self.intervals
        logged = f"{AS_LOGGED}: {found['return']}   greedy {found['greedy_return']}"
        yield self._heading("", self.cut_share)
        yield f"Monte Carlo, not exact: {self.episodes} episodes, with [95% intervals]"
        yield from section("policy", [f"J {found.get('j', 'left out')}", logged])
        yield from section("critic", self._critic())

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
            key: student_interval(np.array([episode.reward for episode in played]))
            for key, played in (("return", episodes), ("greedy_return", play.episodes("greedy")))
        }
        visits = [episode.visit for episode in episodes if episode.visit]
        observations = [visit.observation for visit in visits]
        critic = readout.estimate(observations, [visit.action for visit in visits])
        try:
            from_start = student_interval(play.from_start())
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
    return SampledReport(
        episodes=states,
        cut_share=float(np.mean([episode.cut for episode in episodes])),
        states=saved,
        has_critic=critic is not None,
        name=name,
        gamma=readout.gamma,
        should_equal=should_equal,
        time_limit=play.limit,
        intervals=found,
        findings=findings,
        notes=tuple(notes),
    )


def _critic_intervals(saved: SavedStates) -> dict[str, Interval[float]]:
    return {
        # The rollouts' own noise would pass for the critic's error, so its variance is taken off.
        "critic_rmse": student_interval(saved.errors**2 - saved.noise, saved.weights).root(),
        "critic_mean_error": student_interval(saved.errors, saved.weights),
        "mean_value": student_interval(saved.returns.mean(axis=1), saved.weights),
    }
