"""A check by Monte Carlo, with an interval on every figure."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deep.checking import rollouts as limits
from deep.checking.branches import SavedStates
from deep.checking.episodes import LANE_EPISODES, Episodes, greedy_returns, play_episodes
from deep.checking.lifting import may_lift
from deep.checking.readout import NoReference, Readout
from deep.checking.rollouts import Rollouts
from deep.checking.sampled_critic import measure_critic
from deep.checking.sampled_diagnosis import SampledCase
from deep.envs.fresh_starts import CARRIES_OVER
from deep.envs.tasks import Task
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import AS_LOGGED, CheckReport, section
from mdp_lab.checking.diagnosis import Diagnosis, Remedies
from mdp_lab.reporting.intervals import CONFIDENCE, Interval, cautious_interval, student_t

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GUESSED = 0.01  # The share of a return that may be the critic's guess, for it to stand as the truth.
MOST_LANES = 64
ROOTS = "critic_rmse", "state_rmse", "hidden_spread"


@dataclass(frozen=True, eq=False, repr=False)
class SampledReport(CheckReport):
    """Sampled, not exact. `j` and `rmse` are the point estimates of `intervals`; NaN where left out."""

    kind = "monte-carlo"

    episodes: int
    cut_share: float
    states: SavedStates | None
    has_critic: bool
    verdict: Diagnosis

    @property
    def diagnosis(self) -> Diagnosis:
        return self.verdict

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
            reason = "; ".join(self.left_out.values()) if self.has_critic else "the agent has no critic"
            raise ValueError(f"there is nothing to draw: {reason}")
        figure = new_figure(5.5, 5)
        axes, values = figure.subplots(), states.returns.mean(axis=1)
        margins = (
            student_t(states.returns.shape[1]) * states.unit * np.sqrt(states.in_units(states.unit).noise)
        )
        scatter(axes, values, states.critic, "a saved state", margins)
        axes.set_xlabel(plain(f"{self.should_equal} by Monte Carlo, with its 95% interval"), wrap=True)
        axes.set(ylabel="Critic", title=plain(f"{self.name}: RMSE {self.intervals['critic_rmse']}"))
        return figure

    def _own_lines(self) -> Iterator[str]:
        found = self.intervals
        sampled, greedy = (found.get(key, "left out") for key in ("return", "greedy_return"))
        logged = f"{AS_LOGGED}: {sampled}   greedy {greedy}"
        yield self._heading("", self.cut_share)
        yield f"Monte Carlo, not exact: {self.episodes:,} episodes, with [95% intervals]"
        yield from section("policy", [f"J {found.get('j', 'left out')}   (discounted return)", logged])
        yield from section("critic", self._critic())

    def _critic(self) -> Iterator[str]:
        found = self.intervals
        if "critic_rmse" not in found:
            yield "not checked" if self.has_critic else "none"
            return
        yield f"RMSE {found['critic_rmse']} (weighted by visits)   mean error {found['critic_mean_error']}"
        yield f"compared with {self.should_equal}, whose mean is {found['mean_value']}"
        if "state_rmse" in found:
            yield "observations do not repeat, so it cannot tell how much they hide: trust the interval"
            yield f"if they hide nothing, not even noise drawn at reset, the RMSE is {found['state_rmse']}"
        elif "hidden_spread" in found:
            yield f"hidden spread {found['hidden_spread']}: how far V differs between states that look alike"


@contextmanager
def lanes(readout: Readout, task: Task, states: int, seed: int) -> Iterator[Rollouts]:
    with ExitStack() as stack:
        envs = [stack.enter_context(task.make()) for _ in range(min(states, MOST_LANES))]
        yield Rollouts(readout, envs, np.random.default_rng(seed), task.masking, may_lift(envs[0], task))


def sampled_check(
    play: Rollouts, name: str, states: int, rollouts: int, remedies: Remedies, is_brief: bool = False
) -> SampledReport:
    """A brief check has only the figures that are followed during training."""
    readout, effort = play.readout, states / len(play.envs)
    episodes = play_episodes(play, effort, LANE_EPISODES * (2 if is_brief else 1))  # It has half the lanes.
    logged, left_out = [episodes.logged], dict[str, str]()
    try:
        logged += [] if is_brief else [greedy_returns(play, effort / 4)]
    except NoReference as error:
        left_out["greedy return"] = str(error)
    reach = _reach(np.concatenate([returns.ravel() for returns in logged]))
    reach = reach if reach < math.inf else _reach(episodes.j)
    found = {key: _mean(x, reach) for key, x in zip(("return", "greedy_return"), logged, strict=False)}
    guessed_j, guessed_values = episodes.guessed()
    critic = findings = None
    try:
        if play.starts.have_drifted():
            found.clear()
            raise NoReference(CARRIES_OVER)
        # What the last step of a rollout leaves out may be worth as much as any return that was seen.
        faded = limits.TAIL * max(play.is_faded(episode.trace) for episode in episodes.flat)
        j = _mean(episodes.j, _reach(episodes.j))
        if guessed_j <= MOST_GUESSED:
            found["j"] = j.widened(2 * (faded**2 + guessed_j) * episodes.largest)
        if readout.has_critic:
            critic = measure_critic(episodes, rollouts, effort, is_brief)
            slack = 2 * (faded + guessed_values * (guessed_values <= MOST_GUESSED)) * episodes.largest
            if np.ptp(episodes.j) == 0:  # Then the values are no better known than J is.
                slack += j.high - j.mean
            for key, figure in critic.intervals.items():
                found[key] = figure.widened(slack, 0 if key in ROOTS else -math.inf)
            left_out |= critic.left_out
            overestimation = found["critic_mean_error"].mean
            findings = readout.sampled_findings(critic.observations, critic.weights, overestimation)
    except NoReference as error:
        left_out["critic" if "j" in found else "J and critic"] = str(error)
    notes, should_equal = list(_notes(episodes)), readout.should_equal
    if (guessed := max(guessed_j, guessed_values)) > MOST_GUESSED:
        should_equal += " up to the truncation, and the critic's own guess after it"
        notes += [
            f"the environment truncates by itself, which hides up to {guessed:.0%} of the discounted future",
            "for J and the critic's whole error, move its limit to gymnasium.wrappers.TimeLimit",
        ]
    return SampledReport(
        episodes=episodes.j.size,
        cut_share=episodes.cut_share,
        states=critic.states if critic else None,
        has_critic=readout.has_critic,
        verdict=SampledCase(episodes, found, remedies, guessed <= MOST_GUESSED).diagnosis(),
        name=name,
        gamma=readout.gamma,
        should_equal=should_equal,
        time_limit=play.limit,
        intervals=found,
        findings=findings,
        notes=tuple(notes),
        left_out=left_out,
    )


def _mean(returns: Floats, reach: float) -> Interval[float]:
    """Of returns [lanes, episodes], where one more episode might lie `reach` from the mean."""
    if returns.shape[1] == 1 and np.ptp(returns) > reach / 2:
        reach = 0.0  # Each lane is an episode, and the interval itself allows for one beyond the furthest.
    return cautious_interval(returns.mean(axis=1), unseen=reach / returns.shape[1])


def _reach(returns: Floats) -> float:
    """Their range. If all are equal it is their size, and if all are 0 nothing bounds it."""
    size = float(np.abs(returns).max())
    return float(np.ptp(returns)) if np.ptp(returns) > 1e-9 * size else size or math.inf


def _notes(episodes: Episodes) -> Iterator[str]:
    if episodes.play.starts.holds_wrappers:
        yield "wrappers that learn were put back before each episode"
    longest = limits.LONGEST
    if episodes.play.limit != longest == episodes.play.episode_steps and any(
        len(episode.trace.rewards) >= longest for episode in episodes.flat
    ):
        yield f"episodes were stopped after {longest:,} steps, and their undiscounted returns end there"
    if np.ptp(j := episodes.j) == 0:
        unseen = 1 - (1 - CONFIDENCE) ** (1 / j.size)
        size = "the intervals allow for one as large as the return" if j.any() else "nothing bounds its size"
        yield f"all returns were equal: an event rarer than {unseen:.2%} may be unseen, and {size}"
