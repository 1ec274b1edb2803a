"""Read a stable-baselines3 PPO, A2C or DQN. The package is never imported: the caller has the model."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from deep.checking.actor_scores import Actor
from deep.checking.readout import Mode
from deep.envs.tasks import EnvChoice
from mdp_lab.arrays import Floats, Ints
from mdp_lab.checking.critic import Target
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.noise import Learning
from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP

WATCHERS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")  # These change no step.


def is_sb3(thing: object, *names: str) -> bool:
    """Whether it is an instance of one of these classes of stable-baselines3."""
    bases = type(thing).__mro__
    return any(base.__name__ in names and base.__module__.startswith("stable_baselines3") for base in bases)


@contextmanager
def reading(model: Any, env: Any) -> Iterator[tuple["SB3Readout", EnvChoice]]:
    """The readout, and the plain environment. The model is left in the mode that it was in."""
    if model.use_sde:
        raise ValueError(
            "use_sde=True ties the noise of many steps together, so the policy has no value per state"
        )
    if env is None and (env := model.get_env()) is None:
        raise ValueError("this model has no environment: call deep.check(model, env)")
    normaliser = model.get_vec_normalize_env()
    while is_sb3(env, "VecEnvWrapper"):
        if is_sb3(env, "VecNormalize"):
            normaliser = env
        elif not is_sb3(env, *WATCHERS):
            raise ValueError(
                f"{type(env).__name__} may change the steps: pass one environment that does the same"
            )
        env = env.venv
    if is_sb3(env, "DummyVecEnv"):
        env = env.envs[0]
    elif is_sb3(env, "VecEnv"):
        raise ValueError(
            f"a {type(env).__name__}'s environments are out of reach: call deep.check(model, env_id)"
        )
    # DQN fills this attribute with or without a normaliser, so of a loaded DQN we cannot tell.
    if normaliser is None and model._last_original_obs is not None and not is_sb3(model, "DQN"):
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics are saved apart from it: "
            "pass VecNormalize.load(path, venv) as env"
        )
    was_training = model.policy.training
    model.policy.set_training_mode(False)
    try:
        yield SB3Readout(model, normaliser), _without_monitors(env)
    finally:
        model.policy.set_training_mode(was_training)


def _without_monitors(env: Any) -> Any:
    """A Monitor may hold an open log, which cannot be copied and to which a check must not write."""
    if not isinstance(env, gym.Wrapper):
        return env
    inner = _without_monitors(env.env)
    if is_sb3(env, "Monitor"):
        return inner
    outer = copy.copy(env)
    outer.env = inner
    return outer


class SB3Readout:
    """DQN's policy is the greedy one. Sampling draws from torch's global generator."""

    def __init__(self, model: Any, normaliser: Any) -> None:
        self.model, self.normaliser, self.gamma = model, normaliser, float(model.gamma)
        self.is_q = is_sb3(model, "DQN")
        self.should_equal = "the greedy policy's Q" if self.is_q else "V"
        self.scales_rewards = normaliser is not None and normaliser.norm_reward
        self.reward_scale = float(normaliser.unnormalize_reward(1.0)) if self.scales_rewards else 1.0
        self.has_critic, self.reward_limit = True, np.inf

    def tables(self) -> tuple[Floats, Floats]:
        states = np.arange(self.model.observation_space.n)
        critic = self._critic(states)
        if self.is_q:
            return np.eye(critic.shape[1])[critic.argmax(axis=1)], critic
        with torch.no_grad():
            return self._log_policy(states).double().softmax(-1).numpy(force=True), critic

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        limit = self.normaliser.clip_reward * self.reward_scale if self.scales_rewards else np.inf
        clipped = "" if np.abs(mdp.reward).max() <= limit else " with VecNormalize's clipped rewards"
        seen = replace(mdp, reward=mdp.reward.clip(-limit, limit)) if clipped else mdp
        if self.is_q:
            return Target(optimal(seen).q, f"Q*{clipped}")
        return Target(evaluate(seen, policy).v, f"V{clipped}") if clipped else None

    def learning(self) -> Learning:
        if self.is_q:
            return Learning(TD(), TD())
        estimator, rollout = GAE(self.model.gae_lambda), self.model.n_steps
        return Learning(estimator, estimator, batch_steps=rollout * self.model.n_envs, rollout=rollout)

    def actor(self) -> Actor | None:
        spaces = self.model.observation_space, self.model.action_space
        if self.is_q or not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
            return None
        weights = [weight for weight in self.model.policy.parameters() if weight.requires_grad]
        with torch.enable_grad():
            used = torch.autograd.grad(self._log_policy(np.arange(1)).sum(), weights, allow_unused=True)
        own = [weight for weight, gradient in zip(weights, used, strict=True) if gradient is not None]
        return Actor(self._log_policy, own, int(spaces[0].n), int(spaces[1].n))

    def table_findings(self, report: ExactReport) -> None:
        return None

    def act(self, observations: Sequence[Any], mode: Mode) -> tuple[list[Any], Floats]:
        actions, _ = self.model.predict(
            self._batch(observations), deterministic=self.is_q or mode == "greedy"
        )
        return list(actions), np.zeros(len(actions))

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats:
        values = self._critic(observations)
        return values[np.arange(len(values)), actions] if self.is_q else values

    def sampled_findings(
        self, observations: Sequence[Any], weights: Floats, overestimation: float
    ) -> None:
        return None

    def _batch(self, observations: Any) -> Any:
        batch: Any
        if isinstance(observations[0], dict):
            batch = {key: np.array([one[key] for one in observations]) for key in observations[0]}
        else:
            batch = np.array(observations)
        return batch if self.normaliser is None else self.normaliser.normalize_obs(batch)

    def _inputs(self, observations: Any) -> Any:
        return self.model.policy.obs_to_tensor(self._batch(observations))[0]

    def _log_policy(self, states: Ints) -> torch.Tensor:
        logits: torch.Tensor = self.model.policy.get_distribution(self._inputs(states)).distribution.logits
        return logits

    @torch.no_grad()
    def _critic(self, observations: Any) -> Floats:
        policy, inputs = self.model.policy, self._inputs(observations)
        values = policy.q_net(inputs) if self.is_q else policy.predict_values(inputs).squeeze(-1)
        scaled: Floats = values.double().numpy(force=True) * self.reward_scale
        return scaled
