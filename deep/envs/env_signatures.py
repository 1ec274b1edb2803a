"""What tells an environment from an edited one: how it plays, and what it is made of.

Neither is enough alone. Play sees any cause, such as a compiled library or a database, but seldom reaches a
distant goal. The ingredients cover every branch, but only what Python can see.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gymnasium.envs.registration import load_env_creator

from deep.actions.action_spaces import Actions
from deep.envs.global_generators import borrowed
from deep.envs.ingredients import Ingredients, digest, is_users_file
from deep.envs.spaces import Observations
from deep.envs.tasks import Env, Task
from mdp_lab.envs.gym_internals import layers

EPISODES = 8
MOST_COPIES = 6  # That are played, if the first two differ in any way.
UNREPEATABLE = "two copies of it play differently from one seed"


@dataclass(frozen=True)
class Signature:
    """`play` is None if two copies played differently. `doubt` says why an edit could go unseen.

    `is_stock` says that no code or file of the user's was met, and `sources` are the modules that were.
    """

    play: list[float] | None
    made_of: str
    doubt: str | None
    is_stock: bool
    sources: set[Path]


def signature(task: Task, steps: int, given: object = None, attributes: bool = False) -> Signature:
    """Play two copies alike, for `steps` per episode at most, and look into their code and what was `given`.

    `attributes` looks into the copies too. What differs between the two, such as a clock or a log that they
    write, is no part of the signature.
    """

    def trial() -> tuple[list[float], Ingredients]:
        with borrowed(0), closing(task.make()) as env:
            return _played(task, env, steps), Ingredients(given, _code(env), env if attributes else None)

    play, first = trial()
    stamps = {path: _stamp(path) for path in first.named_paths().values()}
    again, second = trial()
    inputs = {name: path for name, path in second.named_paths().items() if stamps.get(path) == _stamp(path)}
    if play == again and first.facts != second.facts:  # A clock, or two random layouts that start alike?
        others = (trial()[0] for _ in range(2, MOST_COPIES))
        again = next((other for other in others if other != play), play)
    if attributes and play != again:  # Then which of them agree is a matter of luck.
        return replace(signature(task, steps, given), play=None, doubt=UNREPEATABLE)
    doubt = None if play == again else UNREPEATABLE
    if not second.complete:
        doubt = "it holds too much to look through"
    made_of = _digest(dict(first.facts.items() & second.facts.items()), inputs)
    has_own_data = any(path.is_file() and is_users_file(path) for path in inputs.values())
    is_stock = not (second.has_own_code or second.sources or has_own_data)
    return Signature(play if play == again else None, made_of, doubt, is_stock, second.sources)


def made_of(value: object) -> str:
    """A digest that is the same in every process, and follows edits to the data and code behind `value`."""
    with borrowed(0):
        found = Ingredients(value)
    return _digest(found.facts, found.named_paths())


def _code(env: Env) -> list[object]:
    """Its classes, and the function and keywords that its id stands for."""
    code: list[object] = [type(layer) for layer in layers(env)]
    if (spec := env.unwrapped.spec) is not None:
        code += spec.kwargs, spec.entry_point
        with suppress(Exception):  # A spec that was written by hand may name anything.
            code.append(load_env_creator(str(spec.entry_point)))
    return code


def _played(task: Task, env: Env, steps: int) -> list[float]:
    """Three weighted sums for each episode of seeded, random actions: of observations, rewards and ends."""
    observations, actions = Observations(task.observation_space), Actions.of(task.action_space)
    rng, sums = np.random.default_rng(0), np.zeros((EPISODES, 3))
    weights = rng.uniform(1, 2, observations.shape)
    with suppress(Exception):  # Training will meet it too, and report it.
        env.action_space.seed(0)
        env.observation_space.seed(1)
        for episode in range(EPISODES):
            seen, info = env.reset(seed=episode)
            sums[episode, 0] = np.sum(weights * observations.encode(seen))
            for action, weight in zip(
                actions.decode(actions.random(rng, steps)), rng.uniform(1, 2, steps), strict=True
            ):
                legal = task.masking.allowed(actions, env, info, action)
                seen, reward, terminated, truncated, info = env.step(legal)
                outcome = (
                    np.sum(weights * observations.encode(seen)),
                    float(reward),
                    1 + terminated + 2 * truncated,
                )
                sums[episode] += weight * np.array(outcome)
                if terminated or truncated:
                    break
    return list(np.nan_to_num(sums).ravel().tolist())


def _digest(facts: dict[bytes, str], paths: dict[tuple[str, int], Path]) -> str:
    contents = [(name, list(_contents(path))) for name, path in sorted(paths.items())]
    return digest(repr([sorted(facts.items()), contents]).encode())


def _files(path: Path) -> list[Path]:
    """A file, or those that lie directly in a folder."""
    with suppress(OSError):
        return [file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.is_file()]
    return []


def _stamp(path: Path) -> list[tuple[str, int, int]]:
    return [(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in _files(path)]


def _contents(path: Path) -> Iterator[tuple[str, str]]:
    for file in _files(path):
        with suppress(OSError), file.open("rb") as opened:
            yield file.name, hashlib.file_digest(opened, "sha256").hexdigest()
