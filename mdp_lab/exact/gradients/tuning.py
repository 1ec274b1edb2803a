"""The lambda, or the n, at which a batch's gradient is best aligned with the true one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import GAE, Estimator, NStep
from mdp_lab.exact.gradients.actor_critic import bonus_weights
from mdp_lab.exact.gradients.episode import GradientMoments
from mdp_lab.exact.gradients.rollout_cuts import episode_gradient
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import whole_number

LAMBDAS = tuple(k / 20 for k in range(21))
STEPS = (*range(1, 33), 48, 64, 96, 128)
TIED = 1e-9  # Alignments this close, relatively, differ by rounding.


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Tabular):
    """The gradient's moments at each of `values` of one parameter, for a frozen policy and critic."""

    parameter: str
    values: "np.ndarray[Any, Any]"
    gradients: tuple[GradientMoments, ...]
    episodes: int

    @property
    def best(self) -> Any:
        """The value with the highest `alignment`; the first, if several tie or the true gradient is 0."""
        return self.values[self.best_index].item()

    @property
    def best_index(self) -> int:
        alignment = self.alignment
        return int(np.argmax(alignment >= alignment.max() - TIED * abs(alignment.max())))

    @property
    def alignment(self) -> Floats:
        return np.array([gradient.alignment(self.episodes) for gradient in self.gradients])

    @property
    def mse(self) -> Floats:
        return np.array([gradient.mse(self.episodes) for gradient in self.gradients])

    @property
    def bias(self) -> Floats:
        return np.array([gradient.bias for gradient in self.gradients])

    @property
    def variance(self) -> Floats:
        """Of one episode."""
        return np.array([gradient.variance for gradient in self.gradients])

    @property
    def cosine(self) -> Floats:
        return np.array([gradient.cosine for gradient in self.gradients])

    def for_batch(self, episodes: int) -> "Curve":
        """The same curve at another batch size, with nothing solved again."""
        return replace(self, episodes=whole_number(episodes, "episodes"))

    def _sheets(self) -> dict[str, Sheet]:
        errors = {"bias": self.bias, "variance": self.variance, "mse": self.mse}
        angles = {"cosine": self.cosine, "alignment": self.alignment}
        return {"curve": Sheet({self.parameter: self.values, **errors, **angles}, self._title())}

    def _figures(self) -> dict[str, object]:
        return {"parameter": self.parameter, "episodes": self.episodes, "best": self.best}

    def _title(self) -> str:
        best = f"{self.parameter} {self.best:g}" if self.gradients[0].truth.any() else "none, as J is flat"
        return f"best aligned gradient for this critic, in batches of {self.episodes:,}: {best}"

    def __str__(self) -> str:
        rows = list(zip(self.values, self.bias, self.variance, self.mse, self.alignment, strict=True))
        return str(ResultTable((self.parameter, "bias", "variance", "mse", "alignment"), rows, self._title()))


def best_lambda(
    mdp: MDP,
    policy: Any,
    critic: Any = None,
    episodes: int = 1,
    *,
    scores: Any = None,
    discount_visits: bool = True,
    lams: Iterable[float] = LAMBDAS,
    window: int | None = None,
    rollout: int | None = None,
    entropy: float = 0.0,
) -> Curve:
    """The alignment and error of GAE's gradient, averaged over `episodes`, at each lambda.

    The critic is frozen. In training lambda also shapes the critic's target, so this is no training setting.
    """
    estimators = [GAE(lam, window) for lam in lams]
    values = np.array([estimator.lam for estimator in estimators], dtype=np.float64)
    episodes = whole_number(episodes, "episodes")
    gradients = _gradients(
        Setting(mdp, policy), estimators, critic, scores, discount_visits, rollout, entropy
    )
    return Curve("lambda", values, gradients, episodes)


def best_n(
    mdp: MDP,
    policy: Any,
    critic: Any = None,
    episodes: int = 1,
    *,
    scores: Any = None,
    discount_visits: bool = True,
    ns: Iterable[int] = STEPS,
    rollout: int | None = None,
) -> Curve:
    """As `best_lambda`, for the n-step gradient at each n."""
    estimators = [NStep(n) for n in ns]
    values = np.array([estimator.n for estimator in estimators])
    episodes = whole_number(episodes, "episodes")
    gradients = _gradients(Setting(mdp, policy), estimators, critic, scores, discount_visits, rollout)
    return Curve("n", values, gradients, episodes)


def _gradients(
    setting: Setting,
    estimators: Sequence[Estimator],
    critic: Any,
    scores: Any,
    discount_visits: bool,
    rollout: int | None,
    entropy: float = 0.0,
) -> tuple[GradientMoments, ...]:
    if not estimators:
        raise ValueError("there are no values to choose from")
    episode = episode_gradient(as_scores(setting, scores), discount_visits, rollout)
    step = setting.step(setting.critic(estimators[0], critic))
    bonus = bonus_weights(setting.policy, entropy)
    return tuple(episode.moments(setting.terms(estimator, step), bonus) for estimator in estimators)
