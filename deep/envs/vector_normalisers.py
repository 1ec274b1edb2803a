"""Keep what NormalizeObservation learns in a vector environment, as a single environment's wrapper would."""

from contextlib import closing, nullcontext
from copy import deepcopy
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation
from gymnasium.wrappers.utils import RunningMeanStd

from deep.envs.learned_statistics import NORMALISER, Statistics, statistics_of, teach
from deep.envs.tasks import Vector, vector_wrappers, with_generators
from mdp_lab.envs.births import Birth
from mdp_lab.envs.gym_internals import layers


class VectorNormaliser:
    """It may be around the vector or in each copy, and then the first copy's statistics are kept."""

    def __init__(self, env: Vector) -> None:
        around = gym.wrappers.vector.NormalizeObservation
        self._around = [layer for layer in vector_wrappers(env) if isinstance(layer, around)]
        self._copies = core if isinstance(core := env.unwrapped, SyncVectorEnv | AsyncVectorEnv) else None
        self.count = len(self._around)
        if (copies := self._copies) is not None:
            with (
                nullcontext(copies.envs[0])
                if isinstance(copies, SyncVectorEnv)
                else closing(copies.env_fns[0]()) as single
            ):
                self.count += sum(isinstance(layer, NormalizeObservation) for layer in layers(single))

    def statistics(self) -> Statistics:
        if self.count > 1:
            return {NORMALISER: "the vector environment had several, whose statistics are not kept"}
        single, birth = self._stand_in()
        vars(single.obs_rms).update(deepcopy(vars(self._moments())))
        return statistics_of(birth)

    def restore(self, statistics: Statistics) -> None:
        single, birth = self._stand_in()
        teach(birth, statistics)
        if self._around:
            self._around[0].obs_rms = single.obs_rms
        elif self._copies is not None:
            self._copies.set_attr("obs_rms", [deepcopy(single.obs_rms) for _ in range(self._copies.num_envs)])

    def _moments(self) -> RunningMeanStd:
        if self._around or self._copies is None:
            return self._around[0].obs_rms
        first: RunningMeanStd = self._copies.get_attr("obs_rms")[0]
        return first

    def _stand_in(self) -> tuple[NormalizeObservation[Any, Any, Any], Birth]:
        single = NormalizeObservation[Any, Any, Any](_Blank(self._moments().mean.shape))
        return single, Birth(with_generators(single))


class _Blank(gym.Env[Any, Any]):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space = self.action_space = gym.spaces.Box(0, 1, shape)
