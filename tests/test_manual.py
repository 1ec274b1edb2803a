"""The README and the docs are run as a reader would run them."""

import inspect
import re
import subprocess
import sys
import types
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import deep
import mdp_lab
import proofs
from deep.configs import configure
from mdp_lab.cli.main import COMMANDS
from tools import tutorial

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for number, block in enumerate(python_blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec", dont_inherit=True), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|\$\$.*?\$\$|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)[)#]", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name_and_command():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [f"`{name}`" for package in (mdp_lab, deep, proofs) for name in package.__all__]
    commands = [f"`mdp-lab {name} " for name in COMMANDS]
    assert [entry for entry in names + commands if entry not in reference] == []


def test_the_notebook_is_the_tutorial():
    made = tutorial.notebook(tutorial.SOURCE.read_text(encoding="utf-8"))
    assert nbformat.read(tutorial.NOTEBOOK, as_version=4) == made, "run python -m tools.tutorial"
    code = [cell.source + "\n" for cell in made.cells if cell.cell_type == "code"]
    assert code == python_blocks(tutorial.SOURCE)


def test_the_notebook_draws_a_picture_at_each_step():
    ran = NotebookClient(nbformat.read(tutorial.NOTEBOOK, as_version=4), timeout=120).execute()
    outputs = [output for cell in ran.cells for output in cell.get("outputs", [])]
    steps = re.findall(r"^## \d", tutorial.SOURCE.read_text(encoding="utf-8"), re.MULTILINE)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == len(steps) > 0


def test_the_options_for_users_of_stable_baselines3_are_real():
    sb3 = pytest.importorskip("stable_baselines3")
    table = (ROOT / "docs" / "from-sb3.md").read_text(encoding="utf-8").split("|---|---|---|---|---|\n")[1]
    for row in table.split("\n\n")[0].splitlines():
        agent, theirs, ours, default = re.findall(r"`(.*?)`", row)[:4]
        assert theirs in inspect.signature(getattr(sb3, agent.upper())).parameters
        assert repr(getattr(configure(agent), ours)) == default
        with pytest.raises(ValueError, match=f"did you mean '{ours}'"):
            configure(agent, **{theirs: 1})


@pytest.mark.parametrize("command", ["audit", "estimators"])
def test_the_readme_shows_what_a_command_prints(command):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    line, *shown = re.search(rf"^\$ mdp-lab ({command} .*?)^```", readme, re.M | re.S)[1].splitlines()
    call = [Path(sys.executable).with_name("mdp-lab"), *line.split()]
    printed = subprocess.run(call, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    assert [row for row in shown if row != "..." and row not in printed.splitlines()] == []


def quoted(page, opening):
    """The lines of the block of output that opens so, without those that mark a cut."""
    text = (ROOT / page).read_text(encoding="utf-8")
    block = re.search(rf"^```text\n({re.escape(opening)}.*?)^```", text, re.M | re.S)[1]
    return [line for line in block.splitlines() if line != "..."]


def wording(text):
    return " ".join(re.sub(r"-?\d[\d,]*(\.\d+)?(e[-+]\d+)?", "#", text).split())


def test_the_quoted_checks_have_the_words_of_a_real_one(cli):
    """Trained figures differ between processors, so only those that training cannot move are compared."""
    training = re.search(r"`mdp-lab (train .*?)`", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    command, steps, *brief = quoted("README.md", "$ mdp-lab check")
    full = quoted("docs/checking.md", "policy ")
    assert cli(*training.split()).status == 0
    printed = cli(*command.split()[2:]).out
    lake = mdp_lab.from_gym("FrozenLake-v1")
    praise = str(mdp_lab.check(lake, mdp_lab.optimal(lake).policy))  # This run may fall short of it.
    assert [line for line in brief + full if wording(line) not in wording(printed + praise)] == []
    assert steps in printed
    assert [line for line in brief if "   " in line and line not in full] == []
    for fixed in r"optimal [\d.]+", r"lambda [\d.]+:", r"sampled on \d+":
        assert re.search(fixed, "\n".join(full))[0] in printed


def test_the_quoted_moments_are_what_the_code_prints(capsys):
    exec(python_blocks(ROOT / "docs" / "estimators.md")[0], {})
    assert capsys.readouterr().out.splitlines() == quoted("docs/estimators.md", "GAE")
