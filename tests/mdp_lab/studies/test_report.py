import base64
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from matplotlib.mathtext import MathTextParser

import mdp_lab as ml
from mdp_lab.studies.page import render
from mdp_lab.studies.study_list import STUDIES

ODD = '</td><script>alert("$x_$")</script>{{ 7 * 7 }} & \x1b[2J 模'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report():
    rows = [ODD, ODD], ["<b>", "$"], [ODD, ODD], 1, [1, 0]  # It never ends, so an error names its state.
    return ml.studies.run("discounting", ml.MDP.from_outcomes(*rows, gamma=0.5, name=ODD), random=2)


@pytest.fixture(scope="module")
def bare():
    """Quick to draw."""
    found = ml.studies.run("reparameterisation", random=2)
    return replace(found, sections=(replace(found.sections[0], charts=()),))


def test_the_page_stands_alone_and_a_users_names_stay_text(report):
    source = render(report)
    page = Page(source)
    assert not {"script", "b", "iframe", "object"} & {tag for tag, _ in page.tags}
    assert page.text.count(ODD.replace("\x1b", r"\x1b")) >= 3  # The heading, a caption and an error.
    assert "\x1b" not in source + str(report)
    assert not re.search(r"https?:|url\(|@import", source)
    ids = {"#" + attributes["id"] for _, attributes in page.tags if "id" in attributes}
    assert {a["href"] for _, a in page.tags if "href" in a} <= ids | {"results.json", "data:,"}
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert len(images) == len(report.charts) + len(report.findings)
    for image in images:
        kind, data = image["src"].split(",")
        assert (kind, bool(image["alt"])) == ("data:image/svg+xml;base64", True)
        assert ElementTree.fromstring(base64.b64decode(data)).tag.endswith("svg")
    assert all(figure in page.text for figure in ("0.0625", "-0.125", "90"))


def test_every_formula_is_typeset():
    for claim in (claim for study in STUDIES.values() for claim in study.claims):
        assert MathTextParser("path").parse(f"${claim.formula}$").glyphs, claim.key


def test_every_chart_has_labelled_axes_and_lines_that_differ_without_colour():
    report = ml.studies.run(model="FrozenLake-v1", random=2)
    assert [report.findings[key].on_own_model for key in ("crossing", "fit-then-score")] == ["holds", "holds"]
    charts = report.charts
    assert len(charts) == 20
    for chart in charts.values():
        (ax,) = chart.plot().axes
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        lines = [line for line in ax.lines if not line.get_label().startswith("_")]
        assert len({(line.get_linestyle(), line.get_marker()) for line in lines}) == len(lines)
        assert {line.get_color() for line in lines} <= {*ml.plots.PALETTE, "0.3"}


@pytest.mark.filterwarnings("error")
def test_a_model_that_pays_nothing_still_has_its_charts():
    report = ml.studies.run("lag", "baird", random=1)
    assert report.sections[0].missing == ()
    for chart in report.charts.values():
        chart.plot().draw_without_rendering()


def test_a_deterministic_policy_can_be_studied():
    mdp = ml.zoo.chain(3)
    report = ml.studies.run("lag", mdp, policy=ml.optimal(mdp).policy, random=1)
    assert {finding.on_own_model for finding in report.findings.values()} == {"holds"}


def test_a_report_is_reproducible_and_replaces_only_itself(bare, tmp_path):
    folder = tmp_path / "new" / "report"
    first = bare.write(folder).read_bytes()
    (folder / "notes.txt").write_text("mine")
    assert bare.write(folder).read_bytes() == first
    assert {path.name for path in folder.iterdir()} == {"index.html", "results.json", "notes.txt"}
    data = json.loads((folder / "results.json").read_text())
    assert (data["format"], data["version"], data["random"]) == ("mdp-lab study", 2, 2)
    trial = data["studies"][0]["claims"][1]["trials"][1]
    assert trial["holds"] == [
        left <= right for left, right in zip(trial["left"], trial["right"], strict=True)
    ]


@pytest.mark.parametrize("name", ["index.html", "results.json"])
@pytest.mark.parametrize("content", [b"<!DOCTYPE html>\n<p>mine", b'{"format": "mine"}', b"", b"\xff\xfe"])
def test_someone_elses_file_is_refused_and_nothing_is_written(bare, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} exists and is not part of a report"):
        bare.write(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}


def test_a_link_to_nowhere_is_not_written_through(bare, tmp_path):
    (tmp_path / "index.html").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="not part of a report"):
        bare.write(tmp_path)
    assert not (tmp_path / "elsewhere").exists()


def test_a_folder_of_version_1_is_replaced(bare, tmp_path):
    (tmp_path / "index.html").write_bytes(b'<!DOCTYPE html>\n<!-- mdp-lab study -->\n<html lang="en">')
    (tmp_path / "results.json").write_text('{"format": "mdp-lab study", "version": 1, "studies": []}')
    assert "Worth knowing" in bare.write(tmp_path).read_text(encoding="utf-8")
    assert json.loads((tmp_path / "results.json").read_text())["version"] == 2
