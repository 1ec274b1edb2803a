"""What an environment's wrappers learned in training, such as running means. It belongs to the agent."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from deep.envs.tasks import Env, with_generators
from deep.envs.wrapper_parameters import keep_new_parameters, made_with
from mdp_lab.envs.births import Birth
from mdp_lab.envs.gym_internals import freeze_statistics, may_learn
from mdp_lab.envs.keepers import Keeper, generators
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.plain_snapshots import from_plain, to_plain
from mdp_lab.envs.special_kinds import CHANCE

# For each wrapper that may learn, what has changed in it since it was made, or why that cannot be saved.
Statistics: TypeAlias = dict[str, Any]

NORMALISER = "NormalizeObservation"
NORMALISERS = NORMALISER, "NormalizeReward"
VERSION_1: Statistics = dict.fromkeys(
    NORMALISERS,
    "format version 1 keeps it only for resuming, so resume the run for a few steps",
)


class Learned:
    """`latest` asks the training environments while there are any."""

    def __init__(self) -> None:
        self.latest: Callable[[], Statistics] = dict

    def __getstate__(self) -> dict[str, Any]:
        return {"latest": self.latest().copy}


@dataclass(frozen=True)
class TrainedMaker:
    """Makes environments that carry the statistics. Gymnasium's normalisers then hold them still."""

    make: Callable[[], Env]
    learned: Learned

    def __call__(self) -> Env:
        env = self.make()
        if statistics := self.learned.latest():
            for wrapper in teach(Birth(with_generators(env)), statistics):
                freeze_statistics(wrapper)
        return env


def statistics_of(birth: Birth) -> Statistics:
    found: Statistics = {}
    for name, layer in birth.layers.items():
        if may_learn(layer):
            try:
                saved = to_plain(Keeper(birth, only=[name]).save())
                found[name] = saved | {"made_with": made_with(birth, name)}
            except Unsaveable as error:
                found[name] = str(error)
    return found


def of_normalisers(statistics: Statistics) -> Statistics:
    return {name: saved for name, saved in statistics.items() if name in NORMALISERS}


def teach(birth: Birth, statistics: Statistics) -> list[Env]:
    """Give a new environment's wrappers what their namesakes learned, but not their draws. Returns them."""
    before, taught = {path: CHANCE.position(one) for path, one in generators(birth.env).items()}, []
    for name in filter(birth.layers.__contains__, statistics):
        try:
            _teach_one(birth, name, statistics[name])
            taught.append(birth.layers[name])
        except Unsaveable as error:
            warnings.warn(
                f"{name} starts without anything that it learned in training: {error}", stacklevel=3
            )
    for path, generator in generators(birth.env).items():
        if path in before:
            CHANCE.move(generator, before[path])
        else:
            CHANCE.seed(generator, int(np.random.default_rng().integers(2**63)))
    return taught


def _teach_one(birth: Birth, name: str, saved: dict[str, Any] | str) -> None:
    if isinstance(saved, str):
        raise Unsaveable(saved)
    try:
        Keeper(birth, only=[name]).restore(from_plain([saved], [birth])[0])
    except Unsaveable:
        raise
    except (ValueError, LookupError) as error:
        raise ValueError(f"{name} is not the wrapper that this agent was trained with: {error!r}") from error
    keep_new_parameters(birth, name, saved["made_with"])
