"""V, Q, A, J and occupancy of a policy."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import average, backup, bonus_limit, earned, ending, largest, precision
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.horizon import as_horizon, as_schedule, induction, optimal_schedule, visits
from mdp_lab.exact.linear.elimination import closed_classes, eliminate, relative_error
from mdp_lab.exact.linear.series import ROUNDOFF, UNDERFLOW, USELESS, Solution
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy, final_states, masked
from mdp_lab.model.sheets import by_pair, by_state
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import non_negative

SHOWN = 16  # States in a printed table.
SEES_MORE = "it sees the hidden state, so this is only an upper bound for an agent"


@dataclass(frozen=True, eq=False, repr=False)
class Values(Tabular):
    """What a policy is worth: `v` [S] and `q` [S, A], read-only; with a horizon, at the first step.

    Neither `j` nor any entry of `v` is further than `error_bound` from the truth, rounding included.
    At an illegal pair, `q` and `advantage` are -inf.

    `policy` [S, A] is read-only too, and `schedule` [H, S, A] has that of each step of a horizon.
    `occupancy` [S] is the expected discounted number of visits. It costs a second solve, on first use.
    """

    mdp: MDP
    policy: Floats
    v: Floats
    q: Floats
    error_bound: float
    horizon: int | None = None
    temperature: float = 0.0
    is_optimal: bool = False
    _schedule: Floats | None = field(default=None, kw_only=True)
    _at_illegal: float = field(default=-np.inf, kw_only=True)

    def __post_init__(self) -> None:
        if self.temperature:  # Where the episode is already over, there is no choice to earn entropy for.
            is_over = final_states(self.mdp) & (self.mdp.live.sum(axis=0) == 0)
            vars(self).update(v=np.where(is_over, 0.0, self.v))
        vars(self).update(q=masked(self.mdp, self.q, self._at_illegal))
        for table in self.policy, self.v, self.q:
            table.flags.writeable = False
        # J is a pairwise sum, so even 2^31 states add under 64 roundings.
        vars(self).update(error_bound=self.error_bound * (1 + 1e-6) + 64 * ROUNDOFF * largest(self.v))

    @cached_property
    def advantage(self) -> Floats:
        """Q - V, [S, A]."""
        return masked(self.mdp, self.q - self.v[:, None], self._at_illegal)

    @property
    def finite(self) -> "Values":
        """The same with 0 at the illegal pairs, for sums such as `(policy * q).sum(axis=1)`."""
        if self.mdp.mask is None or not self._at_illegal:
            return self
        finite = replace(self, _at_illegal=0.0)
        if "occupancy" in vars(self):
            vars(finite)["occupancy"] = self.occupancy
        return finite

    @property
    def j(self) -> float:
        """V averaged over the start distribution."""
        return float(np.sum(self.mdp.initial * self.v))

    @property
    def actions(self) -> Ints:
        """The policy's likeliest action in each state."""
        return np.asarray(self.policy.argmax(axis=1))

    @cached_property
    def schedule(self) -> Floats:
        """The policy at each step, [H, S, A]. The best action can depend on the time left."""
        if self.horizon is None:
            raise ValueError("only values with a horizon have a schedule; use .policy")
        if self._schedule is None:
            return optimal_schedule(self.mdp, self.horizon, self.temperature, self.policy)
        return self._schedule

    @cached_property
    def occupancy(self) -> Floats:
        """The expected discounted number of visits to each state, [S]; inf if they never stop."""
        if self.horizon is not None:
            return visits(self.mdp, self.schedule)
        return _occupancy(Chain(self.mdp, self.policy, self.mdp.gamma))

    def _sheets(self) -> dict[str, Sheet]:
        mdp = self.mdp
        states = {"V": self.v, "action": mdp.action_axis.take(self.actions)}
        states |= {f"Q({name})": q for name, q in zip(mdp.action_axis.take(), self.q.T, strict=True)}
        pairs = {"policy": self.policy, "Q": self.q, "advantage": self.advantage}
        return {"states": by_state(mdp, states), "pairs": by_pair(mdp, pairs)}

    def _figures(self) -> dict[str, object]:
        about = {"model": self.mdp.name, "gamma": self.mdp.gamma, "j": self.j}
        return about | {
            key: vars(self)[key] for key in ("error_bound", "horizon", "temperature", "is_optimal")
        }

    def _page(self) -> tuple[str, Sheet]:
        return self._heading(), self._sheets()["states"]

    def _heading(self) -> str:
        mdp = self.mdp
        kind = "optimal policy" if self.is_optimal else "given policy"
        kind += f" ({SEES_MORE})" if self.is_optimal and mdp.has_hidden_state else ""
        soft = f"   soft, temperature {self.temperature:g}" if self.temperature else ""
        worth = f"J {self.j:.6g}   error bound {self.error_bound:.1e}"
        return f"{heading(mdp, self.horizon)}   {kind}{soft}\n{worth}"

    def __str__(self) -> str:
        mdp = self.mdp
        columns = {"V": self.v} | {
            f"Q({mdp.action_label(a)})": self.q[:, a] for a in range(mdp.n_actions)[:6]
        }
        more = f"\n... and {mdp.n_actions - 6:,} more actions" if mdp.n_actions > 6 else ""
        return f"{self._heading()}\n{state_table(mdp, columns)}{more}"


def evaluate(mdp: MDP, policy: Any, horizon: int | None = None, *, temperature: float = 0.0) -> Values:
    """The values of a policy: V = E[Q - temperature log policy], where Q = E[r + gamma V' | s, a].

    `policy` is [S, A] probabilities or [S] actions; with a horizon it may be [H, S, A], one for each step.
    At gamma 1, a loop that pays nothing is worth 0, and any other endless loop raises `Divergent`.

    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True], gamma=1)
    >>> evaluate(coin, [0]).j, evaluate(coin, [0], horizon=2).j
    (2.0, 1.5)
    """
    temperature = non_negative(temperature, "temperature")
    if horizon is not None:
        horizon = as_horizon(horizon)
        schedule = as_schedule(mdp, policy, horizon)
        v, q, bound = deque(induction(mdp, horizon, schedule, temperature), maxlen=1)[0]
        return Values(mdp, schedule[0], v, q, bound, horizon, temperature, _schedule=schedule)
    return _values_of(Chain(mdp, as_policy(mdp, policy), mdp.gamma), temperature)


def evaluate_with_visits(mdp: MDP, policy: Floats) -> Values:
    """`evaluate` for a checked policy whose occupancy will be read. The two solves share their factors."""
    chain = Chain(mdp, policy, mdp.gamma)
    values = _values_of(chain, 0.0)
    with suppress(Uncertified):  # It is raised again for whoever reads the occupancy.
        vars(values)["occupancy"] = _occupancy(chain)
    return values


def _values_of(chain: Chain, temperature: float) -> Values:
    mdp = chain.mdp
    try:
        value = state_values(chain, temperature)
    except Uncertified:
        if not (eliminated := _values_by_elimination(chain, temperature)):
            raise
        value = eliminated
    return Values(mdp, chain.policy, value.x, backup(mdp, value.x), value.error_bound, None, temperature)


def state_values(chain: Chain, temperature: float = 0.0, guess: Floats | None = None) -> Solution:
    """V for a chain weighted by gamma, with a bound that covers the rounding of the mean rewards too."""
    mdp, known = chain.mdp, precision(chain.mdp)
    reward = average(chain.policy, mdp.expected_reward, temperature)
    if chain.series.endless.any():  # To rounding: a slight discount or a rare exit looks like none.
        paying = closed_classes(chain.matrix, _leak(chain)) & (reward != 0)
        if paying.any():
            raise Divergent.at(mdp, graphs.reaches(chain.matrix, paying), "the value diverges")
    solution = chain.bounded(reward, "value", guess=guess)
    if (too_long := np.isinf(solution.x)).any():
        raise Uncertified.at(mdp, too_long, "the value cannot be certified")
    noise = known.noise(0, earned(mdp, chain.policy, temperature))
    return Solution(solution.x, solution.error_bound + (noise and noise * chain.series.amplification))


def _values_by_elimination(chain: Chain, temperature: float) -> Solution | None:
    mdp = chain.mdp
    reward = average(chain.policy, mdp.expected_reward, temperature)
    gross = chain.expect(np.abs(mdp.reward)) + bonus_limit(mdp, temperature) + UNDERFLOW / ROUNDOFF
    sums = eliminate(chain.matrix, _leak(chain), np.column_stack([reward, gross]))
    if sums is None or not np.isfinite(sums).all():
        return None
    v, bound = sums[:, 0].copy(), relative_error(mdp.n_states, precision(mdp).entry_error) * largest(sums)
    return Solution(v, bound) if bound <= USELESS * max(largest(v), largest(gross)) else None


def _occupancy(chain: Chain) -> Floats:
    mdp = chain.mdp
    solution = chain.series.solve(mdp.initial, transpose=True)
    if solution.error_bound < np.inf and not chain.series.endless.any():
        return np.maximum(solution.x, 0)
    leak = _leak(chain)
    closed = closed_classes(chain.matrix, leak)
    doubtful = (np.isinf(solution.x) | (solution.error_bound == np.inf)) & ~closed
    if not doubtful.any():
        return np.maximum(solution.x, 0)
    passing = eliminate(chain.matrix, leak, mdp.initial, transpose=True)
    if passing is None:
        raise Uncertified.at(mdp, doubtful, "the occupancy cannot be certified")
    return np.where(closed & graphs.reaches(chain.matrix.T.tocsr(), mdp.initial > 0), np.inf, passing)


def _leak(chain: Chain) -> Floats:
    """The share of each state's future that one step loses, to the discount or to termination."""
    mdp = chain.mdp
    return 1 - mdp.gamma + mdp.gamma * average(chain.policy, ending(mdp).reshape(chain.policy.shape))


def heading(mdp: MDP, horizon: int | None) -> str:
    unlimited = "the task's own clock" if mdp.has_clock else "no time limit"
    limit = unlimited if horizon is None else f"horizon {horizon:,}"
    starts = f"   J over {printable(mdp.j_over)}" if mdp.j_over else ""
    return f"{printable(mdp.name)}   gamma {mdp.gamma:.15g}   {limit}{starts}"


def state_table(mdp: MDP, columns: Mapping[str, Floats]) -> str:
    """The first few states, one to a line."""
    states = range(min(mdp.n_states, SHOWN))
    rows = [(mdp.state_label(state), *(x[state] for x in columns.values())) for state in states]
    text = str(ResultTable(["state", *columns], rows, digits=6))
    return text + (f"\n... and {mdp.n_states - SHOWN:,} more states" if mdp.n_states > SHOWN else "")
