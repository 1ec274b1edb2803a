"""Compare a trained agent with the truth: exactly where there is a table, and by Monte Carlo elsewhere."""

from collections.abc import Callable, Container, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from deep.agent import Agent
from deep.checking.actor_scores import Actor
from deep.checking.lqg_check import check_lqg, exact_system
from deep.checking.monte_carlo import lanes, sampled_check
from deep.checking.readout import AgentReadout, Readout
from deep.checking.real_update import update_sampler
from deep.checking.remedies import with_mask
from deep.checking.slope import with_slope
from deep.checking.subjects import evaluating, offers_mask, opened, own_task, sb3_readout
from deep.checking.taped_actor import taped_actor
from deep.checking.vec_envs import is_sb3
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Task
from deep.experience.toy_text_collector import toy_text_table
from deep.tape.torch_modes import own_torch_settings
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import CheckReport
from mdp_lab.checking.diagnosis import Remedies
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.checking.table_check import check as check_tables
from mdp_lab.envs.gym_tables import NoTableError, common_table
from mdp_lab.envs.model_env import MDPEnv
from mdp_lab.envs.simulation.tabulation import from_simulator
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.validation import whole_number

STATES, ROLLOUTS = 32, 4
CURVE_STATES, CURVE_ROLLOUTS = 16, 2
NEEDS = "scores need an actor network, Discrete actions, and Discrete observations or a model as mdp"


def check(
    agent: Any,
    env: Any = None,
    *,
    states: int = STATES,
    rollouts: int = ROLLOUTS,
    seed: int = 0,
    norm_reward: bool | None = None,
    gamma: float | None = None,
    estimator: Estimator | None = None,
    episodes: int | None = None,
) -> CheckReport:
    """Check an agent on its own environment or on `env`, which may be a model from `ml.from_simulator`.

    `agent` is one of ours, a model of stable-baselines3, sb3-contrib or SBX, or `(policy, critic)`: two
    functions of an observation, which are checked at `gamma`, as if trained by `estimator` on batches of
    `episodes`.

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
        opened(agent, env, seed, norm_reward, gamma) as (readout, task),
    ):
        if estimator is not None or episodes is not None:
            readout.trained_with(estimator, episodes)
        if isinstance(agent, Agent) and (system := exact_system(agent, task)):
            return check_lqg(agent, system, seed)
        remedies = readout.learning().remedies
        if isinstance(agent, Agent) and not task.masking and agent.actions.maskable and offers_mask(task):
            remedies = with_mask(remedies, agent.config)
        try:
            mdp = _table(task, readout.gamma)
        except NoTableError as error:
            with lanes(readout, task, states, seed) as play:
                report = with_slope(sampled_check(play, task.name, states, rollouts, remedies), play, states)
            notes = *report.notes, *_way_to_exact(task, error)
            return replace(report, notes=notes, sample_update=update_sampler(agent, task, None, states, seed))
        exact = _exact(readout, mdp, task.time_limit, remedies, readout.policy_weights(mdp))
        sample_update = update_sampler(agent, task, exact.truth, states, seed)
        exact = replace(exact, findings=readout.table_findings(exact), sample_update=sample_update)
        # These read the networks, which may have trained on by the time that the report is printed.
        _ = exact.gradient_cosine, exact.critic_cosine, exact.undiscounted_cosine, exact.gradient_error
        return exact


def network_scores(agent: Any, compact: bool = False, *, mdp: MDP | None = None) -> Floats:
    """The actor's scores [S, A, D], for `ml.gradient_moments`. D runs over its flattened parameters.

    The states are those of `mdp`, with its observations and legal actions, or else of the agent's own table.
    With `compact`, D is in other coordinates and may be far smaller; errors and cosines stay the same.
    """
    is_ours = isinstance(agent, Agent)
    with nullcontext() if is_ours else evaluating(agent):
        readout = AgentReadout(agent) if is_ours else sb3_readout(agent, agent.get_vec_normalize_env(), False)
        if mdp is None:
            mdp = _own_states(agent)
        require_mdp(mdp)
        if (weights := readout.policy_weights(mdp)) is None:
            raise ValueError(NEEDS)
        table = weights.scores() if isinstance(weights, Actor) and not compact else weights.table()
        assert table is not None
        return table


def curve_points(agent: Agent, kept: Container[str] | None = None) -> Callable[[], dict[str, float]]:
    """A function that gives the few figures of a check that are cheap enough to follow during training.

    It may leave out those that are not to be `kept`.
    """
    task, mdp = own_task(agent), None
    with borrowed(0):
        with suppress(NoTableError):
            mdp = _table(task, agent.config.gamma)
        system = exact_system(agent, task)
    readout = AgentReadout(agent)
    actor = None if mdp is None else readout.policy_weights(mdp)
    weights = actor and taped_actor(agent, actor)

    def report(seed: int) -> CheckReport:
        if system is not None:
            return check_lqg(agent, system, seed)
        if mdp is not None:
            return _exact(readout, mdp, task.time_limit, Remedies(), weights)
        with lanes(AgentReadout(agent, seed), task, CURVE_STATES, seed) as play:
            return sampled_check(play, "", CURVE_STATES, CURVE_ROLLOUTS, Remedies(), is_brief=True)

    def points() -> dict[str, float]:
        seed = agent.steps  # So a resumed run samples as the unbroken one did.
        # Only the user's environment or network could draw from a global generator.
        generators = nullcontext() if mdp is not None and agent.network is None else borrowed(seed)
        with generators, suppress(Unsolvable):  # A policy with no value yet must not end the training.
            return report(seed).curve_points(kept)
        return {}

    return points


def _table(task: Task, gamma: float) -> MDP:
    """A table that lacks the mask, as Taxi's does, is small enough to be found again with it."""
    if not task.masking or task.mdp is not None:
        return toy_text_table(task, gamma) or task.table(gamma)
    with closing(task.make()) as env, borrowed(0):
        if isinstance(env.unwrapped, MDPEnv):
            return common_table(task.make, gamma)
        if not hasattr(env.unwrapped, "P"):
            return task.table(gamma)
        return from_simulator(task.make, gamma, mask_actions=task.masking.reads_info)


def _own_states(agent: Any) -> MDP:
    """A model with the agent's states. A Discrete space lists them, whatever the steps between them are."""
    if isinstance(agent, Agent):
        spaces = agent.observations.space, agent.actions.space
        if agent.task is not None and (agent.task.masking or agent.model or not agent.observations.discrete):
            with suppress(NoTableError):
                return _table(agent.task, agent.config.gamma)
        is_masked = agent.masked
    else:
        spaces, is_masked = (agent.observation_space, agent.action_space), is_sb3(agent, "MaskablePPO")
    seen, actions = spaces
    if is_masked or not (isinstance(seen, gym.spaces.Discrete) and isinstance(actions, gym.spaces.Discrete)):
        raise ValueError(NEEDS)
    state, action = np.divmod(np.arange(seen.n * actions.n), actions.n)
    shown = seen.start + np.arange(seen.n)
    return MDP.from_outcomes(state, action, state, 1, observations=shown, observation_space=seen)


def _way_to_exact(task: Task, error: NoTableError) -> Iterator[str]:
    if not isinstance(task.action_space, gym.spaces.Discrete):
        return
    if is_finite := isinstance(task.observation_space, gym.spaces.Discrete):
        yield str(error)
    if not (is_finite and "from_simulator" in str(error)):
        yield "if it has finitely many states, deep.check(agent, ml.from_simulator(env)) is exact"


def _exact(
    readout: Readout, mdp: MDP, time_limit: int | None, remedies: Remedies, weights: PolicyWeights | None
) -> ExactReport:
    policy, critic = readout.tables(mdp)
    report = check_tables(mdp, policy, critic, time_limit=time_limit, target=readout.target(mdp, policy))
    learning = replace(readout.learning(), weights=weights, remedies=remedies)
    return replace(report, learning=learning, notes=(learning.caveat,) if learning.caveat else ())
