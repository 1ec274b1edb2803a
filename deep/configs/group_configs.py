"""The options of the agent that compares groups of episodes, with no critic."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from deep.configs.base import Count, Fraction, Positive, Rate
from deep.configs.on_policy_configs import ActorCriticConfig, Copies, Critic

if TYPE_CHECKING:
    from mdp_lab.estimators.descriptions import Estimator
    from mdp_lab.estimators.groups import Group
    from mdp_lab.estimators.stale_ratios import Ratios


@dataclass(frozen=True, kw_only=True)
class GRPO(ActorCriticConfig):
    """Group relative policy optimisation: episodes from one start are each other's baseline."""

    name = "grpo"
    recipe = "deep.algorithms.group_recipes:grpo"

    critic: Critic = "none"
    """There is none."""
    lr: Rate = 3e-3
    """The learning rate."""
    group: Copies = 8
    """Episodes from each start."""
    groups: Copies = 2
    """Starts per batch."""
    baseline: Literal["none", "mean", "others"] = "mean"
    """What is taken from a return: the group's mean, or as in RLOO that of the others."""
    scale: Literal["none", "std"] = "std"
    """Divide by the group's standard deviation."""
    length: Literal["none", "episode", "group"] = "episode"
    """Divide by the episode's own steps, or as in DAPO by the group's mean steps."""
    epochs: Count = 1
    """Updates from each batch. After the first, the batch is stale."""
    ratios: Literal["none", "token", "sequence", "ppo", "cispo", "gspo"] = "ppo"
    """The importance ratios of a stale batch, and their clip."""
    clip: Fraction = 0.2
    """How far a ratio may move from 1."""
    clip_high: Positive | None = None
    """How far it may rise, if that is not clip."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_ignored("the group takes the place of a critic", "critic", "normalise_advantages")
        if self.epochs == 1:
            self.refuse_ignored("with one epoch no batch is stale", "ratios", "clip", "clip_high")
        if self.stale_ratios.clip == "none":
            self.refuse_ignored(f"ratios={self.ratios!r} has no clip", "clip", "clip_high")
        _ = self.group_estimator  # Building it checks it.

    @property
    def group_estimator(self) -> "Group":
        from mdp_lab.estimators.groups import Group

        return Group(self.group, self.baseline, self.scale, self.length)

    @property
    def stale_ratios(self) -> "Ratios":
        from mdp_lab.estimators.stale_ratios import NAMED, Ratios

        named = NAMED[self.ratios]
        low = named.low if self.ratios == "cispo" else self.clip
        return Ratios(named.level, named.clip, low, self.clip_high or self.clip)

    @property
    def advantage_estimator(self) -> "Estimator":
        from mdp_lab.estimators.descriptions import MonteCarlo

        return MonteCarlo()

    @property
    def batch_steps(self) -> None:
        return None

    @property
    def batch_episodes(self) -> int:
        return self.group * self.groups
