"""Let a replay agent learn from one fixed buffer, so that only the learner is on trial."""

from dataclasses import replace
from typing import Any

import numpy as np

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import Count, checked
from deep.configs.off_policy_configs import CONFIGS, ReplayConfig
from deep.envs.tasks import EnvChoice
from deep.training.replay_loop import Replay
from deep.training.rounds import learn_from
from deep.training.trainer import start
from mdp_lab.sampling.batch import Batch

COLLECTING_OPTIONS = "buffer", "warmup", "train_every", "noise", "epsilon", "explore_steps"


def fit(agent: str, env: EnvChoice, experience: Batch, updates: int, **options: Any) -> Agent:
    """Make `updates` updates from `experience`, [T] consecutive steps. `env` is never stepped.

    Observations are indices from 0 or flat rows, and actions are the environment's own. The options are those
    of `train`, so `policy=` freezes the actor. `anneal` is on by default, which lets the critic settle.
    """
    if not isinstance(configure(agent), ReplayConfig):
        raise ValueError(f"{agent} has no buffer; these do: {', '.join(config.name for config in CONFIGS)}")
    if unused := [name for name in COLLECTING_OPTIONS if name in options]:
        raise ValueError(f"{unused[0]} would have no effect: nothing is collected")
    updates = checked("updates", updates, Count)
    options = {"anneal": True, "buffer": max(np.size(experience.rewards), 1)} | options
    with start(agent, env, **options) as run:
        replay = run.parts["replay"]
        assert isinstance(replay, Replay)
        replay.buffer.add(steps := _encoded(run.agent, experience))
        learn_from(run.agent, [(0, steps)], lambda: 0)
        for update in range(updates):
            run.anneal(1 - update / updates)
            run.agent.updates += replay.learn(1)
    if not all(weights.isfinite().all() for weights in run.agent.networks.parameters()):
        raise ValueError("training diverged: the weights are not finite; try a lower lr")
    return run.agent


def _encoded(agent: Agent, experience: Batch) -> Batch:
    """The experience with unit actions, once it is known to fit the agent's spaces."""
    steps = Batch(*map(np.asarray, vars(experience).values()))
    if steps.rewards.ndim != 1 or not len(steps.rewards):
        raise ValueError(
            f"experience must be [T] steps, at least 1, but its rewards have shape {steps.rewards.shape}"
        )
    spaces: dict[str, Any] = {"observations": agent.observations, "actions": agent.actions}
    spaces["next_observations"] = agent.observations
    for name, column in vars(steps).items():
        space = spaces.get(name)
        if column.shape != (shape := (len(steps.rewards), *(space.shape if space else ()))):
            raise ValueError(f"experience.{name} must have shape {shape}, got {column.shape}")
        valid = np.isfinite(column)
        if space and space.discrete:
            valid = np.isin(column, np.arange(space.size) + (space.space.start if name == "actions" else 0))
        if not valid.all():
            step = np.argwhere(~valid)[0, 0]
            raise ValueError(
                f"experience.{name}[{step}] is {column[step]}, which this environment cannot give"
            )
    flags = {name: getattr(steps, name).astype(bool) for name in ("terminated", "truncated")}
    return replace(steps, actions=agent.actions.encode(steps.actions), **flags)
