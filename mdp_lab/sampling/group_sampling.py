"""Groups and returns by sampling, with intervals, where they have no exact form."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv

from mdp_lab.arrays import Floats
from mdp_lab.estimators.groups import SAME_RETURN, Group, check_group, without_rounding
from mdp_lab.estimators.stale_ratios import Ratios, as_ratios
from mdp_lab.exact.gradients.episode import true_gradient_of
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.intervals import CONFIDENCE, Interval, cautious_interval, student_t
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.sampling.sampler import Episodes, Sampler, Seed, sample_episodes
from mdp_lab.validation import finite, whole_number

HEADER = "figure", "estimate", "low", "high"


@dataclass(frozen=True, eq=False, repr=False)
class SampledReturns(Tabular):
    """The `values` that came up in that many `episodes`, and how often: `probabilities`, with intervals."""

    values: Floats
    probabilities: Interval[Floats]
    mean: Interval[float]
    episodes: int

    def at_most(self, value: float) -> Interval[float]:
        """The chance of a return no higher than `value`."""
        share = self.probabilities.mean[
            self.values - SAME_RETURN * abs(self.values) <= finite(value, "value")
        ].sum()
        return Interval(*map(float, _share_interval(np.rint(share * self.episodes), self.episodes)))

    def table(self) -> ResultTable:
        cuts = self.probabilities.mean.cumsum().searchsorted([0.05, 0.25, 0.5, 0.75, 0.95])
        rows = [(f"P(return <= {x:.6g})", *self.at_most(x)) for x in np.unique(self.values[cuts])]
        return ResultTable(HEADER, [("mean", *self.mean), *rows], f"sampled: {self.episodes:,} episodes")

    def _sheets(self) -> dict[str, Sheet]:
        shares = dict(zip(("probability", "low", "high"), self.probabilities, strict=True))
        return {"values": Sheet({"return": self.values, **shares}), "summary": Sheet.of(self.table())}

    def _page(self) -> list[Sheet]:
        return [Sheet.of(self.table())]

    def _json(self) -> dict[str, Any]:
        listed = {"values": self.values, "probabilities": self.probabilities.to_json()}
        return listed | {"mean": self.mean.to_json(), "episodes": self.episodes}

    def __str__(self) -> str:
        return str(self.table())


@dataclass(frozen=True, eq=False, repr=False)
class SampledGroupMoments(Tabular):
    """Estimates of the figures of `GroupMoments`, from that many `groups`. `truth` is exact."""

    group: Group
    groups: int
    mean: Interval[Floats]
    variance: Interval[float]
    cosine: Interval[float]
    silent: Interval[float]
    truth: Floats

    def table(self) -> ResultTable:
        title = f"{printable(self.group.name)}, sampled: {self.groups:,} groups of {self.group.size}"
        rows = [("variance", *self.variance), ("cosine", *self.cosine), ("silent", *self.silent)]
        return ResultTable(HEADER, rows, title)

    def _sheets(self) -> dict[str, Sheet]:
        return {"summary": Sheet.of(self.table())}

    def _json(self) -> dict[str, Any]:
        about = {"estimator": self.group.name, "size": self.group.size, "groups": self.groups}
        figures = {name: vars(self)[name].to_json() for name in ("variance", "cosine", "silent")}
        return about | {"mean": self.mean.to_json(), "truth": self.truth} | figures

    def __str__(self) -> str:
        return str(self.table())


def sample_returns(
    mdp: MDP, policy: Any, episodes: int = 10_000, *, seed: Seed = 0, time_limit: int | None = None
) -> SampledReturns:
    """The sampled counterpart of `return_distribution`. A `time_limit` cuts the returns short."""
    episodes = whole_number(episodes, "episodes", least=2)
    returns = _returns(sample_episodes(mdp, policy, episodes, seed=seed, time_limit=time_limit), mdp.gamma)
    values, counts = np.unique(returns, return_counts=True)
    return SampledReturns(values, _share_interval(counts, episodes), cautious_interval(returns), episodes)


def sample_group_moments(
    mdp: MDP,
    policy: Any,
    group: Group,
    scores: Any = None,
    *,
    groups: int = 2000,
    behaviour: Any = None,
    ratios: Ratios | str = "token",
    seed: Seed = 0,
    time_limit: int | None = None,
) -> SampledGroupMoments:
    """The sampled counterpart of `group_moments`. A `time_limit` cuts the episodes short, but not `truth`."""
    require_mdp(mdp)
    check_group(group)
    setting, groups = Setting(mdp, policy, behaviour), whole_number(groups, "groups", least=10)
    psi, sampler = as_scores(setting, scores), Sampler(mdp, seed=seed, time_limit=time_limit)
    if scores is not None:
        require_room("the sampled gradients", (groups, psi.width), "sample fewer groups")
    truth = true_gradient_of(psi)
    played = sampler.groups(setting.behaviour, groups, group.size)
    lengths = played.lengths.reshape(groups, -1)
    weights = group.weights(_returns(played, mdp.gamma).reshape(groups, -1), lengths)
    pairs = played.observations * mdp.n_actions + played.actions
    weighting = as_ratios(ratios) if behaviour is not None else Ratios("none")
    steps = weighting.step_weights(weights.ravel() / group.size, setting.ratio.ravel()[pairs], played.lengths)
    offsets = np.append(played.starts[:: group.size], len(pairs))
    by_pair = csr_array((steps, pairs, offsets), shape=(groups, setting.policy.size))
    if scores is None:
        by_state = csr_array((steps, played.observations, offsets), shape=(groups, mdp.n_states))
        rows = np.arange(setting.policy.size + 1)
        gradients = by_pair - by_state @ csr_array(
            (setting.policy.ravel(), rows[:-1], rows[:: mdp.n_actions])
        )
    else:
        gradients = csr_array(by_pair @ psi.table.reshape(setting.policy.size, -1))
    silent = _share_interval(np.count_nonzero(~weights.any(axis=1)), groups)
    return SampledGroupMoments(
        group, groups, *_summarise(gradients, truth), Interval(*map(float, silent)), truth
    )


def _returns(played: Episodes, gamma: float) -> Floats:
    returns = played.returns(gamma)
    if played.rewards.min() >= 0:
        return without_rounding(returns, returns)
    return without_rounding(returns, replace(played, rewards=np.abs(played.rewards)).returns(gamma))


def _summarise(
    gradients: csr_array, truth: Floats
) -> tuple[Interval[Floats], Interval[float], Interval[float]]:
    """The mean, the total variance and the cosine of rows [n, D]."""
    gradients.sum_duplicates()
    n, squared = gradients.shape[0], gradients.power(2)
    mean, squares = gradients.sum(axis=0) / n, squared.sum(axis=1)
    margin = student_t(n) * np.sqrt(np.maximum(squared.sum(axis=0) / n - mean**2, 0) / (n - 1))
    with_mean, along = gradients @ mean, gradients @ truth
    variance = cautious_interval((squares - 2 * with_mean + mean @ mean) * n / (n - 1))
    # Products of different groups estimate |mean|^2 without the noise, which would shrink the cosine.
    products = n * with_mean - squares
    with np.errstate(all="ignore"):
        norm = np.linalg.norm(truth)
        cosine = along.mean() / norm / np.sqrt(products.sum() / (n * (n - 1)))
        left_out = (along.sum() - along) / norm / np.sqrt((products.sum() - 2 * products) * (n - 1) / (n - 2))
        reach = student_t(n) * math.sqrt(n - 1) * left_out.std()  # The jackknife.
    ends = (cosine - reach, cosine + reach) if math.isfinite(reach) else (-1, 1)
    return (
        Interval(mean, mean - margin, mean + margin),
        Interval(*np.maximum(variance, 0).tolist()),
        Interval(*np.clip([cosine, *ends], -1, 1).tolist()),
    )


def _share_interval(counts: Any, total: int) -> Interval[Floats]:
    """Clopper and Pearson's, which holds for rare events too."""
    tail, rest = (1 - CONFIDENCE) / 2, total - counts
    low = np.where(counts > 0, betaincinv(counts, rest + 1, tail), 0.0)
    return Interval(counts / total, low, np.where(rest > 0, betaincinv(counts + 1, rest, 1 - tail), 1.0))
