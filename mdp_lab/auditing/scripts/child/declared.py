"""Find the discount and the lambda that the script says it uses, among the variables of its running code."""

import inspect
import re
from types import ModuleType

import torch

from mdp_lab.auditing.scripts.record import Declared

GAMMA = re.compile(r"(?!.*(lr|sched|decay|focal)).*(gamma|discount|γ)", re.IGNORECASE)
LAM = re.compile(
    r"_?(gae_?|td_?)?(lam|lamb?da|lambd|lmbda|lmb|λ)(_|_gae)?$|gae(_tau|_param\w*)?$", re.IGNORECASE
)
DEPTH, MOST_MEMBERS = 3, 300


def declared_settings() -> Declared:
    found, seen = Declared(set(), set()), set()
    frames = [info.frame for info in inspect.stack(0)]
    level = [dict(frame.f_locals) for frame in frames if frame.f_globals.get("__package__") != __package__]
    level += [frame.f_globals for frame in frames if frame.f_globals.get("__name__") == "__main__"]
    for _ in range(DEPTH):
        members = [item for names in level for item in list(names.items())[:MOST_MEMBERS]]
        level = []
        for name, value in members:
            if isinstance(value, float | int) and not isinstance(value, bool) and 0 <= value <= 1:
                for pattern, numbers in zip((GAMMA, LAM), found, strict=True):
                    if pattern.match(str(name)):
                        numbers.add(float(value))
            elif id(value) not in seen:
                seen.add(id(value))
                level.append(_members(value))
    return found


def _members(value: object) -> dict[str, object]:
    """A scheduler's gamma is not the learner's, and nor is that of an environment's reward normaliser."""
    if isinstance(value, dict):
        return value
    if isinstance(value, ModuleType | torch.optim.lr_scheduler.LRScheduler) or {"step", "reset"} <= {
        *dir(type(value))
    }:
        return {}
    try:
        return dict(vars(value))
    except TypeError:
        return {}
