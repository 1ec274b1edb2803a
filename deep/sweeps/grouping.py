"""Choose the runs of a grid that train together.

A check's last bits depend on whether its run has company, so groups follow from the grid alone: never from
the number of workers, or from what has been recorded. One that was cut short starts again, so they are short.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from deep.sweeps.expansion import Setting
from deep.training.many_seeds import evenly

Member: TypeAlias = tuple[Setting, int]  # With its seed.

MOST_MEMBERS = 16
MOST_WORK = 2_000_000  # In steps of a long rollout: about ten seconds.
ROUND_WORK = 32  # What a round of learning adds, in the same unit.


def groups(settings: Sequence[Setting], seeds: Sequence[int]) -> Iterator[Sequence[Member]]:
    """In the order of their first seeds, so that a sweep that is stopped early has something of each kind."""
    alike: dict[object, list[Setting]] = defaultdict(list)
    for setting in settings:
        structure = repr(setting.variant.config.structure)
        alike[setting.columns["env"], setting.steps, setting.check_every, structure].append(setting)
    found = []
    for kin in alike.values():
        found += evenly([(setting, seed) for seed in seeds for setting in kin], _most_members(kin[0]))
    places = {seed: place for place, seed in enumerate(seeds)}
    return iter(sorted(found, key=lambda group: places[group[0][1]]))


def _most_members(setting: Setting) -> int:
    if not setting.joins_groups:
        return 1
    work = setting.steps * (1 + ROUND_WORK / (setting.variant.config.batch_steps or 1))
    return max(min(int(MOST_WORK / work), MOST_MEMBERS), 1)
