"""A sample of the scripts. `python -m benchmarks.script_audits` runs them all."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from mdp_lab.auditing import audit_script
from mdp_lab.cli.main import main
from tests.support.script_cases import BY_HAND, GAUSSIAN, LIBRARIES, PLANTED, SOUND, case

pytestmark = pytest.mark.usefixtures("warm")
SOUND_SAMPLE = """ppo-gaussian ppo-wrapped-workers ppo-next-step reinforce-standardised reinforce-baseline
    reinforce-functional ppo-zero-critic own-ascent a2c-embedding a2c-stack dqn-double-3 td3-action-first
    td3-counting sac sb3-a2c sb3-sac deep-shared-gaussian deep-sac-Pendulum""".split()  # noqa: SIM905
PLANTED_SAMPLE = """trace-crosses-truncation last-step-not-bootstrapped filler-steps wrong-discount
    broadcast-targets one-advantage advantage-not-detached clipped-action entropy-sign entropy-sign/by-hand
    wrong-clip ratio-missing stale-gradient gradient-lost unknown/rows unknown/reversed
    termination-bootstraps/one-hot truncation-as-termination/dict short-window-discount wrong-next-action
    target-not-detached/dqn wrong-next-action/td3 actor-trains-critic entropy-missing squashing-missing
    truncation-as-termination/sac""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", [*SOUND_SAMPLE, "torchrl-ppo", "tianshou-dqn"])
def test_a_sound_script_is_cleared_with_its_own_settings(name, tmp_path):
    if (library := name.partition("-")[0]) in ("torchrl", "tianshou") and not find_spec(library):
        pytest.skip(f"{library} is not installed")
    subject, settings = (SOUND | LIBRARIES)[name]
    report = audit_script(*subject.write(tmp_path))
    assert report.verdict == "correct", report
    assert [text for text in settings if text not in " ".join((*report.found, *report.notes))] == []


@pytest.mark.parametrize("name", PLANTED_SAMPLE)
def test_a_planted_fault_is_named(name, tmp_path):
    report = audit_script(*PLANTED[name].write(tmp_path))
    assert (report.verdict, report.faults) == ("fault", (name.partition("/")[0],)), report


def test_targets_made_from_normalised_advantages_are_named(tmp_path):
    early = "returns = (advantages - advantages.mean()) / advantages.std() + values"
    report = audit_script(*case("flat_ppo", "returns = advantages + values", early).write(tmp_path))
    assert (report.verdict, report.faults) == ("fault", ("wrong-targets",)), report


def test_a_fault_with_no_name_is_shown_on_one_row(tmp_path):
    subject = case("replay_dqn", "total = sum(", "total = (1 + terminated) * sum(")
    (finding,) = audit_script(*subject.write(tmp_path)).findings
    row = finding.example
    assert (finding.name, row.inputs["terminated"]) == ("unknown", True)
    np.testing.assert_allclose([row.expected, row.actual], np.array([1, 2]) * row.inputs["reward"], atol=1e-4)


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (
            case(
                "replay_dqn",
                "window.append((state, action, reward",
                "window.append((state, action, reward + state[0]",
            ),
            "no known",
        ),
        (case("flat_ppo", "tensor(reward)", "tensor(reward - terminated)"), "changes the reward"),
        (
            case("flat_ppo", "loss = policy_loss", "loss = policy_loss + ((ratio - 1) ** 2).mean()"),
            "KL penalty",
        ),
        (
            case(
                "episodic reinforce", "features = F", "nn.GRUCell(1, 1)(torch.ones(1))\n        features = F"
            ),
            "recurrent",
        ),
        (
            case("any_observations embedding", "default_rng()", "default_rng(__import__('os').getpid())"),
            "Fix its seed",
        ),
        (
            case(
                "any_observations dict",
                "network(1)",
                "nn.Linear(5, 1)",
                "(followings))",
                "(followings)[:, 8:])",
                "critic(x)",
                "critic(x[:, 8:])",
            ),
            "only a part",
        ),
        (
            case("episodic reinforce", 'gym.make("Acrobot-v1")', 'gym.make("Acrobot-v1")\nsys.exit()'),
            "gymnasium.make",
        ),
        (
            case(
                GAUSSIAN,
                *BY_HAND,
                "        policy = ",
                "        gap = outputs - outputs.detach().flip(0)\n        policy = ",
            ),
            "written by hand",
        ),
        (case("episodic never", "range(1000)", "range(3)"), "never trained"),
        (case("episodic reinforce", "range(1000)", "range(8)"), "train for longer"),
        (case("episodic reinforce", "optimiser.step()", "1 / 0"), "ZeroDivisionError"),
    ],
)
def test_what_cannot_be_judged_is_undecided(subject, reason, tmp_path):
    report = audit_script(*subject.write(tmp_path))
    assert (report.verdict, report.faults) == ("undecided", ()), report
    assert reason in " ".join(report.undecided)


def test_the_command_passes_the_script_its_own_arguments(tmp_path, capsys):
    path, _ = case("flat_ppo").write(tmp_path)
    assert main(["audit", str(path), "--json", "--", "--gamma", "0.875", "--shared"]) == 0
    assert "gamma 0.875" in json.loads(capsys.readouterr().out)["found"][0]
    assert main(["audit", str(path), "--gamma", "0.875"]) == 2
    assert "after --" in capsys.readouterr().err
    assert main(["audit", str(tmp_path / "missing.py")]) == 2
