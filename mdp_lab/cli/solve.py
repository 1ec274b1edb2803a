"""mdp-lab solve"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mdp_lab.cli.inputs import Gamma, Model, Options, read_model, read_policy
from mdp_lab.cli.output import JsonFlag, print_json, print_table
from mdp_lab.display import printable

if TYPE_CHECKING:
    from mdp_lab.exact.returns import ReturnMoments
    from mdp_lab.exact.values import Values

MOST_ROWS = 64  # A larger model shows only its first FEW_ROWS states, unless asked.
FEW_ROWS = 20
MOST_ACTIONS = 6  # With more, Q and A are shown only for the states asked for.
WIDEST_MAP = 40


def solve(
    model: Model,
    *,
    policy: str = "optimal",
    gamma: Gamma = None,
    options: Options = None,
    horizon: int | None = None,
    temperature: float = 0.0,
    variance: Annotated[bool, Parameter(negative="")] = False,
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
        Write the model to this model file.
    """
    from mdp_lab.exact.control import optimal
    from mdp_lab.exact.values import evaluate
    from mdp_lab.validation import whole_number

    mdp = read_model(model, gamma, options)
    chosen = [mdp.state_index(key) for key in state or ()]
    default_rows = mdp.n_states if mdp.n_states <= MOST_ROWS else FEW_ROWS
    rows = min(default_rows if rows is None else whole_number(rows, "--rows", least=0), mdp.n_states)
    if policy == "optimal":
        truth = optimal(mdp, horizon, temperature=temperature)
    else:
        truth = evaluate(mdp, read_policy(mdp, policy), horizon, temperature=temperature)
    spread = None
    if variance:
        from mdp_lab.exact.returns import return_moments

        is_scheduled = policy == "optimal" and horizon is not None
        spread = return_moments(mdp, truth.schedule if is_scheduled else truth.policy, horizon)
    _write_files(truth, policy, plot, graph, save)
    if json:
        print_json(_as_data(truth, policy, spread))
        return
    _print_summary(truth, policy, spread)
    for index in chosen:
        _print_actions(truth, spread, index)
    if rows and not chosen:
        _print_map(truth)
        _print_states(truth, spread, rows)


def _write_files(
    truth: "Values", policy: str, plot: Path | None, graph: Path | None, save: Path | None
) -> None:
    mdp = truth.mdp
    if plot or graph:
        from mdp_lab.plots import plot_graph, plot_values, save_figure

        if graph:
            save_figure(plot_graph(mdp), graph)
        if plot:
            figure = plot_values(
                mdp, truth.v, truth.policy, title=f"{mdp.name}: V, {Path(policy).name} policy"
            )
            figure.supxlabel(f"gamma {mdp.gamma:.10g}, {_objective(truth)}", fontsize=9)
            save_figure(figure, plot)
    if save:
        from mdp_lab import mdp_file

        mdp_file.save(mdp, save)


def _objective(truth: "Values") -> str:
    span = "no time limit" if truth.horizon is None else f"first step of a {truth.horizon}-step horizon"
    return span + (f", soft at temperature {truth.temperature:g}" if truth.temperature else "")


def _as_data(truth: "Values", policy: str, spread: "ReturnMoments | None") -> dict[str, Any]:
    mdp = truth.mdp
    data = {
        "model": mdp.name,
        "gamma": mdp.gamma,
        "policy_source": policy,
        "states": mdp.state_names,
        "actions": mdp.action_names,
    }
    keys = "horizon", "temperature", "j", "error_bound", "v", "q", "advantage", "policy", "occupancy"
    data |= {key: getattr(truth, key) for key in keys}
    if spread is not None:
        data["return_variance"] = {
            "start": spread.start_variance,
            "v": spread.variance,
            "q": spread.action_variance,
        }
    return data


def _print_summary(truth: "Values", policy: str, spread: "ReturnMoments | None") -> None:
    mdp = truth.mdp
    unused_limit = mdp.time_limit if truth.horizon is None else None
    note = f" (--horizon {unused_limit} applies the environment's)" if unused_limit else ""
    total = "discounted return" if mdp.gamma < 1 else "undiscounted return"
    bonus = " plus entropy" if truth.temperature else ""
    print(mdp)
    print(f"{printable(policy)} policy, {_objective(truth)}{note}")
    print(f"J {truth.j:.8g}   expected {total}{bonus} from the start; error at most {truth.error_bound:.1e}")
    if spread is not None:
        scope = ", without entropy" if truth.temperature else ""
        print(f"variance {spread.start_variance:.8g}   of the {total} from the start{scope}")


def _print_map(truth: "Values") -> None:
    from mdp_lab.policies import final_states

    grid = truth.mdp.grid
    if grid is None or max(grid.shape) > WIDEST_MAP or not truth.policy.max() > 0.5:
        return
    marks = grid.marks.copy()
    for cell, action, is_final in zip(
        grid.cells, truth.policy.argmax(axis=1), final_states(truth.mdp), strict=False
    ):
        if not is_final:
            marks[tuple(cell)] = grid.moves[action]
    print("\nthe map, and the policy's likeliest moves")
    for before, after in zip(grid.rows, marks, strict=True):
        print(printable(f"  {' '.join(before)}     {' '.join(after)}"))


def _print_states(truth: "Values", spread: "ReturnMoments | None", rows: int) -> None:
    from mdp_lab.policies import final_states

    mdp, final = truth.mdp, final_states(truth.mdp)

    def choice(state: int) -> str:
        action = truth.policy[state].argmax()
        share = truth.policy[state, action]
        is_even = mdp.n_actions > 1 and share == truth.policy[state].min()
        named = mdp.action_label(action) + (f" {share:.1%}" if share < 1 else "")
        return "(final)" if final[state] else "uniform" if is_even else named

    columns: list[tuple[str, Any]] = [("state", map(mdp.state_label, range(rows))), ("V", truth.v)]
    columns += [] if spread is None else [("return variance", spread.variance)]
    columns += [("policy", map(choice, range(rows)))]
    if mdp.n_actions <= MOST_ACTIONS:
        for letter, table in ("Q", truth.q), ("A", _denoised(truth)):
            columns += [(f"{letter} {mdp.action_label(a)}", table[:, a]) for a in range(mdp.n_actions)]
    print()
    print_table([title for title, _ in columns], zip(*(cells for _, cells in columns), strict=False))
    if rows < mdp.n_states:
        print(f"... and {mdp.n_states - rows:,} more states: see --rows, --state or --json")
    if mdp.n_actions > MOST_ACTIONS:
        print(f"For Q and A of the {mdp.n_actions:,} actions, see --state or --json")


def _print_actions(truth: "Values", spread: "ReturnMoments | None", state: int) -> None:
    mdp = truth.mdp
    columns = {"probability": truth.policy, "Q": truth.q, "A": _denoised(truth)}
    columns |= {} if spread is None else {"return variance": spread.action_variance}
    cells = [
        (mdp.action_label(a), *(table[state, a] for table in columns.values())) for a in range(mdp.n_actions)
    ]
    print()
    print_table(["action", *columns], cells, title=f"state {mdp.state_label(state)}: V {truth.v[state]:.8g}")


def _denoised(truth: "Values") -> Any:
    """Advantages, with those that are 0 to within the error bound shown as 0."""
    return truth.advantage * (abs(truth.advantage) > 2 * truth.error_bound) + 0.0
