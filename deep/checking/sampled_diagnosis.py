"""What sampled episodes can say of what limits an agent. With no table, they do not show the optimum."""

from dataclasses import dataclass

import numpy as np

from deep.checking.episodes import Episodes
from mdp_lab.checking.diagnosis import FAR, Diagnosis, Remedies, advice, critic_advice, exploration_advice
from mdp_lab.reporting.display import number
from mdp_lab.reporting.intervals import Interval

RARE = 0.01  # The share of episodes that meet a reward.
UNDECIDED = "Sampling does not show what limits this agent, or how far it is from the optimum."


@dataclass(frozen=True)
class SampledCase:
    episodes: Episodes
    intervals: dict[str, Interval[float]]
    remedies: Remedies
    is_truth_known: bool  # Whether the critic was compared with whole returns.

    def diagnosis(self) -> Diagnosis:
        if "return" not in self.intervals:
            reason = "Its episodes are not independent, so they have no one mean."
            return Diagnosis("undecided", UNDECIDED, reason, "Make every reset start afresh.")
        return self._rare_reward() or self._critic() or self._undecided()

    def _rare_reward(self) -> Diagnosis | None:
        """The usual step pays nothing or costs, and hardly an episode does better, or escapes the cost."""
        steps = self.episodes.play.episode_steps
        traces = [episode.trace for episode in self.episodes.flat]
        rewards = np.concatenate([trace.rewards[:steps] for trace in traces])
        if (usual := float(np.median(rewards))) > 0 or np.mean(rewards == usual) < 0.5:
            return None
        is_better = [max(trace.rewards[:steps]) > usual for trace in traces]
        escapes = [usual < 0 and trace.terminated and len(trace.rewards) <= steps for trace in traces]
        met = int(np.logical_or(is_better, escapes).sum())
        if met > RARE * len(traces) or (usual == 0 and not met and rewards.min() < 0):
            return None  # The second may be a task of avoiding penalties.
        sentence = "Start some episodes nearer to it, reward progress towards it, or explore for longer"
        explore = advice(sentence, self.remedies.explore)
        return Diagnosis(
            "rare-reward",
            "If this task has a reward or a goal to find, the agent almost never meets it.",
            f"Of {len(traces):,} episodes, {met or 'none'} {'reached the end or ' * (usual < 0)}had a step "
            f"that paid more than the usual {number(usual)}.",
            *(exploration_advice(self.remedies, is_lured=True) if rewards.min() < usual else explore),
        )

    def _critic(self) -> Diagnosis | None:
        found = self.intervals
        if not self.is_truth_known or "hidden_spread" not in found:
            return None
        error, values = found["critic_rmse"], found["mean_value"]
        unit = self.episodes.largest or 1.0  # So that no square overflows or vanishes.
        size = max(abs(values.low), abs(values.high), unit * float(np.std(self.episodes.j / unit)))
        # With hidden state, a sound critic that bootstraps settles away from the truth.
        if error.low <= FAR * size or found["hidden_spread"].low > 0.1 * error.low:
            return None
        return Diagnosis(
            "critic-lag",
            "The critic is far from the policy's values.",
            f"Its RMSE is {error}, where the mean value is {number(values.mean)}.",
            *critic_advice(self.remedies),
        )

    def _undecided(self) -> Diagnosis:
        found = self.intervals
        evidence = f"Its mean return is {found['return']}"
        if "critic_rmse" in found:
            error, value = (number(found[name].mean) for name in ("critic_rmse", "mean_value"))
            evidence += f", and its critic's RMSE is {error} where the mean value is {value}"
        return Diagnosis(
            "undecided",
            UNDECIDED,
            f"{evidence}.",
            "If its return is still rising, train it for longer.",
        )
