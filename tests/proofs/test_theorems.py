"""The shipped theorems, and how they are shown."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import sympy as sp

import proofs
from proofs import Identity, rendering, theorem_list
from proofs.blocks import V, delta, gamma, k, n, r, t
from proofs.induction import Induction, find_proof
from proofs.language import Undecidable

result = cache(proofs.prove)
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


@pytest.fixture
def remembered(monkeypatch):
    monkeypatch.setattr(theorem_list, "prove", result)


@pytest.mark.parametrize("name", proofs.names())
def test_theorem_is_proved_and_its_twin_refuted(name):
    proof = result(name)
    assert (proof.verdict, proof.twin.verdict) == ("proved", "refuted")
    assert proof.any_length or proof.theorem.size


@pytest.mark.parametrize("name", proofs.names())
def test_the_rules_alone_never_prove_a_twin(name):
    with pytest.raises(Undecidable):
        find_proof(result(name).twin.identity)


@pytest.mark.parametrize("name", proofs.names()[:7])
def test_identities_over_time_are_by_induction_on_the_length(name):
    argument = result(name).decisions[0].argument
    assert isinstance(argument, Induction)
    assert argument.variable == n


def test_a_twin_that_is_not_refuted_withholds_the_proof(monkeypatch, cli):
    theorem = theorem_list.THEOREMS["telescoping"]()
    broken = dataclasses.replace(theorem, twin=theorem.claims[0])
    monkeypatch.setitem(theorem_list.THEOREMS, "telescoping", lambda: broken)
    assert proofs.prove("telescoping").reason == "the false twin was not refuted"
    assert cli("prove", "telescoping").status == 1


def test_terms_of_one_colour_cancel_and_the_rows_are_the_sum():
    rows = result("telescoping").theorem.picture.rows
    assert proofs.prove(Identity(sum(map(sum, rows)), sp.Sum(gamma**k * delta(t + k), (k, 0, 3))))
    text = rendering.terminal(result("telescoping").lines())
    coloured = {}
    for span in text.spans:
        coloured.setdefault(span.style, []).append(text.plain[span.start : span.end])
    pairs = [terms for style, terms in coloured.items() if style.startswith("bold ")]
    assert len(pairs) == 3
    for added, taken in pairs:
        assert (added[0], taken[0], added[1:]) == ("+", "-", taken[1:])


def test_an_altered_block_is_shown_as_it_is():
    shown = str(proofs.prove(Identity(delta(t).subs(gamma, 2), r[t] + 2 * V[t + 1] - V[t])))
    assert "where\n    δ[t] = 2·V[t+1] + r[t] - V[t]" in shown


def test_listing(cli, remembered):
    status, out, _ = cli("prove")
    assert status == 0
    assert re.findall(r"^(\S+) +proved", out, re.MULTILINE) == proofs.names()


def test_json(cli, remembered):
    record = json.loads(cli("prove", "bellman", "--json").out)
    assert (record["proved"], record["twin"]) == (True, "refuted")
    assert record["scope"] == "fixed size: 2 states and 2 actions"


@pytest.mark.parametrize(
    ("arguments", "message"), [(["telescope"], "telescoping"), (["--json", "--latex"], "choose one")]
)
def test_bad_arguments(cli, arguments, message):
    status, out, err = cli("prove", *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_help_does_not_import_sympy():
    code = "import sys, mdp_lab.cli.main as m; m.main(['prove', '--help']); sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_page_of_identities_is_current(cli, remembered):
    page = Path(__file__).parents[2] / "docs" / "identities.md"
    assert page.read_text("utf-8") == cli("prove", "--markdown").out, "run: mdp-lab prove --markdown"


def compile_tex(source, folder):
    (folder / "proof.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "proof.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    return run.stdout


@needs_tex
def test_the_document_compiles_and_fits_the_page(cli, remembered, tmp_path):
    assert "Overfull" not in compile_tex(cli("prove", "--latex").out, tmp_path)


def awkward():
    symbols = [sp.Symbol(name) for name in ("a%b", r"\undefined{", "x_1_2", "$", "价", "η", "<b>")]
    table = sp.IndexedBase("my_table'")
    total = sum(symbols) + table[t] ** 2
    return proofs.prove(Identity(total, total, title="100% <script> \\oops $ _ & # \x1b[2J é"))


@needs_tex
def test_any_names_compile(tmp_path):
    assert "Output written" in compile_tex(awkward().latex, tmp_path)


def test_users_text_stays_text():
    proof = awkward()
    assert "\x1b" not in str(proof)
    assert "<" not in proof._repr_markdown_()
    assert r"\sum_{k=0}^{n - 1}" in result("telescoping")._repr_markdown_()
