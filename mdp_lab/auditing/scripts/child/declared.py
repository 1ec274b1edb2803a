"""Find the discount and the lambda that the script says it uses, among the variables of its running code."""

import inspect
import re
from types import ModuleType

import torch

from mdp_lab.auditing.scripts.record import Declared

GAMMA = re.compile(r"gamma|discount|^g$|γ", re.IGNORECASE)
LAM = re.compile(r"(^|_)(lam|lamb?da|lambd|lmbda|lmb|tau)_?($|_)|gae", re.IGNORECASE)
DEPTH, MOST_MEMBERS = 3, 300


def declared_settings() -> Declared:
    found, seen = Declared(set(), set()), set()
    frames = [info.frame for info in inspect.stack(0) if not info.frame.f_globals["__name__"].startswith("mdp_lab")]
    level = [dict(frame.f_locals) for frame in frames]
    level += [frame.f_globals for frame in frames if frame.f_globals["__name__"] == "__main__"]
    for _ in range(DEPTH):
        members = [item for names in level for item in list(names.items())[:MOST_MEMBERS]]
        level = []
        for name, value in members:
            if isinstance(value, float | int) and not isinstance(value, bool) and 0 <= value <= 1:
                for pattern, numbers in zip((GAMMA, LAM), found, strict=True):
                    if pattern.search(str(name)):
                        numbers.add(float(value))
            elif id(value) not in seen and not isinstance(value, ModuleType | torch.optim.lr_scheduler.LRScheduler):
                seen.add(id(value))
                names = value if isinstance(value, dict) else inspect.getattr_static(value, "__dict__", None)
                level += [] if names is None else [value if names is value else dict(vars(value))]
    return found
