"""Carry Gymnasium's registry to a process that did not run the code that filled it."""

import os
import pickle
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector.utils import CloudpickleWrapper


class Registrations:
    """The ids registered so far. Each is packed apart, so that one that cannot travel spoils no other."""

    def __init__(self) -> None:
        self._process, self._packed = os.getpid(), []
        for spec in gym.registry.values():
            with suppress(Exception):
                maker: Any = spec.entry_point
                if isinstance(maker, str) and maker.startswith("__main__:"):  # The worker's is another.
                    maker = load_env_creator(maker)
                parcel: Any = replace(spec, entry_point=maker)
                self._packed.append(pickle.dumps(CloudpickleWrapper(parcel)))

    def install(self) -> None:
        if os.getpid() == self._process:
            return
        warnings.filterwarnings("ignore", ".*Overriding environment")  # Their modules register them again.
        for packed in self._packed:
            with suppress(Exception):
                spec = pickle.loads(packed).fn
                gym.registry[spec.id] = spec
