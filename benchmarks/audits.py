"""Audit the installed libraries and our own code: `python -m benchmarks.audits [--verbose]`.

It prints the table in docs/benchmarks.md. An adverse verdict must be confirmed by a direct call that does not
go through the audit, or the run fails.
"""

import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

import mdp_lab as ml
from benchmarks import audit_subjects as glue
from mdp_lab.auditing import AuditReport, audit, audit_collector


class Entry(NamedTuple):
    code: str
    report: AuditReport
    confirm: Callable[[], str] | None = None  # Raises unless the library really does what the report says.


def stable_baselines3() -> Iterator[Entry]:
    yield Entry(
        "PPO: `collect_rollouts`, then the buffer's GAE", audit(glue.sb3_rollout, layout="TN", timeout=None)
    )
    rollouts = glue.Sb3Rollouts()
    yield Entry(
        "PPO: collection into `RolloutBuffer`", audit_collector(rollouts, bootstrap=rollouts.bootstrap)
    )
    yield Entry("DQN: collection into `ReplayBuffer`", audit_collector(glue.sb3_replay))


def torchrl() -> Iterator[Entry]:
    import torch
    from torchrl.objectives.value import functional

    def fails_at_lambda_zero() -> str:
        one, never = torch.ones(1, 3, 1), torch.zeros(1, 3, 1, dtype=torch.bool)
        looped, _ = functional.generalized_advantage_estimate(0.5, 0.0, one, one, one, never, never)
        assert looped.ravel().tolist() == [0.5] * 3
        try:
            functional.vec_generalized_advantage_estimate(0.5, 0.0, one, one, one, never, never)
        except IndexError:
            return "lmbda=0 raises IndexError, where the looped version gives the TD errors"
        raise AssertionError("lmbda=0 did not raise")

    for name, confirm in {
        "generalized_advantage_estimate": None,
        "vec_generalized_advantage_estimate": fails_at_lambda_zero,
        "vtrace_advantage_estimate": None,
    }.items():
        yield Entry(f"`{name}`", audit(getattr(functional, name), layout="NT1"), confirm)
    yield Entry("`Collector`", audit_collector(glue.torchrl_collector))


def tianshou() -> Iterator[Entry]:
    yield Entry("`compute_episodic_return`", audit(glue.tianshou_gae, layout="T"))
    yield Entry("`compute_nstep_return`", audit(glue.tianshou_n_step, layout="T"))
    yield Entry("`Collector`", audit_collector(glue.tianshou_collector))


def rlax() -> Iterator[Entry]:
    import jax
    import rlax

    # At gamma 0.5, a step truncated on the way to a state worth 4 is worth 2. The next episode pays 1.
    rewards, values, next_values = np.array([[0.0, 1.0], [0.0, 0.0], [4.0, 0.0]])
    calls = {
        "truncated_generalized_advantage_estimation": lambda fn, d: fn(rewards, d, 1.0, np.zeros(3)),
        "lambda_returns": lambda fn, d: fn(rewards, d, next_values, 1.0),
        "n_step_bootstrapped_returns": lambda fn, d: fn(rewards, d, next_values, 3),
        "vtrace": lambda fn, d: fn(values, next_values, rewards, d, np.ones(2)),
    }
    for name, call in calls.items():
        fn = getattr(rlax, name)

        def neither_discount_works(fn=fn, call=call) -> str:
            cut, kept = (float(call(fn, np.array([first, 0.5]))[0]) for first in (0.0, 0.5))
            assert cut == 0
            assert kept != 2
            return f"a truncated step worth 2 gets {cut:g} with discount 0, and {kept:g} with discount gamma"

        n = {"n": 3} if name.startswith("n_step") else {}
        report = audit(jax.jit(fn, static_argnames=list(n)), layout="T", framework="jax", **n)
        yield Entry(f"`{name}`", report, neither_discount_works)

    @jax.jit
    def cut_by_lambda(rewards, next_values, terminated, truncated, gamma, lam):
        return rlax.lambda_returns(rewards, gamma * ~terminated, next_values, lam * ~truncated)

    yield Entry("`lambda_returns`, with lambda 0 at truncations", audit(cut_by_lambda, layout="T"))


def ours() -> Iterator[Entry]:
    def n_step(rewards, values, next_values, terminated, truncated, gamma, n):
        return ml.estimate(ml.NStep(n), rewards, values, next_values, terminated, truncated, gamma)

    def vtrace(rewards, values, next_values, terminated, truncated, ratios, gamma, lam, rho_max, c_max):
        estimator = ml.VTrace(lam, rho_max, c_max)
        return ml.estimate(estimator, rewards, values, next_values, terminated, truncated, gamma, ratios)

    yield Entry("`ml.gae`", audit(ml.gae, nan_padding=True))
    yield Entry("`ml.estimate` with `NStep`", audit(n_step, nan_padding=True))
    yield Entry("`ml.estimate` with `VTrace`", audit(vtrace, nan_padding=True))
    for agent, method in ("ppo", "rollout"), ("reinforce", "episodes"), ("dqn", "step"):
        yield Entry(
            f"`Collector.{method}`, as in `{agent}`", audit_collector(glue.our_collector(agent, method))
        )


LIBRARIES = {
    "stable-baselines3": stable_baselines3,
    "torchrl": torchrl,
    "tianshou": tianshou,
    "rlax": rlax,
    "mdp-lab": ours,
}


def main(verbose: bool = False) -> None:
    print("| Library | Code | Verdict | Caution | A direct call |\n|---|---|---|---|---|")
    for library, entries in LIBRARIES.items():
        if not find_spec(library.replace("-", "_")):
            print(f"| {library} | not installed | | | |")
            continue
        for code, report, confirm in entries():
            if verbose or not (report.ok or confirm):
                print(report, file=sys.stderr)
            if not (report.ok or confirm):
                raise SystemExit(f"{library}, {code}: no direct call confirms this verdict")
            verdict = report.verdict + "".join(f", `{name}`" for name in report.faults)
            cautions = ", ".join(f"`{name}`" for name in report.cautions)
            direct = confirm() if confirm and not report.ok else ""
            print(
                f"| {library} {version(library)} | {code} | {verdict} | {cautions} | {direct} |", flush=True
            )


if __name__ == "__main__":
    main(verbose="--verbose" in sys.argv)
