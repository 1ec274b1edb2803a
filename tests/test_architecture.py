"""The folders and docs/architecture.md tell one story."""

import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("package", ["mdp_lab", "deep"])
def test_the_page_lists_the_layers_that_the_linter_holds(package):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract.get("containers") == [package])
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = page.split(f"| `{package}/` | Job |")[1].split("\n\n")[0].splitlines()
    listed = [name for row in rows[2:] for name in sorted(re.findall(r"`(\w+)", row.split("|")[1]))]
    assert listed == [name for layer in layers for name in sorted(layer.split(" | "))]


def test_no_two_source_files_have_one_name():
    files = (file for package in ("mdp_lab", "deep", "proofs") for file in (ROOT / package).rglob("*.py"))
    assert {name for name, count in Counter(file.name for file in files).items() if count > 1} == {
        "__init__.py"
    }
