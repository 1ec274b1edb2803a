"""The results of some studies: as text, as JSON, as a table for a manual, and as a folder with a page."""

import os
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.atomic import replacing
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.strict_json import strict_json
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claims import Study
from mdp_lab.studies.judging import Finding
from mdp_lab.studies.lessons import Lesson, lessons

FORMAT, VERSION = "mdp-lab study", 2
WIDTH = 110
PAGE, DATA = "index.html", "results.json"
# How each of our files begins. A file that begins otherwise is someone else's.
OPENINGS = {PAGE: f"<!DOCTYPE html>\n<!-- {FORMAT} -->", DATA: f'{{"format": "{FORMAT}"'}


@dataclass(frozen=True, eq=False)
class Section:
    """One study's results. `missing` says why a chart or an experiment is left out for the user's model."""

    study: Study
    findings: tuple[Finding, ...]
    charts: tuple[Chart, ...]
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class StudyReport(Tabular):
    """`random` models were drawn from `seed`. `model` is the user's, if there is one."""

    sections: tuple[Section, ...]
    random: int
    seed: int
    model: MDP | None = None

    @property
    def findings(self) -> dict[str, Finding]:
        return {finding.claim.key: finding for section in self.sections for finding in section.findings}

    @property
    def charts(self) -> dict[str, Chart]:
        return {chart.key: chart for section in self.sections for chart in section.charts}

    @property
    def lessons(self) -> list[Lesson]:
        """Up to five things worth knowing, chosen and worded from the findings."""
        return lessons(list(self.findings.values()))

    def _json(self) -> dict[str, Any]:
        studies = [
            {
                "name": section.study.name,
                "title": section.study.title,
                "claims": [finding.to_json() for finding in section.findings],
                "charts": [asdict(chart) for chart in section.charts],
                "missing": section.missing,
            }
            for section in self.sections
        ]
        settings = {"random": self.random, "seed": self.seed, "model": self.model and self.model.name}
        found = {"lessons": [str(lesson) for lesson in self.lessons], "studies": studies}
        return {"format": FORMAT, "version": VERSION, **settings, **found}

    def _sheets(self) -> dict[str, Sheet]:
        rows = [
            {
                "claim": key,
                "statement": x.claim.marked,
                "usually holds": x.usually,
                "held on": x.usual_evidence,
            }
            | {"can fail": x.can_fail, "see": x.counterexample, "holds whenever": x.condition}
            | ({} if self.model is None else {"own model": x.on_own_model})
            for key, x in self.findings.items()
        ]
        return {"claims": Sheet.of_records(rows)}

    def _page(self) -> list[str | Sheet]:
        """A table for each study, so that no claim is cut off."""
        rows = {row["claim"]: row for row in self._sheets()["claims"].records()}
        page: list[str | Sheet] = [self._heading()]
        for section in self.sections:
            page.append(Sheet.of_records([rows[x.claim.key] for x in section.findings], section.study.title))
            page += [f"left out: {printable(reason)}" for reason in section.missing]
        return page

    def _heading(self) -> str:
        return (
            f"Each claim is tried on up to {self.random:,} random models (seed {self.seed}), and on small "
            "ones made to break it.\n`mdp-lab zoo NAME` describes such a model. † marks a claim that is not "
            "in the lecture (CS 285, number 6)."
        )

    def markdown(self) -> str:
        """A table with a row for each claim."""
        rows = [(finding.claim.marked, *finding.answers) for finding in self.findings.values()]
        return ResultTable(["Claim", "Usually holds?", "Can it fail?"], rows).markdown()

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write index.html and results.json, and return the page's path. Only an old report is replaced."""
        from mdp_lab.studies.page import render

        texts = {DATA: strict_json(self.to_json()), PAGE: render(self)}
        folder = prepare_folder(folder)
        for name, text in texts.items():
            with replacing(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8", newline="\n")
        return folder / PAGE

    def __str__(self) -> str:
        lines = [self._heading()]
        for section in self.sections:
            lines += ["", f"{section.study.title} ({section.study.name})"]
            for finding in section.findings:
                usual, failure = finding.answers
                lines += [f"  {finding.claim.marked}", _hanging("      Usually holds? ", usual)]
                if finding.tallies:
                    lines.append(_hanging("      Can it fail?   ", failure))
                if self.model is not None and finding.on_own_model:
                    lines.append(f"      on {printable(self.model.name)}: {finding.on_own_model}")
            lines += [f"  left out: {printable(reason)}" for reason in section.missing]
        if len(self.sections) > 1:
            lines += ["", "Worth knowing"]
            for rank, lesson in enumerate(self.lessons, start=1):
                headline, *points = str(lesson).splitlines()
                lines.append(_hanging(f"  {rank}. ", headline))
                lines += [_hanging("     - ", point.removeprefix("- ")) for point in points]
        return "\n".join(lines)


def _hanging(label: str, text: str) -> str:
    indent = " " * len(label)
    return textwrap.fill(text, WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False)


def prepare_folder(folder: str | os.PathLike[str]) -> Path:
    """Make the folder, or refuse it if a report would replace a file that is not a report's."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"cannot write a report into {folder}: it is not a folder")
    for name, opening in OPENINGS.items():
        if os.path.lexists(path := folder / name) and not _begins(path, opening.encode()):
            raise ValueError(f"{path} exists and is not part of a report; move it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _begins(path: Path, opening: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(opening)) == opening
