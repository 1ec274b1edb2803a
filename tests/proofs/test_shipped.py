"""A change to a description, a mask or a scan must break a proof."""

import inspect
import sys
import types

import pytest

import mdp_lab
import proofs
from mdp_lab.estimators import descriptions, scan, scan_kernels
from proofs import Identity, shipped
from proofs.blocks import Sum, delta, gamma, k, n, t
from proofs.verdicts import decide


def plant(monkeypatch, module, old, new):
    """Put a changed copy of the module where the proofs will find it. Nothing is compiled."""
    source = inspect.getsource(module)
    assert old in source
    copy = types.ModuleType("planted")
    monkeypatch.setitem(sys.modules, "planted", copy)
    exec(source.replace(old, new).replace("@kernel", ""), vars(copy))
    if module is descriptions:
        for name in ("GAE", "TD", "MonteCarlo", "NStep", "Retrace", "VTrace"):
            monkeypatch.setattr(shipped, name, getattr(copy, name))
    elif module is scan:
        monkeypatch.setattr(scan, "run_description", copy.run_description)
    else:
        monkeypatch.setattr(mdp_lab.estimators, "scan_kernels", copy)


@pytest.mark.parametrize(
    ("theorem", "module", "old", "new"),
    [
        (shipped.descriptions, descriptions, "step.gamma * step.next_value", "step.next_value"),
        (shipped.descriptions, descriptions, "step.gamma * lam", "lam"),
        (shipped.descriptions, descriptions, "gae_terms(step, 0)", "gae_terms(step, 1)"),
        (shipped.descriptions, descriptions, "limit - abs(", "limit + abs("),
        (
            shipped.descriptions,
            descriptions,
            "clip(step.ratio, self.c_max)",
            "clip(step.ratio, self.rho_max)",
        ),
        (shipped.descriptions, descriptions, "trace * step.gamma", "step.gamma"),
        (shipped.masks, descriptions, "return self.n\n", "return self.n + 1\n"),
        (shipped.masks, scan, "np.where(steps.terminated,", "np.where(steps.terminated | steps.truncated,"),
        (shipped.masks, scan, "(steps.terminated | steps.truncated)", "(steps.terminated)"),
        (shipped.masks, scan, "out + steps.values if", "out if"),
        (shipped.masks, scan_kernels, "if ended[t, n]:", "if ended[t - 1, n]:"),
        (shipped.masks, scan_kernels, " and not ended[last, n]", ""),
        (shipped.masks, scan_kernels, "range(last, t, -1)", "range(t + 1, last + 1)"),
        (shipped.masks, scan_kernels, "c0[t, n] + w0", "c0[t, 0] + w0"),
        (
            shipped.fused_gae,
            scan_kernels,
            "zero if terminated else",
            "zero if terminated and not truncated else",
        ),
        (shipped.fused_gae, scan_kernels, "terminated | truncated", "terminated"),
        (shipped.fused_gae, scan_kernels, "values[at], next_values[at]", "values[at], values[at]"),
        (shipped.fused_gae, scan_kernels, "later[n], zero", "later[0], zero"),
    ],
)
def test_a_planted_change_is_refuted(monkeypatch, theorem, module, old, new):
    plant(monkeypatch, module, old, new)
    identities = (x for claim in theorem().claims for x in getattr(claim, "members", [claim]))
    assert any(decide(x).verdict == "refuted" for x in identities if x.left != x.right)


def test_the_command_fails_on_a_planted_change(monkeypatch, cli):
    plant(monkeypatch, scan_kernels, "terminated | truncated", "terminated")
    status, out, _ = cli("prove", "shipped-gae")
    assert status == 1
    assert "Refuted" in out


def test_planting_nothing_breaks_nothing(monkeypatch):
    plant(monkeypatch, scan_kernels, "NARROW", "NARROW")
    assert proofs.prove("shipped-gae").proved


def test_your_own_estimator():
    class Halved(descriptions.Estimator):
        def rest(self, step):
            return descriptions.td_error(step), step.gamma / 2

    def claim(rate):
        return Identity(proofs.described(Halved()), Sum(rate**k * delta(t + k), (k, 0, n - 1)), least={n: 1})

    assert [proofs.prove(claim(rate)).verdict for rate in (gamma / 2, gamma)] == ["proved", "refuted"]
