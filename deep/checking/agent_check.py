"""Set a trained agent against the truth: exactly where there is a table, and by Monte Carlo elsewhere."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym

from deep.agent import Agent
from deep.checking.lqg_check import check_lqg, exact_system
from deep.checking.monte_carlo import lanes, sampled_check
from deep.checking.readout import AgentReadout, Readout
from deep.checking.readout_sb3 import SB3Readout
from deep.checking.slope import with_slope
from deep.checking.subjects import evaluating, opened, own_task
from deep.envs.global_generators import borrowed
from deep.tape.torch_modes import own_torch_settings
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import CheckReport
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.table_check import check as check_tables
from mdp_lab.envs.gym_tables import NoTableError
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import whole_number

STATES, ROLLOUTS = 32, 4
CURVE_STATES, CURVE_ROLLOUTS = 16, 2


def check(
    agent: Any,
    env: Any = None,
    *,
    states: int = STATES,
    rollouts: int = ROLLOUTS,
    seed: int = 0,
    norm_reward: bool | None = None,
) -> CheckReport:
    """Check one of our agents, or a stable-baselines3 PPO, A2C or DQN, on its own environment or on `env`.

    The report's `kind` is "exact" with a table, as from `ml.check`, and "lqg" for a linear actor on an LQG
    system. Elsewhere it is "monte-carlo", from at least `states` episodes and saved states, with `rollouts`
    returns from each of those; all the sampling grows with `states`. `norm_reward` says whether a
    VecNormalize scaled the rewards during training, where the model cannot show it.
    The agent, its environments and every random generator are left as they were.
    """
    states = whole_number(states, "states", 2, 10_000)
    rollouts = whole_number(rollouts, "rollouts", 2, 10_000)
    seed = whole_number(seed, "seed", 0, 2**62)
    threads = agent.config.threads if isinstance(agent, Agent) else 1  # Small batches gain nothing from more.
    with (
        own_torch_settings(threads),
        borrowed(seed),
        opened(agent, env, seed, norm_reward) as (readout, task),
    ):
        if isinstance(agent, Agent) and (system := exact_system(agent, task)):
            return check_lqg(agent, system, seed)
        try:
            mdp = task.table(readout.gamma)
        except NoTableError as error:
            with lanes(readout, task.make, states, seed) as play:
                report = sampled_check(play, task.name, states, rollouts)
                if isinstance(readout, AgentReadout):
                    report = with_slope(report, play, readout, states)
            is_finite = isinstance(task.observation_space, gym.spaces.Discrete)
            return replace(report, notes=(*report.notes, str(error))) if is_finite else report
        exact = _exact(readout, mdp, task.time_limit)
        exact = replace(exact, findings=readout.table_findings(exact))
        # These read the networks, which may have trained on by the time that the report is printed.
        _ = exact.gradient_cosine, exact.undiscounted_cosine, exact.gradient_error
        return exact


def network_scores(agent: Any, compact: bool = False) -> Floats:
    """The actor's scores [S, A, D], for `ml.gradient_moments`. D runs over its flattened parameters.

    With `compact`, D is in other coordinates and may be far smaller; errors and cosines stay the same.
    """
    is_ours = isinstance(agent, Agent)
    with nullcontext() if is_ours else evaluating(agent):
        readout = AgentReadout(agent) if is_ours else SB3Readout(agent, agent.get_vec_normalize_env(), False)
        if (actor := readout.actor()) is None:
            raise ValueError("scores need an actor network, and Discrete observations and actions")
        return actor.compact_scores() if compact else actor.scores()


def curve_points(agent: Agent) -> Callable[[], dict[str, float]]:
    """A function that gives the few figures of a check that are cheap enough to follow during training."""
    task, mdp = own_task(agent), None
    with borrowed(0), suppress(NoTableError):
        mdp = task.table(agent.config.gamma)
    with borrowed(0):
        system = exact_system(agent, task)

    def report(seed: int) -> CheckReport:
        if system is not None:
            return check_lqg(agent, system, seed)
        if mdp is not None:
            return _exact(AgentReadout(agent, seed), mdp, task.time_limit)
        with lanes(AgentReadout(agent, seed), task.make, CURVE_STATES, seed) as play:
            return sampled_check(play, "", CURVE_STATES, CURVE_ROLLOUTS, is_brief=True)

    def points() -> dict[str, float]:
        seed = agent.steps  # So a resumed run samples as the unbroken one did.
        with borrowed(seed), suppress(Unsolvable):  # A policy with no value yet must not end the training.
            return report(seed).curve_points()
        return {}

    return points


def _exact(readout: Readout, mdp: MDP, time_limit: int | None) -> ExactReport:
    policy, critic = readout.tables()
    report = check_tables(mdp, policy, critic, time_limit=time_limit, target=readout.target(mdp, policy))
    learning = readout.learning()
    if (actor := readout.actor()) is not None:
        learning = replace(learning, scores=actor.compact_scores, pullback=actor.pullback)
    return replace(report, learning=learning, notes=(learning.caveat,) if learning.caveat else ())
