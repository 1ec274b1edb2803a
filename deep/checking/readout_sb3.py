"""Read a stable-baselines3 or sb3-contrib model. Neither package is imported: the caller has the model."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import logsigmoid

from deep.actions.action_spaces import Actions
from deep.actions.heads import joint
from deep.checking.actor_scores import Actor
from deep.checking.readout import Mode, Readout
from deep.checking.remedies import sb3_remedies
from deep.checking.vec_envs import is_sb3
from deep.networks.row_probe import require_row_by_row
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.checking.aliasing import Views
from mdp_lab.checking.critic import Target
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP

PROBED = 8  # Observations on which a policy is tested.


class SB3Readout(Readout):
    """PPO, A2C, TRPO, MaskablePPO and DQN. Sampling draws from torch's global generator.

    DQN's policy is the greedy one.
    """

    def __init__(self, model: Any, normaliser: Any, scales_rewards: bool) -> None:
        self.model, self.normaliser, self.gamma = model, normaliser, float(model.gamma)
        self.is_q = is_sb3(model, "DQN")
        self.should_equal = "the greedy policy's Q" if self.is_q else "V"
        self.reward_scale = 1.0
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

        for head in self._heads():
            require_row_by_row(_OnPool(policy, head, pool), draw, "this model's policy")

    def tables(self, mdp: MDP) -> tuple[Floats, Floats]:
        views = Views.of(mdp)
        critic = self._critic(seen := views.observations)[views.ids]
        if self.is_q:
            return np.eye(mdp.n_actions)[critic.argmax(axis=1)], critic
        return self._probabilities(seen, views.legal)[views.ids], critic

    def target(self, mdp: MDP, policy: Floats) -> Target | None:
        limit = self.reward_limit
        clipped = "" if np.abs(mdp.reward).max() <= limit else " with VecNormalize's clipped rewards"
        seen = replace(mdp, reward=mdp.reward.clip(-limit, limit)) if clipped else mdp
        if self.is_q:
            return Target(optimal(seen).q, f"Q*{clipped}")
        return Target(evaluate(seen, policy).v, f"V{clipped}") if clipped else None

    def learning(self) -> Learning:
        if self.is_q:
            return Learning(TD(), TD(), remedies=sb3_remedies(self.model))
        estimator, rollout = GAE(self.model.gae_lambda), self.model.n_steps
        steps = rollout * self.model.n_envs
        learning = Learning(estimator, estimator, 1, steps, rollout, remedies=sb3_remedies(self.model))
        normalises = bool(self.model.normalize_advantage)
        entropy = float(self.model.ent_coef) * (1 if normalises else self.reward_scale)
        return replace(learning, entropy=entropy, normalises=normalises)

    def policy_weights(self, mdp: MDP) -> PolicyWeights | None:
        if self.is_q:
            return None
        views = Views.of(mdp)
        seen, legal = views.observations, views.legal

        def log_policy(places: Ints) -> torch.Tensor:
            return self._log_policy(
                [seen[place] for place in places], None if legal is None else legal[places]
            )

        weights = [weight for weight in self.model.policy.parameters() if weight.requires_grad]
        with torch.enable_grad():
            used = torch.autograd.grad(log_policy(np.arange(1)).sum(), weights, allow_unused=True)
        own = [weight for weight, gradient in zip(weights, used, strict=True) if gradient is not None]
        return Actor(log_policy, own, views)

    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        is_greedy = self.is_q or mode == "greedy"
        actions, _ = self.model.predict(
            self._batch(observations), deterministic=is_greedy, **self._masks(legal)
        )
        return list(actions), np.zeros(len(actions))

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats:
        values = self._critic(observations)
        return values[np.arange(len(values)), actions] if self.is_q else values

    def _batch(self, observations: Any) -> Any:
        batch = _stacked(observations)
        return batch if self.normaliser is None else self.normaliser.normalize_obs(batch)

    def _inputs(self, observations: Any) -> Any:
        return self.model.policy.obs_to_tensor(self._batch(observations))[0]

    def _heads(self) -> list[Callable[[Any], torch.Tensor]]:
        """What its networks give, each as one tensor."""
        policy = self.model.policy

        def acting(inputs: Any) -> torch.Tensor:
            each = _parts(policy.get_distribution(inputs))
            return torch.cat(
                [x.mean if isinstance(x, torch.distributions.Normal) else x.probs for x in each], 1
            )

        return [policy.q_net] if self.is_q else [acting, policy.predict_values]

    def _masks(self, legal: Bools | None) -> dict[str, Any]:
        return {"action_masks": legal} if is_sb3(self.model, "MaskablePPO") else {}

    def _log_policy(self, observations: Sequence[Any], legal: Bools | None) -> torch.Tensor:
        masks = self._masks(Actions.of(self.model.action_space).from_listed(legal))
        parts = _parts(self.model.policy.get_distribution(self._inputs(observations), **masks))
        if isinstance(switches := parts[0], torch.distributions.Bernoulli):
            return joint(logsigmoid(torch.stack([-switches.logits, switches.logits], -1)).unbind(1))
        return joint([part.logits for part in parts])

    @torch.no_grad()
    def _probabilities(self, observations: Sequence[Any], legal: Bools | None) -> Floats:
        return self._log_policy(observations, legal).cpu().double().softmax(-1).numpy(force=True)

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


def _parts(given: Any) -> list[Any]:
    """The torch distributions behind one of theirs."""
    parts = vars(given).get("distributions") or given.distribution  # The first is MaskablePPO's.
    return parts if isinstance(parts, list) else [parts]


def _stacked(observations: Any) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.array([one[key] for one in observations]) for key in observations[0]}
    return np.array(observations)
