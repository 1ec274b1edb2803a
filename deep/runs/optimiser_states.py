"""The state of an agent's optimisers, by role, kept for as long as the agent is. A check starts from it."""

from collections.abc import Mapping
from typing import TypeAlias
from weakref import WeakKeyDictionary

from torch import Tensor

from deep.runs.parts import Part

States: TypeAlias = Mapping[str, Mapping[str, Tensor]]

OPTIMISER_STATES: WeakKeyDictionary[Part, States] = WeakKeyDictionary()
