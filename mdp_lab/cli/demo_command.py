"""`mdp-lab demo`: solve, compare, train, check and prove, on FrozenLake."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from mdp_lab.cli.output import JsonFlag, print_json
from mdp_lab.reporting.display import printable

if TYPE_CHECKING:
    from mdp_lab.checking.exact_report import ExactReport
    from mdp_lab.comparison.result import Comparison
    from mdp_lab.exact.values import Values

LAKE = "FrozenLake-v1"


def demo(
    *, steps: int = 100_000, seed: int = 0, plot: Path = Path("mdp-lab-demo.png"), json: JsonFlag = False
) -> int:
    """The whole story on FrozenLake: exact values, exact estimators, a checked agent, and a proof.

    Parameters
    ----------
    steps
        How long PPO trains.
    seed
        The seed of the training run.
    plot
        Where the picture goes: a .png, .svg or .pdf file.
    """
    from mdp_lab.comparison import compare_estimators
    from mdp_lab.envs.gym_tables import from_gym
    from mdp_lab.exact.control.optimum import optimal

    def tell(text: object) -> None:
        if not json:
            print(text, flush=True)

    mdp = from_gym(LAKE, gamma=0.99)
    best = optimal(mdp)
    tell(f"1. Solve {LAKE} exactly\n")
    if not json:
        _print_lake(best)

    # Named as strings, like the commands: this package does not import the two that are built on it.
    tell(f"\n2. Train PPO for {steps:,} steps, and compare its networks with the truth\n")
    agent = resolve_name("deep:train")("ppo", LAKE, steps, seed=seed, progress=True)
    report = resolve_name("deep:check")(agent)
    tell(report)

    tell("\n3. The exact bias and variance of each estimator, with that policy and that critic\n")
    comparison = compare_estimators(report.mdp, report.policy, report.critic, gradients=False)
    tell(comparison.table("advantages"))

    tell("\n4. Prove why the estimators are sums of TD errors\n")
    proof = resolve_name("proofs:prove")("telescoping")
    tell(f"{proof.statement}\n{proof.verdict}: {proof.scope}. For each step: mdp-lab prove telescoping")

    _save_picture(report, comparison, plot)
    tell(f"\nThe picture is in {printable(plot)}")
    if json:
        solved = {"j": best.j, "v": best.v, "actions": best.actions}
        parts = {"check": report.to_json(), "estimators": comparison.to_json(), "proved": proof.proved}
        print_json({"optimal": solved, **parts, "picture": str(plot)})
    return 0 if proof.proved else 1


def _print_lake(best: "Values") -> None:
    from mdp_lab.reporting.tables import ResultTable

    mdp = best.mdp
    print(
        f"optimal J {best.j:.6f} at gamma {mdp.gamma}, with no time limit; error bound {best.error_bound:.0e}"
    )
    cells = [
        f"{value:.3f} {mdp.action_label(action)}" if value else "end"
        for value, action in zip(best.v, best.actions, strict=True)
    ]
    side = round(mdp.n_states**0.5)
    rows = [cells[k : k + side] for k in range(0, len(cells), side)]
    print(ResultTable(["V*, action"] + [""] * (side - 1), rows))


def _save_picture(report: "ExactReport", comparison: "Comparison", path: Path) -> None:
    from mdp_lab.plots import new_figure, save_figure

    figure = new_figure(11, 6.4)
    lake, curves = figure.subfigures(2, 1, squeeze=False).flat
    report.draw(list(lake.subplots(1, 3)))
    comparison.draw(list(curves.subplots(1, 2)))
    figure.suptitle(f"PPO on {LAKE}: exact J {report.j:.3f}, critic RMSE {report.rmse:.3f}")
    save_figure(figure, path)
