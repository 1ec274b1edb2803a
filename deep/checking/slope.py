"""The error in a critic's slope along the action, by Monte Carlo, where there is no closed form.

An actor that follows dQ/da is misled by this error alone: a constant added to Q does it no harm.
"""

from dataclasses import replace

import numpy as np

from deep.actions.action_spaces import Actions
from deep.checking.branches import SavedStates, draw_visit, roll_out
from deep.checking.monte_carlo import SampledReport
from deep.checking.readout import Readout
from deep.checking.replay_findings import ReplayFindings
from deep.checking.rollouts import Rollouts
from deep.envs.global_generators import borrowed
from mdp_lab.arrays import Floats

STEP = 0.1  # Each way from the action, where the bounds are -1 and 1.


def with_slope(report: SampledReport, play: Rollouts, states: int) -> SampledReport:
    """The report, with the slope's error if the agent has a Q critic of Box actions that could be checked."""
    findings, saved, lanes = report.findings, report.states, len(play.envs)
    if not isinstance(findings, ReplayFindings) or saved is None:
        return report
    readout, space = play.readout, Actions.of(play.envs[0].action_space)
    if space.discrete or not readout.is_q:
        return report
    pairs = max(saved.returns.shape[1] // 2, 2)
    rounds = [_secants(play, readout, space, pairs) for _ in range(max(len(saved.weights), states) // lanes)]
    by_lane = (np.stack(parts, axis=1) for parts in zip(*rounds, strict=True))
    slopes = SavedStates(*(part.reshape(-1, *part.shape[2:]) for part in by_lane))
    error, size = (
        one.average(one.in_units(one.unit).squares, lanes).root().times(one.unit)
        for one in (slopes, slopes._replace(critic=0 * slopes.critic))
    )
    return replace(report, findings=replace(findings, slope=error, true_slope=size.mean))


def _secants(play: Rollouts, readout: Readout, space: Actions, pairs: int) -> SavedStates:
    """In each lane, the slope between two actions, either side of the policy's along a random direction."""
    visits = play.together([draw_visit(play, env) for env in play.envs])
    directions = play.rng.standard_normal((len(visits), space.size))
    directions *= STEP / np.linalg.norm(directions, axis=1, keepdims=True)
    centres = space.encode([visit.action for visit in visits])
    sides = [space.decode(centres + directions), space.decode(centres - directions)]
    spans = np.linalg.norm(space.encode(sides[0]) - space.encode(sides[1]), axis=1).clip(1e-6)

    def returns(actions: list[Floats], seed: int) -> Floats:
        """Both sides of a pair meet the same noise, which would otherwise drown their difference."""
        play.rng = np.random.default_rng(seed)
        readout.reseed(seed)
        with borrowed(seed):
            starts = zip(play.envs, visits, actions, strict=True)
            return np.array(play.together([roll_out(play, *start) for start in starts]))

    seeds = play.rng.integers(2**62, size=pairs).tolist()
    sampled = np.array([returns(sides[0], seed) - returns(sides[1], seed) for seed in seeds])
    above, below = (np.asarray(readout.estimate([v.observation for v in visits], side)) for side in sides)
    weights = np.array([visit.weight for visit in visits])
    return SavedStates(weights, (above - below) / spans, (sampled / spans).T)
