"""Let a replay agent learn from one fixed buffer, so that only the learner is on trial."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.agent import Agent
from deep.configs import configure
from deep.configs.base import Count, checked
from deep.configs.off_policy_configs import CONFIGS, ReplayConfig
from deep.envs.tasks import EnvChoice
from deep.experience.batches import Steps
from deep.experience.replay_buffer import MASKS, SEEN
from deep.training.replay_loop import Replay
from deep.training.rounds import learn_from
from deep.training.trainer import start
from mdp_lab.arrays import Bools
from mdp_lab.sampling.batch import Batch

COLLECTING_OPTIONS = "buffer", "warmup", "train_every", "noise", "epsilon", "explore_steps"


def fit(agent: str, env: EnvChoice, experience: Batch, updates: int, **options: Any) -> Agent:
    """Make `updates` updates from `experience`, [T] consecutive steps. `env` is never stepped.

    Observations are as from `agent.encode`, or an MDP's states, and actions are the environment's own. For an
    environment with masks, give `deep.Steps`. The options are those of `train`, so `policy=` freezes the
    actor. `anneal` is on by default, which lets the critic settle.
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


def _encoded(agent: Agent, experience: Batch) -> Steps:
    """The experience with normalised actions, once it is known to fit the agent's spaces."""
    columns = {name: np.asarray(column) for name, column in Steps.of(experience).columns.items()}
    size = columns["rewards"].size
    if columns["rewards"].ndim != 1 or not size:
        shape = columns["rewards"].shape
        raise ValueError(f"experience must be [T] steps, at least 1, but its rewards have shape {shape}")
    has_masks = agent.masked and agent.model is None
    if any((name in columns) != has_masks for name in MASKS):
        wanted = "needs the masks: give deep.Steps(..., legal, next_legal)" if has_masks else "takes no masks"
        raise ValueError(f"experience of this environment {wanted}")
    stored, actions = agent.stored, agent.actions
    shapes = (
        dict.fromkeys(SEEN, stored.shape) | dict.fromkeys(MASKS, (actions.size,)) | {"actions": actions.shape}
    )
    for name, column in columns.items():
        if name in SEEN and stored.picture:
            column = columns[name] = stored.checked(column)
        if column.shape != (shape := (size, *shapes.get(name, ()))):
            raise ValueError(f"experience.{name} must have shape {shape}, got {column.shape}")
        is_index = name in SEEN and stored.discrete
        _require(name, column, np.isin(column, np.arange(stored.size)) if is_index else np.isfinite(column))
    columns |= {
        name: columns[name].astype(bool) for name in ("terminated", "truncated", *MASKS) if name in columns
    }
    columns |= {name: stored.cast(columns[name]) for name in SEEN}
    given, steps = columns["actions"], Steps(**columns)
    steps = replace(steps, actions=actions.encode(given), truncated=steps.cut, copies=None)
    if actions.maskable:
        _require("actions", given, given % 1 == 0)
    legal = steps.legal if agent.model is None else agent.model.legal(steps.observations)
    _require("actions", given, actions.allows(steps.actions, legal))
    if steps.next_legal is not None:  # An episode may end with no move.
        steps.next_legal[~actions.has_choice(steps.next_legal)] = True
    return steps


def _require(name: str, column: NDArray[Any], valid: Bools) -> None:
    if not valid.all():
        step = np.argwhere(~valid)[0, 0]
        raise ValueError(f"experience.{name}[{step}] is {column[step]}, which this environment cannot give")
