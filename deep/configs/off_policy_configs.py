"""The options of the agents that learn from a replay buffer."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

from deep.configs.base import ActorConfig, Config, Count, Fraction, NonNegative, Positive, Rate, Whole
from deep.configs.on_policy_configs import ActorCriticConfig
from mdp_lab.validation import finite, share, whole_number

Rows = Annotated[int, partial(whole_number, most=2**20)]
Window = Annotated[int, partial(whole_number, most=1000)]
Share = Annotated[float, share]
Finite = Annotated[float, finite]
RECIPES = "deep.algorithms.off_policy_recipes"


@dataclass(frozen=True, kw_only=True)
class ReplayConfig(Config):
    """Learning from steps drawn at random from a buffer."""

    batch: Rows = 128
    """Steps per update."""
    buffer: Count = 1_000_000
    """Steps that the buffer holds, before it drops the oldest."""
    warmup: Whole = 500
    """Steps of uniform actions before learning starts."""
    train_every: Count = 1
    """Steps of the environment between rounds of learning."""
    updates: Count = 1
    """Updates per round of learning."""


@dataclass(frozen=True, kw_only=True)
class NaiveReplayAC(ReplayConfig, ActorCriticConfig):
    """BROKEN ON PURPOSE: online actor-critic fed from a buffer. Its critic learns the V of old policies."""

    name = "naive-replay-ac"
    recipe = f"{RECIPES}:naive_replay_ac"
    critic_truth = "behaviour-v"

    critic: Literal["learned"] = "learned"
    """Always learned: its error is what this agent is for."""

    @property
    def batch_steps(self) -> int:
        return self.batch


@dataclass(frozen=True, kw_only=True)
class QConfig(ReplayConfig):
    """A Q critic."""

    networks = "deep.networks.q_networks:Critics"
    critic_truth = "q"
    critics: ClassVar[int] = 1
    serves: ClassVar[tuple[str, ...]] = ("Discrete", "Box")

    tau: Share = 0.02
    """How far the slow copies of the networks move towards them at a time. 1 copies them."""
    n_step: Window = 1
    """Rewards per target. Above 1 it learns faster, but the old policy's actions bias the critic."""
    max_norm: Positive | None = None
    """Clip each gradient to this norm."""

    def require_space(self, space: object, kind: str, bounded: bool) -> None:
        """Refuse an action space that the agent cannot serve."""
        if kind not in self.serves:
            others = ", ".join(config.name for config in Q_CONFIGS if kind in config.serves)
            others = others or "the on-policy agents"
            raise ValueError(
                f"{self.name} needs {' or '.join(self.serves)} actions, got {space}; these serve it: {others}"
            )


@dataclass(frozen=True, kw_only=True)
class DQN(QConfig):
    """Deep Q-learning: the policy is greedy in Q, so there is no actor."""

    name = "dqn"
    recipe = f"{RECIPES}:dqn"
    critic_truth = "optimal-q"
    serves = ("Discrete",)

    lr: Rate = 2e-3
    anneal: bool = True
    tau: Share = 1.0
    train_every: Count = 4
    double: bool = True
    """Let the online network pick the next action, and the slow copy value it."""
    target_every: Count = 48
    """Updates between moves of the slow copy. Too few, and Q overshoots; too many, and it lags."""
    epsilon: Fraction = 0.1
    """The final chance of a uniform action while training. A high one keeps mistakes in the buffer."""
    explore_steps: Count = 10_000
    """Steps in which that chance falls from 1 to epsilon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon == 1:
            self.refuse_ignored("every action is uniform", "explore_steps")


@dataclass(frozen=True, kw_only=True)
class QActorConfig(QConfig, ActorConfig):
    """A Q critic and an actor."""

    networks = "deep.networks.q_networks:ActorAndCritics"
    deterministic: ClassVar[bool] = False

    linear: bool = False
    """A linear actor that is not squashed, for unbounded actions. On an LQG system its values are exact."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and self.critic_lr is not None:
            self.refuse_ignored("the actor is frozen, and the critic has its own rate", "lr")

    @property
    def has_linear_actor(self) -> bool:
        return self.linear

    @property
    def least_std(self) -> float:
        return 0.0

    def require_space(self, space: object, kind: str, bounded: bool) -> None:
        super().require_space(space, kind, bounded)
        if self.linear and bounded:
            raise ValueError(
                f"linear=True needs an unbounded Box, as nothing would keep its actions in {space}"
            )
        if not (self.linear or bounded):
            raise ValueError(
                f"{self.name} squashes its actions into bounds, and {space} is unbounded: "
                "give the environment bounds, or pass linear=True"
            )


@dataclass(frozen=True, kw_only=True)
class NoisyActorConfig(QActorConfig):
    """A random policy with no reward for entropy, whose noise would die away."""

    min_std: Fraction = 0.5
    """The least noise of a linear actor. It averages the critic's slope, which is rough at any one action."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.linear or self.frozen:
            self.refuse_ignored("the actor is not a learned linear one", "min_std")

    @property
    def least_std(self) -> float:
        return self.min_std


@dataclass(frozen=True, kw_only=True)
class QAC(NoisyActorConfig):
    """Off-policy actor-critic: a Q critic, and the score-function gradient at a fresh action."""

    name = "q-ac"
    recipe = f"{RECIPES}:q_ac"

    next_action: Literal["sampled", "expected"] = "sampled"
    """Bootstrap from one fresh action, or from the mean over all Discrete ones."""
    baseline: bool = False
    """Subtract a baseline, read from the same critic, from Q in the actor's gradient."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen:
            self.refuse_ignored("the actor is frozen", "baseline")

    def require_space(self, space: object, kind: str, bounded: bool) -> None:
        super().require_space(space, kind, bounded)
        if self.next_action == "expected" and kind != "Discrete":
            raise ValueError(f"next_action='expected' sums over Discrete actions, got {space}")


@dataclass(frozen=True, kw_only=True)
class ReparamAC(NoisyActorConfig):
    """Off-policy actor-critic with the reparameterised gradient, which follows Q's slope in the action."""

    name = "reparam-ac"
    recipe = f"{RECIPES}:reparam_ac"
    serves = ("Box",)


@dataclass(frozen=True, kw_only=True)
class DDPG(QActorConfig):
    """Deep deterministic policy gradient."""

    name = "ddpg"
    recipe = f"{RECIPES}:ddpg"
    serves = ("Box",)
    deterministic = True

    noise: NonNegative = 0.2
    """The standard deviation of the exploration noise, where the bounds are -1 and 1."""


@dataclass(frozen=True, kw_only=True)
class TD3(DDPG):
    """DDPG with the lower of two critics, noise on the next action, and a delayed actor."""

    name = "td3"
    recipe = f"{RECIPES}:td3"
    critic_truth = "smoothed-q"
    critics = 2

    smoothing: NonNegative = 0.2
    """The standard deviation of the noise on the next action."""
    smoothing_limit: Positive = 0.5
    """Where that noise is cut off."""
    delay: Count = 2
    """Updates of the critics per update of the actor and the slow copies."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.smoothing:
            self.refuse_ignored("there is no smoothing", "smoothing_limit")


@dataclass(frozen=True, kw_only=True)
class SAC(QActorConfig):
    """Soft actor-critic: two critics, and entropy as part of the reward."""

    name = "sac"
    recipe = f"{RECIPES}:sac"
    networks = "deep.networks.q_networks:SoftActorAndCritics"
    critic_truth = "soft-q"
    critics = 2

    temperature: Positive = 0.2
    """The reward for one nat of entropy. If it is tuned, this is where it starts."""
    tune_temperature: bool = True
    """Adjust the temperature to hold the policy at target_entropy."""
    target_entropy: Finite | None = None
    """In nats. By default -1 per dimension where the bounds are -1 and 1, or a quarter of log(actions)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tune_temperature or self.frozen:
            self.refuse_ignored("the temperature is fixed", "target_entropy")


Q_CONFIGS = (QAC, ReparamAC, DQN, DDPG, TD3, SAC)
CONFIGS = (NaiveReplayAC, *Q_CONFIGS)
