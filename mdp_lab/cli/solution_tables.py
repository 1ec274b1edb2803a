"""How `mdp-lab solve` shows its answer."""

import math
import shutil
from typing import Any

from mdp_lab.exact.returns import ReturnMoments
from mdp_lab.exact.values import SEES_MORE, Values
from mdp_lab.model.policies import final_states, masked
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tables import ResultTable

MOST_ACTIONS = 6  # With more, Q and A are shown only for the states asked for.
WIDEST_MAP = 40
COLUMN_WIDTH = 10


def objective(truth: Values) -> str:
    unlimited = "the task's own clock" if truth.mdp.has_clock else "no time limit"
    span = unlimited if truth.horizon is None else f"first step of a {truth.horizon}-step horizon"
    return span + (f", soft at temperature {truth.temperature:g}" if truth.temperature else "")


def as_data(truth: Values, policy: str, spread: ReturnMoments | None) -> dict[str, Any]:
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
    data |= {} if mdp.mask is None else {"legal": mdp.legal}
    data |= {"j_over": mdp.j_over} if mdp.j_over else {}
    data |= {"sees_hidden_state": True} if truth.is_optimal and mdp.has_hidden_state else {}
    if spread is not None:
        data["return_variance"] = {
            "start": spread.start_variance,
            "v": spread.variance,
            "q": spread.action_variance,
        }
    return data


def print_summary(truth: Values, policy: str, spread: ReturnMoments | None) -> None:
    mdp = truth.mdp
    unused_limit = mdp.time_limit if truth.horizon is None else None
    note = f" (for the environment's limit, pass --horizon {unused_limit})" if unused_limit else ""
    total = "discounted return" if mdp.gamma < 1 else "undiscounted return"
    bonus = " plus entropy" if truth.temperature else ""
    print(mdp)
    print(f"{printable(policy)} policy, {objective(truth)}{note}")
    print(f"J {truth.j:.8g}   expected {total}{bonus} from the start; error at most {truth.error_bound:.1e}")
    if mdp.j_over:
        print(f"J is over {printable(mdp.j_over)}")
    if truth.is_optimal and mdp.has_hidden_state:
        print(f"some states look alike, but not to this policy: {SEES_MORE}")
    if spread is not None:
        scope = ", without entropy" if truth.temperature else ""
        print(f"variance {spread.start_variance:.8g}   of the {total} from the start{scope}")


def print_map(truth: Values) -> None:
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


def print_states(truth: Values, spread: ReturnMoments | None, rows: int) -> None:
    mdp, final = truth.mdp, final_states(truth.mdp)

    def choice(state: int) -> str:
        action = truth.policy[state].argmax()
        share = truth.policy[state, action]
        is_even = share < 1 and share == truth.policy[state, mdp.legal[state]].min()
        named = mdp.action_label(action) + (f" {share:.1%}" if share < 1 else "")
        return "(final)" if final[state] else "uniform" if is_even else named

    columns: list[tuple[str, Any]] = [("state", [*map(mdp.state_label, range(rows))]), ("V", truth.v)]
    columns += [] if spread is None else [("return variance", spread.variance)]
    columns += [("policy", map(choice, range(rows)))]
    q, advantage = (
        [(f"{letter} {mdp.action_label(a)}", table[:, a]) for a in range(mdp.n_actions)]
        if mdp.n_actions <= MOST_ACTIONS
        else []
        for letter, table in (("Q", masked(mdp, truth.q, math.nan)), ("A", _denoised(truth)))
    )
    # Two tables read better than one whose numbers are folded.
    fits = COLUMN_WIDTH * len(columns + q + advantage) <= shutil.get_terminal_size((200, 0)).columns
    for part in [columns + q + advantage] if fits or not q else [columns + q, columns[:1] + advantage]:
        print()
        print(ResultTable([title for title, _ in part], [*zip(*(cells for _, cells in part), strict=False)]))
    if rows < mdp.n_states:
        print(f"... and {mdp.n_states - rows:,} more states: see --rows, --state or --json")
    if mdp.n_actions > MOST_ACTIONS:
        print(f"For Q and A of the {mdp.n_actions:,} actions, see --state or --json")


def print_actions(truth: Values, spread: ReturnMoments | None, state: int) -> None:
    mdp = truth.mdp
    columns = {"probability": truth.policy, "Q": truth.q, "A": _denoised(truth)}
    columns |= {} if spread is None else {"return variance": spread.action_variance}
    cells = [
        (mdp.action_label(a), *(table[state, a] for table in columns.values()))
        for a in mdp.legal[state].nonzero()[0]
    ]
    print()
    print(ResultTable(["action", *columns], cells, f"state {mdp.state_label(state)}: V {truth.v[state]:.8g}"))


def _denoised(truth: Values) -> Any:
    """Advantages, with those that are 0 to within the error bound shown as 0, and the illegal as none."""
    return masked(truth.mdp, truth.advantage * (abs(truth.advantage) > 2 * truth.error_bound) + 0.0, math.nan)
