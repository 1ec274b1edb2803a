"""Play whole episodes, and leave the agent and every random generator as they were."""

import warnings
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch

from deep.agent import Agent
from deep.envs.fresh_starts import core_carries_over
from deep.envs.global_generators import borrowed
from deep.envs.simulators import Outcomes, Position, Simulators
from deep.envs.tasks import LONGEST_DEFAULT_LIMIT, Env, EnvChoice, Task, require_spaces, resolve_task
from deep.evaluation.score import Score
from deep.evaluation.video import filming
from deep.serving.wrapper_statistics import require_normaliser
from deep.tape.torch_modes import own_torch_settings
from mdp_lab.envs.gym_internals import layers
from mdp_lab.validation import shown, whole_number

EPISODES = 20
MOST_EPISODES = 10**7
COPIES = 10  # Of the environment, which share each forward pass.
EVALUATING = 3  # Keeps these seeds apart from those of training, which come from the same number.
AFRESH = (
    "keeps something between episodes, and an evaluation plays only the first episodes of new copies. "
    "Keep running statistics in a wrapper, and draw each episode's task in reset, from self.np_random"
)


def evaluate(
    agent: Agent,
    env: EnvChoice | None = None,
    episodes: int = EPISODES,
    deterministic: bool = True,
    seed: int = 0,
    *,
    video: str | PathLike[str] | None = None,
    env_options: dict[str, Any] | None = None,
    time_limit: int | None = None,
) -> Score:
    """The agent's returns on its own environment or on `env`, with what its wrappers learned in training.

    `video` is an .mp4 file for the first episode. With no time limit, an episode is cut at 10,000 steps.
    """
    if not isinstance(agent, Agent):
        raise ValueError(f"expected an agent from deep.train or deep.load, not {shown(agent)}")
    episodes = whole_number(episodes, "episodes", 1, MOST_EPISODES)
    seed = whole_number(seed, "seed", 0, 2**62)
    time_limit = None if time_limit is None else whole_number(time_limit, "time_limit")
    with own_torch_settings(agent.config.threads), borrowed(seed), ExitStack() as stack:
        task = evaluation_task(agent, env, env_options, time_limit)
        film = [] if video is None else [stack.enter_context(filming(video))]
        meters: list[_Meter] = []

        def make() -> Env:
            made = _metered(task.make(), meters)
            if task.time_limit is None:
                made = gym.wrappers.TimeLimit(made, LONGEST_DEFAULT_LIMIT)
            return film.pop()(made) if film else made

        first, *seeds = np.random.default_rng([seed, EVALUATING]).integers(2**31, size=1 + COPIES).tolist()
        # Only a copy numbered 0 speaks of an unused mask, which a run has done already.
        with closing(Simulators(replace(task, make=make), seeds[:episodes], first=1)) as copies:
            generator = torch.Generator(agent.device).manual_seed(first)
            returns, lengths = _play(agent, copies, meters, episodes, deterministic, generator)
        if core_carries_over(task.make, type(copies.envs[0].unwrapped)):
            warnings.warn(f"{task.name} {AFRESH}", stacklevel=2)
    notes = []
    if task.time_limit is None and (cut := lengths.count(LONGEST_DEFAULT_LIMIT)):
        notes.append(f"{cut:,} episodes were cut at {LONGEST_DEFAULT_LIMIT:,} steps; time_limit changes that")
    return Score(np.array(returns), np.array(lengths), tuple(notes))


class _Meter(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up the rewards that pass through it."""

    total = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self.total += float(outcome[1])
        return outcome

    def take(self) -> float:
        total, self.total = self.total, 0.0
        return total


def _metered(env: Env, meters: list[_Meter]) -> Env:
    """Beneath any NormalizeReward, since its scale drifts in training and would make scores incomparable."""
    scalers = [layer for layer in layers(env) if isinstance(layer, gym.wrappers.NormalizeReward)]
    meters.append(meter := _Meter(scalers[-1].env if scalers else env))
    if not scalers:
        return meter
    scalers[-1].env = meter
    return env


def _play(
    agent: Agent,
    copies: Simulators,
    meters: list[_Meter],
    episodes: int,
    deterministic: bool,
    generator: torch.Generator,
) -> tuple[list[float], list[int]]:
    """Each copy's episodes are fixed beforehand. Taking the first to end would favour the short ones."""
    n = len(copies.envs)
    returns, lengths, playing = [0.0] * episodes, np.zeros(episodes, int), np.arange(n)
    now: Position | Outcomes = copies.reset()
    while (active := playing < episodes).any():
        now = copies.step(agent.choose(now.observations, deterministic, generator, now.legal), active)
        lengths[playing[active]] += 1
        for index in np.flatnonzero(now.terminated | now.truncated):
            returns[playing[index]] = meters[index].take()
            playing[index] += n
    return returns, lengths.tolist()


def evaluation_task(
    agent: Agent, env: EnvChoice | None, options: dict[str, Any] | None = None, time_limit: int | None = None
) -> Task:
    own = agent.untrained_task
    if env is None:
        if own is None:
            raise ValueError("a run folder holds no code, so pass this agent's environment as env (or --env)")
        if not (options or time_limit):
            return require_spaces(agent.with_statistics(own), agent.observations.space, agent.actions.space)
        if options and own.env_id is None:
            raise ValueError(f"to make {own.name} with other options, pass it as env (or --env)")
        env = own.env_id or own.mdp or own.make
        options = own.options | (options or {}) if own.env_id else None
    task = resolve_task(env, time_limit or agent.config.time_limit, agent.config.gamma, options)
    task = task.obeying_info(agent.config.mask_actions)
    require_normaliser(task, agent.learned)
    return require_spaces(agent.with_statistics(task), agent.observations.space, agent.actions.space)
