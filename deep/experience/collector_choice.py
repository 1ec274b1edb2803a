"""Pick the quickest collector for an agent's task."""

from typing import TypeAlias

from deep.agent import Agent
from deep.envs.native_copies import has_native_copies
from deep.experience.collectors import Collector, task_of
from deep.experience.native_collector import FEWEST_COPIES, FEWEST_STEPS, NativeCollector
from deep.experience.table_collector import TableCollector, acts_by_look
from deep.experience.toy_text_collector import ToyTextCollector, toy_text_table
from deep.experience.vector_collector import VectorCollector
from deep.tape.company import has_company

AnyCollector: TypeAlias = Collector | TableCollector | ToyTextCollector

STATES_PER_STEP = 20  # A step of an environment costs about as much as this many rows of the policy's table.
TABLE_OVERHEAD = 100  # And reading the table at all costs as much as this many.


def open_collector(
    agent: Agent, n_envs: int, rollout: int | None, seed: int, workers: int = 0
) -> AnyCollector:
    """For batches of `rollout` steps per copy, or of whole episodes if that is None."""
    task = task_of(agent)
    rows = agent.observations.size if task.mdp is None else task.mdp.n_states
    if (model := acts_by_look(agent)) is not None:  # A picture is as dear as a step.
        rows = len(model.looks[0]) * (STATES_PER_STEP if agent.observations.picture else 1)
    if TABLE_OVERHEAD + rows <= STATES_PER_STEP * n_envs * (rollout or task.time_limit or 1):
        if task.mdp is not None and not workers:
            return TableCollector(agent, n_envs, seed)
        if agent.observations.discrete and (mdp := toy_text_table(task, agent.config.gamma)):
            return ToyTextCollector(agent, n_envs, seed, workers, mdp)
    return open_stepper(agent, n_envs, seed, workers, rollout or 0)


def open_stepper(agent: Agent, n_envs: int, seed: int, workers: int = 0, steps: int = 1) -> Collector:
    """One that takes any actions, `steps` at a time. A vector environment has its own copies."""
    task = task_of(agent)
    if task.vector is not None:
        return VectorCollector(agent, task.vector.size, seed)
    may_pay = has_company() or (n_envs >= FEWEST_COPIES and steps >= FEWEST_STEPS)
    if may_pay and not workers and has_native_copies(task):
        return NativeCollector(agent, n_envs, seed)
    return Collector(agent, n_envs, seed, workers)
