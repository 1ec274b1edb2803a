"""The error in a critic's slope along the action, by Monte Carlo, where there is no closed form.

An actor that follows dQ/da is misled by this error alone: a constant added to Q does it no harm.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from deep.agent import Agent
from deep.checking.monte_carlo import SampledReport, SavedStates
from deep.checking.readout import AgentReadout
from deep.checking.replay_findings import ReplayFindings
from deep.checking.rollouts import Rollouts
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Task
from mdp_lab.arrays import Floats
from mdp_lab.reporting.intervals import student_interval

STEP = 0.1  # Each way from the action, where the bounds are -1 and 1.


def with_slope(report: SampledReport, agent: Agent, task: Task, seed: int) -> SampledReport:
    """The report, with the slope's error if the agent has a Q critic of Box actions that could be checked."""
    findings, saved = report.findings, report.states
    if not isinstance(findings, ReplayFindings) or saved is None or agent.actions.discrete:
        return report
    if not (readout := AgentReadout(agent, seed)).is_q:
        return report
    states, rollouts = saved.returns.shape
    with ExitStack() as stack:
        envs = [stack.enter_context(task.make()) for _ in range(states)]
        slopes = _secants(
            Rollouts(readout, envs, np.random.default_rng(seed)), readout, max(rollouts // 2, 2)
        )
    # The rollouts' own noise would pass for the critic's error, and for steepness, so it is taken off both.
    error = student_interval(slopes.errors**2 - slopes.noise, slopes.weights).root()
    size = student_interval(slopes.returns.mean(axis=1) ** 2 - slopes.noise, slopes.weights).root()
    return replace(report, findings=replace(findings, slope=error, true_slope=size.mean))


def _secants(play: Rollouts, readout: AgentReadout, pairs: int) -> SavedStates:
    """Slopes between two actions, either side of the policy's along a random direction."""
    space, episodes = readout.agent.actions, play.episodes("sample")
    visits = [episode.visit for episode in episodes if episode.visit]
    directions = play.rng.standard_normal((len(visits), space.size))
    directions *= STEP / np.linalg.norm(directions, axis=1, keepdims=True)
    centres = space.encode([visit.action for visit in visits])
    sides = [space.decode(centres + directions), space.decode(centres - directions)]
    spans = np.linalg.norm(space.encode(sides[0]) - space.encode(sides[1]), axis=1).clip(1e-6)

    def returns(actions: list[Floats], seed: int) -> Floats:
        """Both sides of a pair meet the same noise, which would otherwise drown their difference."""
        play.rng = np.random.default_rng(seed)
        readout.generator.manual_seed(seed)
        with borrowed(seed):
            return play.from_visits([replace(v, action=a) for v, a in zip(visits, actions, strict=True)])

    seeds = play.rng.integers(2**62, size=pairs).tolist()
    sampled = np.array([returns(sides[0], seed) - returns(sides[1], seed) for seed in seeds])
    above, below = (np.asarray(readout.estimate([v.observation for v in visits], side)) for side in sides)
    weights = np.array([episode.weight for episode in episodes])
    return SavedStates(weights, (above - below) / spans, (sampled / spans).T)
