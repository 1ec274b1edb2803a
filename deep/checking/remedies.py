"""The advice of a diagnosis, as options of our own agents and of stable-baselines3's."""

from dataclasses import replace
from functools import partial
from typing import Any

from deep.checking.vec_envs import is_sb3
from deep.configs.base import Config
from deep.configs.group_configs import GRPO
from deep.configs.off_policy_configs import DQN, SAC
from deep.configs.on_policy_configs import (
    PPO,
    ActorCriticConfig,
    EpisodicConfig,
    EstimatorConfig,
    OnlineAC,
    RolloutConfig,
)
from deep.configs.rate_schedules import is_schedule
from mdp_lab.checking.diagnosis import Options, Remedies

# Entropy bonuses: one stops a policy from drifting while it earns nothing, and one outweighs a penalty.
GENTLE, STRONG = 0.01, 0.15
WITH_MASK = 0.02  # A mask removes the penalty, but without this a few starts still end in a loop.
WIDER = 4  # How much a batch grows, to meet a rare reward.
FAINT = 7e-4  # An entropy bonus beside raw advantages, as a share of the range of J.
STEP_SIZES = "lr", "clip", "epochs"
RAISE = 3  # How much an option grows, where it is already past the value that would be advised.
# Tables have no hidden layer. Short returns keep the advantages clear of a random policy's later mistakes.
TABLES = {"hidden": (), "lam": 0.3, "clip": 0.3}
# The critic's, over the size of the values. It is slow, so untried states look as good as 0.
TABLE_RATE = 1e-3
# The advice to use tables was measured with these at their defaults.
BESIDE_TABLES = "lr", "anneal", "epochs", "minibatch", "entropy", "normalise_advantages", "normalise_rewards"


def own_remedies(config: Config, can_tabulate: bool = False) -> Remedies:
    """It `can_tabulate` if its observations are Discrete, and its networks are not the user's."""
    usual = type(config)()
    # Steps far larger than the defaults take are the usual cause of a collapse.
    given, defaults = vars(config), vars(usual)
    calmer = {name: defaults[name] for name in STEP_SIZES if _is_beyond(given.get(name), defaults.get(name))}
    if isinstance(config, DQN):
        longer = {"explore_steps": 10 * config.explore_steps}
        return Remedies(explore=longer, persist=longer)
    if isinstance(config, SAC) and not config.tune_temperature:
        hotter = {"temperature": _raised(config.temperature, 0)}
        return Remedies(explore=hotter, persist=hotter)
    if not isinstance(config, ActorCriticConfig) or config.frozen:
        return Remedies()
    fit_critic: Options = {}
    if config.critic == "learned" and not config.shared and isinstance(usual.lr, float):
        rate = config.critic_lr or (config.critic_rate(config.lr) if isinstance(config.lr, float) else 0)
        if isinstance(rate, float) and rate < 0.02:
            fit_critic = {"critic_lr": min(_raised(rate, usual.critic_rate(usual.lr)), 0.02)}
    batch = {}
    if isinstance(config, EpisodicConfig):
        batch = {"episodes": config.episodes}
    elif isinstance(config, GRPO):
        batch = {"groups": config.groups}
    elif isinstance(config, RolloutConfig | OnlineAC):
        batch = {"n_envs": config.n_envs}
    has_lambda = isinstance(config, EstimatorConfig) and config.advantage in ("gae", "vtrace")
    settle = {} if config.anneal or is_schedule(config.lr) else {"anneal": True}
    search = None
    if isinstance(config, PPO) and not config.normalise_rewards:
        search = partial(_search, config, settle | calmer)
    tabulate = None
    if can_tabulate and isinstance(config, PPO) and _is_plain(config):
        changed = {name: defaults[name] for name in BESIDE_TABLES if given[name] != defaults[name]}
        tabulate = partial(_tabulate, config, changed)
    return Remedies(
        explore={"entropy": _raised(config.entropy, GENTLE), **calmer},
        persist={"entropy": _raised(config.entropy, STRONG), **calmer},
        search=search,
        tabulate=tabulate,
        settle=settle,
        fit_critic=fit_critic,
        bootstrap_less={"lam": 1.0} if has_lambda else {},
        batch=batch,
    )


def _search(config: PPO, steps: Options, span: float) -> Options:
    """Until a reward is met the advantages are noise, which outweighs any bonus once it is standardised."""
    batch = {"n_envs": WIDER * config.n_envs, "minibatch": WIDER * config.minibatch}
    return {"normalise_advantages": False, "entropy": float(f"{FAINT * span:.1g}"), **batch, **steps}


def _is_plain(config: PPO) -> bool:
    is_gae = config.advantage == "gae" and config.target is None
    return is_gae and config.critic == "learned" and not config.shared and config.optimiser == "adam"


def _tabulate(config: PPO, changed: Options, size: float) -> Options:
    """Nothing for an agent that has followed this advice."""
    options = TABLES | {"critic_lr": float(f"{TABLE_RATE * (size or 1):.1g}")} | changed
    return {} if options.items() <= vars(config).items() else options


def with_mask(remedies: Remedies, config: Config) -> Remedies:
    """For an environment whose `info["action_mask"]` the agent ignores."""
    bonus = {"entropy": WITH_MASK} if vars(config).get("entropy", WITH_MASK) < WITH_MASK else {}
    mask, tables = {"mask_actions": True}, remedies.tabulate
    tabulate = None if tables is None else lambda size: tables(size) and tables(size) | mask
    return replace(remedies, persist=mask | bonus, tabulate=tabulate)


def sb3_remedies(model: Any) -> Remedies:
    if is_sb3(model, "DQN"):
        longer = {"exploration_fraction": min(_raised(model.exploration_fraction, 0.5), 1.0)}
        return Remedies(explore=longer, persist=longer)
    if not is_sb3(model, "PPO", "A2C", "MaskablePPO"):
        return Remedies()
    return Remedies(
        explore={"ent_coef": _raised(model.ent_coef, GENTLE)},
        persist={"ent_coef": _raised(model.ent_coef, STRONG)},
        bootstrap_less={"gae_lambda": 1.0},
        batch={"n_steps": model.n_steps},
    )


def _raised(value: float, least: float) -> float:
    return float(f"{max(RAISE * value, least):.2g}")


def _is_beyond(rate: object, usual: object) -> bool:
    return isinstance(rate, float | int) and isinstance(usual, float | int) and rate > RAISE * usual
