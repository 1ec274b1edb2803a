"""Train an agent by name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import torch

from deep.agent import Agent
from deep.agents import configure
from deep.frozen_policy import adopt, frozen_options
from deep.loops import Run
from deep.networks import NetworkFactory
from deep.tasks import EnvChoice, resolve_task


def train(
    agent: str,
    env: EnvChoice,
    steps: int = 100_000,
    *,
    seed: int = 0,
    network: NetworkFactory | None = None,
    policy: Any = None,
    **options: Any,
) -> Agent:
    """Train the agent of that name on `env` for at least `steps` steps."""
    with start(agent, env, seed=seed, network=network, policy=policy, **options) as run:
        for _ in run.advance(steps):
            pass
    return run.agent


@contextmanager
def start(
    agent: str,
    env: EnvChoice,
    *,
    seed: int = 0,
    network: NetworkFactory | None = None,
    policy: Any = None,
    **options: Any,
) -> Iterator[Run]:
    """A new run, for a loop of your own. Its environments and workers are closed when the block ends.

    >>> with start("a2c", "CartPole-v1", n_envs=4, rollout=25) as run:
    ...     [progress.steps for progress in run.advance(400, every=200)]
    [200, 400]
    """
    config = configure(agent, **(options if policy is None else frozen_options(agent, policy, options)))
    if network is not None:
        config.refuse_ignored("the network is your own", "hidden")
    task = resolve_task(env, config.time_limit, config.gamma if "gamma" in options else None)
    if task.mdp is not None:
        config = replace(config, gamma=task.mdp.gamma)
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(config.threads)
    try:
        made = Agent(config, task.observation_space, task.action_space, seed=seed, task=task, network=network)
        if policy is not None:
            adopt(made, policy)
        with closing(resolve_name(config.recipe)(made, made.seed)) as run:
            yield run
    finally:
        torch.set_num_threads(callers_threads)
