"""Read a stable-baselines3 PPO, A2C or DQN. The package is never imported: the caller has the model."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from deep.checking.actor_scores import Actor
from deep.checking.readout import Mode
from deep.checking.vec_envs import is_sb3
from deep.networks.row_probe import require_row_by_row
from mdp_lab.arrays import Floats, Ints
from mdp_lab.checking.critic import Target
from mdp_lab.checking.exact_report import ExactReport
from mdp_lab.checking.noise import Learning
from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP

PROBED = 8  # Observations on which a policy is tested.


class SB3Readout:
    """DQN's policy is the greedy one. Sampling draws from torch's global generator."""

    def __init__(self, model: Any, normaliser: Any, scales_rewards: bool) -> None:
        self.model, self.normaliser, self.gamma = model, normaliser, float(model.gamma)
        self.is_q, self.has_critic = is_sb3(model, "DQN"), True
        self.should_equal = "the greedy policy's Q" if self.is_q else "V"
        self.reward_scale, self.reward_limit = 1.0, np.inf
        if scales_rewards:
            self.reward_scale = float(np.sqrt(normaliser.ret_rms.var + normaliser.epsilon))
            self.reward_limit = normaliser.clip_reward * self.reward_scale

    def probe(self) -> None:
        """Refuse a policy that mixes the rows of a batch, remembers, or draws noise of its own."""
        policy, space = self.model.policy, copy.deepcopy(self.model.observation_space)
        space.seed(0)
        pool = [space.sample() for _ in range(2 * PROBED)]

        def draw(generator: torch.Generator) -> torch.Tensor:
            return torch.randint(len(pool), (PROBED,), generator=generator)

        def acting(inputs: Any) -> torch.Tensor:
            parts = policy.get_distribution(inputs).distribution
            each = parts if isinstance(parts, list) else [parts]
            return torch.cat(
                [x.mean if isinstance(x, torch.distributions.Normal) else x.probs for x in each], 1
            )

        for head in [policy.q_net] if self.is_q else [acting, policy.predict_values]:
            require_row_by_row(_OnPool(policy, head, pool), draw, "this model's policy")

    def tables(self) -> tuple[Floats, Floats]:
        states = np.arange(self.model.observation_space.n)
        critic = self._critic(states)
        if self.is_q:
            return np.eye(critic.shape[1])[critic.argmax(axis=1)], critic
        with torch.no_grad():
            return self._log_policy(states).cpu().double().softmax(-1).numpy(force=True), critic

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        limit = self.reward_limit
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

    def sampled_findings(self, observations: Sequence[Any], weights: Floats, overestimation: float) -> None:
        return None

    def _batch(self, observations: Any) -> Any:
        batch = _stacked(observations)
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
        scaled: Floats = values.cpu().double().numpy(force=True) * self.reward_scale
        return scaled


class _OnPool(torch.nn.Module):
    """One of a policy's outputs, as a function of places in a list of observations of any space."""

    def __init__(self, policy: Any, head: Callable[[Any], torch.Tensor], pool: list[Any]) -> None:
        super().__init__()
        self.policy: Any = policy
        self.head, self.pool = head, pool

    def forward(self, places: torch.Tensor) -> torch.Tensor:
        return self.head(self.policy.obs_to_tensor(_stacked([self.pool[i] for i in places.tolist()]))[0])


def _stacked(observations: Any) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.array([one[key] for one in observations]) for key in observations[0]}
    return np.array(observations)
