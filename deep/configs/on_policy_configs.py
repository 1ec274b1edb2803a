"""The options of the agents whose critic is V."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from deep.configs.base import ActorConfig, Count, Fraction, NonNegative, Positive, Rate, later
from mdp_lab.validation import whole_number

if TYPE_CHECKING:
    from mdp_lab.estimators.descriptions import Estimator

    EstimatorChoice: TypeAlias = str | Estimator
else:
    EstimatorChoice = str  # All that a command line can give, and it spares `--help` the import of numpy.

Copies = Annotated[int, partial(whole_number, most=65_536)]
WorkersOrZero = Annotated[int, partial(whole_number, least=0, most=256)]
Processes = Annotated[int, partial(whole_number, most=256)]
Critic = Literal["learned", "oracle", "none"]
MOST_BATCH_STEPS = 2**24
RECIPES = "deep.algorithms.on_policy_recipes"


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(ActorConfig):
    """An actor and a V critic. With no more options, both learn from the TD error."""

    networks = "deep.networks.v_networks:ActorCritic"

    shared: bool = False
    """One network with two heads, in place of two networks."""
    critic_weight: Positive = 0.5
    """The weight of the critic's loss beside the actor's, in a shared network."""
    critic: Critic = "learned"
    """oracle is the policy's exact V, on a model with a table. none is a critic of 0."""
    std: Positive = 0.5
    """The first standard deviation of a Box action, as a fraction of half its range if it has one."""
    entropy: NonNegative = 0.0
    """The weight of the entropy bonus."""
    normalise_advantages: bool = False
    """Standardise the advantages of each batch."""
    max_norm: Positive | None = None
    """Clip each network's gradient to this norm."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """The update rule."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and self.critic != "learned":
            raise ValueError(f"with a {self.actor} actor and critic={self.critic!r}, nothing would learn")
        if self.frozen:
            self.refuse_ignored("the actor is frozen", "shared", "entropy", "normalise_advantages")
        if self.critic != "learned":
            self.refuse_ignored(f"critic={self.critic!r} learns nothing", "shared", "critic_lr")
        if self.shared:
            self.refuse_ignored("a shared network has one rate; see critic_weight", "critic_lr")
        else:
            self.refuse_ignored("the networks are separate; see critic_lr", "critic_weight")

    @property
    def advantage_estimator(self) -> "Estimator":
        return _estimator("advantage", "td", 0)

    @property
    def target_estimator(self) -> "Estimator":
        return self.advantage_estimator

    @property
    def batch_episodes(self) -> int:
        """The episodes behind one update, where `batch_steps` is None."""
        return 1

    @property
    def cut_after(self) -> int | None:
        """The steps after which a rollout cuts the estimates short."""
        return None


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(ActorCriticConfig):
    """An actor and a V critic that learn from fresh experience."""

    workers: WorkersOrZero = 0
    """Processes that step the environments in lockstep. 0 steps them in this one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.batch_steps or 0) > MOST_BATCH_STEPS:
            raise ValueError(
                f"a batch of {self.batch_steps:,} steps is past the limit of {MOST_BATCH_STEPS:,}"
            )


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig(OnPolicyConfig):
    """Experience comes in sequences, so any estimator can serve."""

    advantage: EstimatorChoice = "gae"
    """The advantage estimator: mc, td, nstep:N, gae, gae:LAM or vtrace."""
    target: EstimatorChoice | None = None
    """The estimator of the critic's target, if it is not the advantage's."""
    lam: Fraction = 0.95
    """The lambda of gae and vtrace."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.advantage_estimator, self.target_estimator  # Building them checks them.
        if not {"gae", "vtrace"} & {
            choice for choice in (self.advantage, self.target) if isinstance(choice, str)
        }:
            self.refuse_ignored("neither advantage nor target is a bare 'gae' or 'vtrace'", "lam")
        if self.critic != "learned":
            self.refuse_ignored(f"critic={self.critic!r} learns nothing", "target")

    @property
    def advantage_estimator(self) -> "Estimator":
        return _estimator("advantage", self.advantage, self.lam)

    @property
    def target_estimator(self) -> "Estimator":
        return (
            self.advantage_estimator if self.target is None else _estimator("target", self.target, self.lam)
        )

    def to_dict(self) -> dict[str, Any]:
        from deep.configs.estimator_options import to_text

        target = None if self.target is None else to_text(self.target)
        return super().to_dict() | {"advantage": to_text(self.advantage), "target": target}


@dataclass(frozen=True, kw_only=True)
class EpisodicConfig(EstimatorConfig):
    """One actor update per batch of whole episodes."""

    lr: Rate = 3e-3
    episodes: Copies = 8
    """Episodes per update."""
    discount_visits: bool = False
    """Weight step t by gamma^t, which makes the gradient that of J."""

    @property
    def batch_steps(self) -> None:
        return None

    @property
    def batch_episodes(self) -> int:
        return self.episodes


@dataclass(frozen=True, kw_only=True)
class RolloutConfig(EstimatorConfig):
    """Learning from a fixed number of steps of several environments."""

    n_envs: Copies = 8
    """Copies of the environment; for an asynchronous agent, in each worker."""
    rollout: Count = 32
    """Steps of each copy per batch."""

    @property
    def batch_steps(self) -> int:
        return self.n_envs * self.rollout

    @property
    def cut_after(self) -> int:
        return self.rollout


@dataclass(frozen=True, kw_only=True)
class Reinforce(EpisodicConfig):
    """The score-function gradient with Monte Carlo returns, and V as a baseline if asked for."""

    name = "reinforce"
    recipe = f"{RECIPES}:reinforce"

    advantage: EstimatorChoice = "mc"
    critic: Critic = "none"


@dataclass(frozen=True, kw_only=True)
class BatchAC(EpisodicConfig):
    """Batch actor-critic: fit V to whole episodes, then step the actor along their TD errors."""

    name = "batch-ac"
    recipe = f"{RECIPES}:batch_ac"

    advantage: EstimatorChoice = "td"
    critic_steps: Count = 10
    """Steps that fit the critic to a batch, each to fresh targets."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic != "learned":
            self.refuse_ignored(f"critic={self.critic!r} learns nothing", "critic_steps")


@dataclass(frozen=True, kw_only=True)
class OnlineAC(OnPolicyConfig):
    """Online actor-critic: after every step, update V and then the actor."""

    name = "online-ac"
    recipe = f"{RECIPES}:online_ac"

    n_envs: Copies = 1
    """Copies of the environment. More than one is synchronous parallel actor-critic."""

    @property
    def batch_steps(self) -> int:
        return self.n_envs


@dataclass(frozen=True, kw_only=True)
class A2C(RolloutConfig):
    """Advantage actor-critic: one update per short rollout of several environments."""

    name = "a2c"
    recipe = f"{RECIPES}:a2c"

    lr: Rate = 2e-3
    critic_lr: Rate | None = None
    """The critic's learning rate. By default 10 times lr, up to 0.02, and never below lr."""
    n_envs: Copies = 16

    def critic_rate(self, lr: float) -> float:
        """With one update per batch, a critic at the actor's rate lags until it saturates to a constant."""
        return lr if self.frozen else max(lr, min(10 * lr, 0.02))


@dataclass(frozen=True, kw_only=True)
class PPO(RolloutConfig):
    """Proximal policy optimisation: several passes over each rollout, with a clipped objective."""

    name = "ppo"
    recipe = f"{RECIPES}:ppo"

    # With the usual lam of 0.95 and clip of 0.2, early noise often locks in a poor policy on FrozenLake.
    lam: Fraction = 0.8
    lr: Rate = 2e-3
    rollout: Count = 128
    normalise_advantages: bool = True
    max_norm: Positive | None = 0.5
    epochs: Count = 10
    """Passes over each batch."""
    minibatch: Count = 256
    """Steps per update."""
    clip: Positive = 0.1
    """How far a probability ratio may move from 1 and still be rewarded."""
    target_kl: Positive | None = later(None)
    """Stop learning from a batch once the policy has moved by 1.5 times this KL divergence."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen:
            self.refuse_ignored("the actor is frozen", "target_kl")


@dataclass(frozen=True, kw_only=True)
class AsyncAC(RolloutConfig):
    """Asynchronous actor-critic: workers send transitions, made by slightly stale policies."""

    name = "async-ac"
    recipe = f"{RECIPES}:async_ac"

    workers: Processes = 2
    """Worker processes, each at its own pace."""
    advantage: EstimatorChoice = "td"
    n_envs: Copies = 2
    rollout: Count = 8
    batch: Count = 32
    """Update as soon as this many transitions have come."""

    @property
    def batch_steps(self) -> int:
        return -(-self.batch // super().batch_steps) * super().batch_steps


@dataclass(frozen=True, kw_only=True)
class A3C(A2C):
    """Asynchronous advantage actor-critic: workers send gradients, taken at slightly stale weights."""

    name = "a3c"
    recipe = f"{RECIPES}:a3c"

    workers: Processes = 2
    """Worker processes, each at its own pace."""


CONFIGS = (Reinforce, BatchAC, OnlineAC, A2C, PPO, AsyncAC, A3C)


def _estimator(option: str, choice: EstimatorChoice, lam: float) -> "Estimator":
    from deep.configs.estimator_options import to_estimator

    return to_estimator(option, choice, lam)
