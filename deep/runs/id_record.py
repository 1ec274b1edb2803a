"""What a Gymnasium id made when a run was saved, so that a later edit to it is noticed."""

from contextlib import closing, suppress
from typing import Any

import msgspec
import numpy as np

from deep.envs.env_signatures import signature
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Task
from deep.runs.typed_options import to_saved

STEPS = 24  # Per episode. Few, since a chaotic simulator magnifies another processor's rounding.
ROUNDING = 1e-4


class IdRecord(msgspec.Struct, forbid_unknown_fields=True):
    """The plain keywords that it was made with, how it played, and a digest of the user's code behind it."""

    keywords: dict[str, Any]
    play: list[float] | None
    code: str | None

    def difference(self, now: "IdRecord") -> str | None:
        """What shows that `now` is another environment. An edit to its code does not show that."""
        for key in sorted(self.keywords.keys() | now.keywords.keys()):
            if (old := self.keywords.get(key, "not given")) != (new := now.keywords.get(key, "not given")):
                return f"its keyword {key} was {old}, not {new}"
        if self.play and not (now.play and np.allclose(now.play, self.play, rtol=ROUNDING, atol=ROUNDING**2)):
            return "the same seeds and actions give other steps"
        return None


def id_record(task: Task) -> IdRecord:
    keywords = {}
    with borrowed(0), closing(task.make()) as env:
        for key, value in (env.spec.kwargs if env.spec else {}).items():
            with suppress(ValueError):  # Any other counts as code.
                keywords[key] = to_saved(value)
    found = signature(task, STEPS)
    return IdRecord(keywords, found.play, None if found.is_stock else found.made_of)
