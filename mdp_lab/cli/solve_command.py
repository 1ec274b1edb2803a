"""mdp-lab solve"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mdp_lab.cli.inputs import Gamma, Model, Options, read_model, read_policy, simulated_model
from mdp_lab.cli.output import Flag, JsonFlag, print_json

if TYPE_CHECKING:
    from mdp_lab.exact.values import Values

MOST_ROWS = 64  # A larger model shows only its first FEW_ROWS states, unless asked.
FEW_ROWS = 20


def solve(
    model: Model,
    *,
    policy: str = "optimal",
    gamma: Gamma = None,
    options: Options = None,
    simulate: Flag = False,
    horizon: int | None = None,
    temperature: float = 0.0,
    variance: Flag = False,
    state: Annotated[list[str] | None, Parameter(negative="")] = None,
    rows: int | None = None,
    plot: Path | None = None,
    graph: Path | None = None,
    save: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Exact V, Q and A of a model, under the optimal policy or a given one.

    Parameters
    ----------
    policy
        optimal, uniform, or a JSON or .npy file.
    simulate
        Make the table by stepping the environment, which may also be FILE.py:CLASS or FILE.py:FUNCTION.
        The options seeds, mask_actions, max_states and state=FILE.py:FUNCTION are those of from_simulator.
    horizon
        Stop after this many steps. The values are those of the first step.
    temperature
        Soft values: each step also pays this times the policy's entropy.
    variance
        Add the variance of the return.
    state
        Show every action of this state, by index or name. May be repeated.
    rows
        How many states to list. By default all of a small model, and the first 20 of a large one.
    plot
        Draw the values, and on a map the policy, to a .png, .svg or .pdf file.
    graph
        Draw a small model's states and outcomes to such a file.
    save
        Write the model to this .json or .csv file.
    """
    from mdp_lab.cli import solution_tables
    from mdp_lab.exact.control.optimum import optimal
    from mdp_lab.exact.returns import return_moments
    from mdp_lab.exact.values import evaluate
    from mdp_lab.validation import whole_number

    mdp = (simulated_model if simulate else read_model)(model, gamma, options)
    chosen = [mdp.state_index(key) for key in state or ()]
    default_rows = mdp.n_states if mdp.n_states <= MOST_ROWS else FEW_ROWS
    rows = min(default_rows if rows is None else whole_number(rows, "--rows", least=0), mdp.n_states)
    if policy == "optimal":
        truth = optimal(mdp, horizon, temperature=temperature)
    else:
        truth = evaluate(mdp, read_policy(mdp, policy), horizon, temperature=temperature)
    spread = None
    if variance:
        is_scheduled = policy == "optimal" and horizon is not None
        spread = return_moments(mdp, truth.schedule if is_scheduled else truth.policy, horizon)
    _write_files(truth, policy, plot, graph, save)
    if json:
        print_json(solution_tables.as_data(truth, policy, spread))
        return
    solution_tables.print_summary(truth, policy, spread)
    for index in chosen:
        solution_tables.print_actions(truth, spread, index)
    if rows and not chosen:
        solution_tables.print_map(truth)
        solution_tables.print_states(truth, spread, rows)


def _write_files(
    truth: "Values", policy: str, plot: Path | None, graph: Path | None, save: Path | None
) -> None:
    mdp = truth.mdp
    if plot or graph:
        from mdp_lab.cli import solution_tables
        from mdp_lab.plots import plot_graph, plot_values, save_figure

        if graph:
            save_figure(plot_graph(mdp), graph)
        if plot:
            figure = plot_values(
                mdp, truth.v, truth.policy, title=f"{mdp.name}: V, {Path(policy).name} policy"
            )
            figure.supxlabel(f"gamma {mdp.gamma:.10g}, {solution_tables.objective(truth)}", fontsize=9)
            save_figure(figure, plot)
    if save:
        from mdp_lab.model import model_file

        model_file.save(mdp, save)
