"""Set a trained agent against the truth: exactly where there is a table, and by Monte Carlo elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym

from deep.agent import Agent
from deep.checking.lqg_check import check_lqg, exact_system
from deep.checking.monte_carlo import lanes, sampled_check
from deep.checking.readout import AgentReadout, Readout
from deep.checking.readout_sb3 import is_sb3, reading
from deep.checking.slope import with_slope
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Task, require_spaces, resolve_task
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import CheckReport
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.table_check import check as check_tables
from mdp_lab.envs.gym_tables import NoTableError
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import shown, whole_number

STATES, ROLLOUTS = 32, 4
CURVE_STATES, CURVE_ROLLOUTS = 16, 2


def check(
    agent: Any, env: Any = None, *, states: int = STATES, rollouts: int = ROLLOUTS, seed: int = 0
) -> CheckReport:
    """Check one of our agents, or a stable-baselines3 PPO, A2C or DQN, on its own environment or on `env`.

    The report's `kind` is "exact" with a table, as from `ml.check`, and "lqg" for a linear actor on an LQG
    system. Elsewhere it is "monte-carlo", from `rollouts` returns at each of `states` saved states.
    The agent, its environments and every random generator are left as they were.
    """
    states = whole_number(states, "states", 2, 10_000)
    rollouts = whole_number(rollouts, "rollouts", 2, 10_000)
    seed = whole_number(seed, "seed", 0, 2**62)
    with borrowed(seed), _opened(agent, env, seed) as (readout, task):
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
    with ExitStack() as stack:
        readout: Readout = (
            AgentReadout(agent)
            if isinstance(agent, Agent)
            else stack.enter_context(reading(_require_sb3(agent), ""))[0]
        )
        if (actor := readout.actor()) is None:
            raise ValueError("scores need an actor network, and Discrete observations and actions")
        return actor.compact_scores() if compact else actor.scores()


def curve_points(agent: Agent) -> Callable[[], dict[str, float]]:
    """A function that gives the few figures of a check that are cheap enough to follow during training."""
    task, mdp = _own_task(agent), None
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


@contextmanager
def _opened(agent: Any, env: Any, seed: int) -> Iterator[tuple[Readout, Task]]:
    if isinstance(agent, Agent):
        task = (
            _own_task(agent)
            if env is None
            else resolve_task(env, agent.config.time_limit, agent.config.gamma)
        )
        require_spaces(task, agent.observations.space, agent.actions.space)
        yield AgentReadout(agent, seed), task
        return
    with reading(_require_sb3(agent), env) as (readout, plain):
        task = resolve_task(plain, gamma=readout.gamma)
        if task.mdp is not None:  # The limit that our own training would add was never this model's.
            task = replace(task, time_limit=task.mdp.time_limit)
        require_spaces(task, agent.observation_space, agent.action_space)
        yield readout, task


def _own_task(agent: Agent) -> Task:
    if agent.task is None:
        raise ValueError(
            "this agent's environment is not known here, since a run folder holds no code and imports no "
            "module: pass it as env (or --env)"
        )
    return agent.task


def _require_sb3(model: Any) -> Any:
    if not is_sb3(model, "PPO", "A2C", "DQN"):
        raise ValueError(
            f"expected an agent from deep.train or deep.load, or a stable-baselines3 PPO, A2C or DQN, not "
            f"{shown(model)}; ml.check takes tables or functions from any framework"
        )
    return model
