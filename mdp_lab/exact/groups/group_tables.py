"""Groups side by side: several estimators at one size, or one estimator at several sizes."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mdp_lab.estimators.groups import NAMES, Group, check_group
from mdp_lab.estimators.stale_ratios import NAMED, Ratios
from mdp_lab.exact.gradients.tuning import TIED
from mdp_lab.exact.groups.group_gradient import LARGEST_GROUP, group_moments
from mdp_lab.exact.groups.group_result import SHOWN, GroupMoments
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import whole_number

HEADER = "estimator", "size", "groups", "bias", "variance", "cosine", "alignment", "silent"
LEGEND = """\
cosine     between the mean gradient and the true one
alignment  the same for one batch's gradient, so it counts the noise too; higher is better
silent     the share of groups whose weights are all 0, so that they teach nothing"""


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison(Tabular):
    """One group's moments, by label, for a batch of `episodes`. `refused` says why any is missing."""

    moments: dict[str, GroupMoments]
    episodes: int
    refused: dict[str, str]

    @property
    def alignment(self) -> dict[str, float]:
        """That of a batch of as many whole groups as fit."""
        return {label: m.alignment(self.episodes // m.group.size) for label, m in self.moments.items()}

    @property
    def best(self) -> int:
        """The size of the best aligned group; the first, if several tie or the true gradient is 0."""
        alignment = self.alignment
        top = max(alignment.values())
        label = next(label for label, x in alignment.items() if math.isnan(x) or x >= top - TIED * abs(top))
        return self.moments[label].group.size

    def table(self) -> ResultTable:
        rows = [
            (
                label,
                m.group.size,
                self.episodes // m.group.size,
                m.bias,
                m.variance,
                m.cosine,
                aligned,
                m.silent,
            )
            for (label, m), aligned in zip(self.moments.items(), self.alignment.values(), strict=True)
        ]
        title = f"one group's gradient, and its alignment in batches of {self.episodes:,} episodes"
        if len({row[1] for row in rows}) > 1 and not math.isnan(rows[0][6]):
            title += f": best in groups of {self.best}"
        return ResultTable(HEADER, rows, title)

    def start_table(self) -> ResultTable:
        """Each start's weight under each estimator, for a few starts from the hardest to the easiest."""
        tables = [m.table(SHOWN) for m in self.moments.values()]
        rows = [
            (same[0][0], same[0][2], *(row[3] for row in same))
            for same in zip(*(t.rows for t in tables), strict=True)
        ]
        title = f"how much each start counts in the mean gradient (1 is unbiased)   {tables[0].title}".strip()
        return ResultTable(("start", "mean return", *self.moments), rows, title)

    def _json(self) -> dict[str, Any]:
        rows = [
            dict(zip(HEADER, row, strict=True)) | {"starts": found.to_json()["starts"]}
            for row, found in zip(self.table().rows, self.moments.values(), strict=True)
        ]
        return {"episodes": self.episodes, "groups": rows, "refused": self.refused}

    def _sheets(self) -> dict[str, Sheet]:
        starts = [
            {HEADER[0]: label, **row}
            for label, found in self.moments.items()
            for row in found._sheets()["starts"].records()
        ]
        return {"groups": Sheet.of(self.table()), "starts": Sheet.of_records(starts, labels=2)}

    def _page(self) -> list[str | Sheet]:
        return [Sheet.of(self.table()), Sheet.of(self.start_table()), *self._notes()]

    def _notes(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for label, reason in self.refused.items():
            reasons.setdefault(reason, []).append(label)
        return [printable(f"no exact form for {', '.join(labels)}: {why}") for why, labels in reasons.items()]

    def __str__(self) -> str:
        return "\n\n".join([str(self.table()), LEGEND, str(self.start_table()), *self._notes()])


def compare_groups(
    mdp: MDP,
    policy: Any,
    size: int,
    episodes: int | None = None,
    *,
    scores: Any = None,
    behaviour: Any = None,
) -> GroupComparison:
    """The named estimators, in batches of `episodes`, or of one group. With a `behaviour`, the ratios too."""
    size = whole_number(size, "size", least=2)
    episodes = size if episodes is None else whole_number(episodes, "episodes", least=size)
    variants: Any = NAMES.items()
    groups = {name: Group(size, *options) for options, name in variants}
    rows = {name: (group, NAMED["token"]) for name, group in groups.items()}
    if behaviour is not None:
        rows = {f"RLOO, {level} ratios": (groups["RLOO"], NAMED[level]) for level in ("token", "sequence")}
        rows = {"RLOO, no ratios": (groups["RLOO"], NAMED["none"]), **rows}
        rows |= {f"{name}, PPO's clip": (groups[name], NAMED["ppo"]) for name in ("Dr. GRPO", "GRPO", "DAPO")}
        rows |= {"CISPO": (groups["DAPO"], NAMED["cispo"]), "GSPO": (groups["GRPO"], NAMED["gspo"])}
    return _compared(mdp, policy, rows, episodes, scores, behaviour)


def best_group_size(
    mdp: MDP,
    policy: Any,
    group: Callable[[int], Group] | Group,
    episodes: int,
    *,
    sizes: Iterable[int] | None = None,
    scores: Any = None,
    behaviour: Any = None,
    ratios: Ratios | str = "token",
) -> GroupComparison:
    """Split a budget of `episodes` into groups of each size. The best has the best aligned gradient.

    `group` is a function of the size, such as `GRPO`, or a `Group` whose size is to vary. By default the
    sizes are the budget's divisors from 2; a budget with few of them also gets the powers of 2.
    """
    episodes = whole_number(episodes, "episodes", least=2, most=LARGEST_GROUP)
    if sizes is None:
        sizes = [size for size in range(2, episodes + 1) if episodes % size == 0]
        if len(sizes) < math.log2(episodes):
            sizes = sorted({*sizes, *(2**k for k in range(1, episodes.bit_length()))})
    rows = {}
    for size in (whole_number(size, "a size", most=episodes) for size in sizes):
        if not callable(group):
            check_group(group)
        check_group(sized := group(size) if callable(group) else replace(group, size=size))
        rows[f"{sized.name}({size})"] = sized, ratios
    if not rows:
        raise ValueError("there are no sizes to choose from")
    return _compared(mdp, policy, rows, episodes, scores, behaviour)


def _compared(
    mdp: MDP,
    policy: Any,
    rows: Mapping[str, tuple[Group, Ratios | str]],
    episodes: int,
    scores: Any,
    behaviour: Any,
) -> GroupComparison:
    moments, refused = {}, {}
    for label, (group, ratios) in rows.items():
        try:
            moments[label] = group_moments(mdp, policy, group, scores, behaviour=behaviour, ratios=ratios)
        except TooLargeError as error:
            refused[label] = str(error)
    if not moments:
        raise TooLargeError(next(iter(refused.values())))
    return GroupComparison(moments, episodes, refused)
