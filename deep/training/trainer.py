"""Train an agent by name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from deep.agent import Agent
from deep.configs import configure
from deep.envs.tasks import EnvChoice, require_spaces, resolve_task
from deep.experience.collectors import task_of
from deep.networks.perceptrons import NetworkFactory
from deep.runs.description import Description
from deep.tape.company import has_company, in_step
from deep.tape.torch_modes import own_torch_settings
from deep.training.fine_tuning import InitChoice, as_agent, inherit, inherited_options
from deep.training.frozen_policy import adopt, frozen_options
from deep.training.recorder import train_and_record
from deep.training.rounds import Run
from deep.training.schedule import Stops, schedule_run
from deep.training.task_options import settled
from deep.training.weight_homes import WeightHomes
from mdp_lab.model.space_descriptions import describe, rebuild

if TYPE_CHECKING:
    from rich.progress import Progress


def train(
    agent: str,
    env: EnvChoice,
    steps: int | None = None,
    *,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    init: InitChoice | None = None,
    check_every: int | None = None,
    checkpoint_every: int | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    eval_env: EnvChoice | None = None,
    goal: float | None = None,
    progress: "bool | Progress" = False,
    env_options: dict[str, Any] | None = None,
    network: NetworkFactory | None = None,
    policy: Any = None,
    **options: Any,
) -> Agent:
    """Train the agent of that name on `env` for at least `steps` steps (100,000), from `seed` (0).

    `out` is a folder for the config, metrics and checkpoints. One that holds a run already is refused,
    unless `resume` goes on with that run or `overwrite` replaces it. On resuming, whatever is not given is
    as it was. `check_every` steps, the truth is added to `agent.history`, which leaves training unchanged.
    Checkpoints come about every 10 seconds, or `checkpoint_every` steps. `env_options` go to `gym.make`,
    or to the function that makes the environment.

    `eval_every` steps, `eval_episodes` (20) are played in `env` or `eval_env`, which also leaves training
    unchanged. The best agent is kept in `out`/best, and a mean return that reaches `goal` ends the run.
    `init` is a trained agent or its folder, whose weights and options this run starts from, at step 0.
    """
    stops = Stops(check_every, checkpoint_every, eval_every, eval_episodes, goal)
    schedule = schedule_run(out, resume, overwrite, steps, stops, eval_env)
    if schedule.resumes is not None:
        seed = schedule.resumes.seed if seed is None else seed
        env_options = schedule.resumes.env_options(env, env_options)
        options = schedule.resumes.options_for(agent) | options
        init = init if isinstance(init, Agent) else None  # The checkpoint has all that its folder could give.
    first = None if init is None else as_agent(init, network)
    seed = 0 if seed is None else seed
    with _started(agent, env, seed, env_options, network, policy, first, options, schedule.resumes) as run:
        train_and_record(run, schedule, progress, None if first is None else repr(first).strip("<>"))
    return run.agent


@contextmanager
def start(
    agent: str,
    env: EnvChoice,
    *,
    seed: int = 0,
    env_options: dict[str, Any] | None = None,
    network: NetworkFactory | None = None,
    policy: Any = None,
    init: InitChoice | None = None,
    **options: Any,
) -> Iterator[Run]:
    """A new run, for a loop of your own. Its environments and workers are closed when the block ends.

    >>> with start("a2c", "CartPole-v1", n_envs=4, rollout=25) as run:
    ...     [progress.steps for progress in run.advance(400, every=200)]
    [200, 400]
    """
    first = None if init is None else as_agent(init, network)
    with _started(agent, env, seed, env_options, network, policy, first, options) as run:
        run.take_edits = WeightHomes(run.agent.networks).bring_back
        yield run


@contextmanager
def _started(
    agent: str,
    env: EnvChoice,
    seed: int,
    env_options: dict[str, Any] | None,
    network: NetworkFactory | None,
    policy: Any,
    init: Agent | None,
    options: dict[str, Any],
    resumes: Description | None = None,
) -> Iterator[Run]:
    if isinstance(policy, str) and policy.endswith("Policy"):
        raise ValueError(f"leave out policy={policy!r}: the networks follow from the spaces, and from hidden")
    given = options
    if init is not None:
        if policy is not None:
            raise ValueError("init and policy exclude each other: policy is held fixed, and init learns on")
        options, network = inherited_options(agent, init) | given, network or init.network
    config = configure(agent, **(options if policy is None else frozen_options(agent, policy, options)))
    if network is not None:
        config.refuse_ignored("the network is your own", "hidden")
    task = resolve_task(env, config.time_limit, config.gamma if "gamma" in options else None, env_options)
    chosen = {name: value for name, value in options.items() if name in given or name == "gamma"}
    config = settled(config, task, chosen, resumes.options if resumes else None, network is not None)
    if trained := policy if isinstance(policy, Agent) else init:
        task = require_spaces(task, trained.observations.space, trained.actions.space)
    # Equal Dicts may list their keys in another order, and the weights go by the saved one.
    if resumes and describe(task.observation_space) != resumes.observation_space:
        saved = rebuild(resumes.observation_space)
        if saved == rebuild(describe(task.observation_space)):
            task = replace(task, observation_space=saved)
    with own_torch_settings(config.threads):
        made = Agent(config, task.observation_space, task.action_space, seed=seed, task=task, network=network)
        if not made.tapes_updates:
            config.refuse_ignored("only updates that are replayed from a recording have it", "bfloat16")
        if policy is not None:
            adopt(made, policy)
        if init is not None and resumes is None:
            inherit(made, init, given)
        with closing(resolve_name(config.recipe)(config, made)) as run:
            if has_company() and gains_by_company(made):
                run.loop = in_step(run.loop)
            yield run


def gains_by_company(agent: Agent) -> bool:
    """Whether it has recordings to share, and is light enough to be kept waiting for others."""
    config, task = agent.config, task_of(agent)
    is_light = config.threads == 1 and not config.convolves and not config.structure.get("workers")
    return agent.tapes_updates and is_light and task.vector is None
