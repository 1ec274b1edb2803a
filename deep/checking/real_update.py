"""The update as it is really run. With normalised advantages, clips and Adam, it can only be sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from deep.agent import Agent
from deep.checking.batch_cosines import batch_cosines
from deep.checking.readout import AgentReadout
from deep.checking.understudy import BLOCKS, rehearsing, understudy
from deep.configs.group_configs import GRPO
from deep.configs.on_policy_configs import A3C, AsyncAC, OnPolicyConfig
from deep.envs.tasks import Task, resolve_task
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import section
from mdp_lab.checking.noise import is_flat
from mdp_lab.exact.bellman import length
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import Values
from mdp_lab.reporting.intervals import Interval, cautious_interval
from mdp_lab.reporting.tabular import Sheet, Tabular


@dataclass(frozen=True, repr=False)
class RealUpdate(Tabular):
    """The mean `cosine` between grad J and all that the learner makes of one batch, over `batches` of them.

    `uphill` is the share of those updates whose cosine is above 0. One that moves nothing has a cosine of 0.
    An agent that `lacks_history` came without Adam's state, which the copy then learned afresh.
    """

    cosine: Interval[float]
    uphill: Interval[float]
    batches: int
    lacks_history: bool

    def _sheets(self) -> dict[str, Sheet]:
        rows = [{"figure": name, **vars(self)[name].to_json()} for name in ("cosine", "uphill")]
        return {"figures": Sheet.of_records(rows, f"the real update, sampled from {self.batches:,} batches")}

    def _figures(self) -> dict[str, object]:
        return {"batches": self.batches, "lacks_history": self.lacks_history}

    def __str__(self) -> str:
        lines = [
            f"as really run, optimiser included: sampled on {self.batches:,} batches, with [95% intervals]",
            f"one update has cosine {self.cosine} with the true gradient",
            f"the share of updates that point uphill is {self.uphill}",
        ]
        if self.lacks_history:
            lines.append("Adam's state was not saved, so the copy learned its own, and the run's may differ")
        return "\n".join(section("update", lines))


def update_sampler(
    agent: object, task: Task, truth: Values | None, states: int, seed: int
) -> Callable[[], Tabular] | None:
    """To be called when the figures are wanted, by when the agent may have trained on.

    None unless it is one of ours whose policy learns from fresh batches, and J has a gradient.
    """
    if not (isinstance(agent, Agent) and isinstance(agent.config, OnPolicyConfig | GRPO)):
        return None
    if agent.config.frozen or (truth is not None and is_flat(truth.finite)):
        return None
    if isinstance(agent.config, AsyncAC | A3C):
        return partial(_refuse, "it depends on the timing of the workers")
    if truth is not None and not agent.actions.discrete:
        return partial(
            _refuse, f"it cannot train on a table with {agent.actions.space}: check it without the table"
        )
    try:
        twin = understudy(agent, task if truth is None else resolve_task(truth.mdp, task.time_limit), seed)
    except (RuntimeError, TypeError) as error:
        return partial(_refuse, f"the networks cannot be copied: {error}")
    return (
        partial(batch_cosines, twin, states) if truth is None else partial(real_update, twin, truth, states)
    )


def real_update(twin: Agent, truth: Values, states: int) -> RealUpdate:
    with rehearsing(twin, states) as rehearsal:
        actor = AgentReadout(twin).policy_weights(truth.mdp)
        assert actor is not None  # It is not frozen.
        true = actor.pullback(finite_visits(truth)[:, None] * truth.policy * truth.finite.advantage)
        if not true.any():
            raise ValueError("the true gradient of its weights is 0")
        true /= length(true)
        batches = BLOCKS * rehearsal.warm_up(rehearsal.update)
        changes = (rehearsal.update() for _ in range(batches))
        cosines = np.array([change @ true / (length(change) or 1) for change in changes]).reshape(BLOCKS, -1)
        rehearsal.require_episodes()
    if not np.isfinite(cosines).all():
        raise ValueError("an update was not finite; try a lower lr")
    return RealUpdate(
        _mean(cosines, least=-1), _mean(1.0 * (cosines > 0), least=0), batches, rehearsal.lacks_history
    )


def _mean(blocks: Floats, least: float) -> Interval[float]:
    """Of figures no greater than 1. It allows for one more batch that is off by as much as the largest."""
    unseen = float(np.abs(blocks).max()) or 1.0
    found = cautious_interval(blocks.mean(axis=1), unseen=unseen / blocks.shape[1])
    return Interval(*(float(np.clip(x, least, 1)) for x in found))


def _refuse(reason: str) -> Tabular:
    raise ValueError(reason)
