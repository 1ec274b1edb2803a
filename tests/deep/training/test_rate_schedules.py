import math

import pytest

import deep
from deep.configs import CONFIGS, configure
from deep.training import start
from tests.support.runs import blank_curves, same_weights  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")

SMALL = {"n_envs": 2, "rollout": 16, "hidden": (8,)}


def rates(agent, **options):
    """Those that each of four rounds learned with."""
    with start(agent, "chain", **SMALL, **options) as run:
        return [
            {role: float(optimiser.lr) for role, optimiser in run.learner.optimisers.items()}
            for _ in run.advance(128, every=32)
        ]


@pytest.mark.parametrize(
    ("lr", "expected"),
    [
        (lambda remaining: 0.01 * remaining**2, [0.01, 0.01 * 9 / 16, 0.01 / 4, 0.01 / 16]),
        (lambda remaining: 0.01 if remaining > 0.5 else 0.001, [0.01, 0.01, 0.001, 0.001]),
        ("linear:0:0.01:0", [0, 0.005, 0.01, 0.005]),
        ("cosine:0.01:0", [0.01 * math.cos(math.pi * k / 8) ** 2 for k in range(4)]),
    ],
)
def test_the_optimisers_follow_a_schedule(lr, expected):
    found = rates("ppo", lr=lr)
    assert [one["actor"] for one in found] == [one["critic"] for one in found] == pytest.approx(expected)


@pytest.mark.parametrize("agent", CONFIGS)
def test_every_agent_takes_a_schedule(agent):
    assert configure(agent, lr="linear:0.01:0").has_schedule


def test_a_critic_with_its_own_rate_keeps_it():
    assert rates("ppo", lr="linear:0.01:0", critic_lr=0.5)[2] == pytest.approx(
        {"actor": 0.005, "critic": 0.5}
    )
    assert rates("ppo", lr=0.5, critic_lr="linear:0.01:0")[2] == pytest.approx(
        {"actor": 0.5, "critic": 0.005}
    )


def test_a_schedule_replaces_the_annealing_that_dqn_has_by_default():
    options = {"steps": 200, "warmup": 50, "hidden": (8,)}
    constant = deep.train("dqn", "chain", lr=0.01, anneal=False, **options)
    assert same_weights(deep.train("dqn", "chain", lr=lambda _: 0.01, **options), constant)


def test_a_function_is_not_needed_to_load_but_is_to_resume(tmp_path):
    trained = deep.train("ppo", "chain", 64, lr=lambda left: 0.01 * left, out=tmp_path, **SMALL)
    assert same_weights(deep.load(tmp_path), trained)
    with pytest.raises(ValueError, match="pass it again"):
        deep.train("ppo", "chain", out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="lr was"):
        deep.train("ppo", "chain", out=tmp_path, resume=True, lr=lambda left: 0.01 * left**2)
    assert deep.train("ppo", "chain", out=tmp_path, resume=True, lr=lambda x: x / 100).steps == 64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": "linear:1e-3"}, "a first and a last"),
        ({"lr": "fast"}, "a number or a schedule"),
        ({"lr": "linear:0:0"}, "0 throughout"),
        ({"lr": lambda left: left - 0.5}, r"lr\(0.499\)"),
        ({"lr": lambda: 0.1}, "must map"),
        ({"lr": "linear:1:0", "anneal": True}, "no effect"),
    ],
)
def test_a_bad_schedule_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        configure("ppo", **options)
