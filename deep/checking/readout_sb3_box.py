"""Read stable-baselines3's SAC, TD3 and DDPG, whose critic is a Q of Box actions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from deep.checking.readout import Mode
from deep.checking.readout_sb3 import SB3Readout
from deep.checking.replay_findings import SAMPLED_LABELS, ReplayFindings
from deep.checking.vec_envs import is_sb3
from mdp_lab.arrays import Bools, Floats


class BoxQReadout(SB3Readout):
    """The critic is the lower of the two, as in the targets. Networks see actions scaled to [-1, 1]."""

    def __init__(self, model: Any, normaliser: Any, scales_rewards: bool) -> None:
        super().__init__(model, normaliser, scales_rewards)
        self.is_q, self.is_soft = True, is_sb3(model, "SAC")
        is_smoothed = not self.is_soft and model.target_policy_noise > 0 and model.target_noise_clip > 0
        self.should_equal = SAMPLED_LABELS["soft-q" if self.is_soft else "smoothed-q" if is_smoothed else "q"]

    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        model = self.model
        bonus: Floats = np.zeros(len(observations))
        if self.is_soft and mode != "greedy":
            scaled, log_probs = self._drawn(observations)
            if mode == "follow":
                bonus = -self._temperature() * self.reward_scale * log_probs
        else:
            scaled = self._likeliest(observations)
            if mode == "follow":
                noise = model.target_policy_noise * torch.randn(scaled.shape).numpy()
                scaled = (scaled + noise.clip(-model.target_noise_clip, model.target_noise_clip)).clip(-1, 1)
        space = model.action_space
        actions = model.policy.unscale_action(scaled.reshape(-1, *space.shape))
        return list(actions.clip(space.low, space.high).astype(space.dtype)), bonus

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats:
        scaled = self.model.policy.scale_action(np.array(actions)).reshape(len(actions), -1)
        return self._q(observations, scaled.astype(np.float32)) * self.reward_scale

    def sampled_findings(
        self, observations: Sequence[Any], weights: Floats, overestimation: float
    ) -> ReplayFindings:
        return ReplayFindings(overestimation)

    def _heads(self) -> list[Callable[[Any], torch.Tensor]]:
        actor = self.model.actor

        def likeliest(inputs: Any) -> Any:
            return actor(inputs, deterministic=True) if self.is_soft else actor(inputs)

        return [likeliest, lambda inputs: torch.cat(self.model.critic(inputs, likeliest(inputs)), 1)]

    def _temperature(self) -> float:
        tuned = self.model.log_ent_coef
        return float(self.model.ent_coef_tensor if tuned is None else tuned.detach().exp())

    @torch.no_grad()
    def _likeliest(self, observations: Sequence[Any]) -> Floats:
        return np.asarray(self._heads()[0](self._inputs(observations)).numpy(force=True))

    @torch.no_grad()
    def _drawn(self, observations: Sequence[Any]) -> tuple[Floats, Floats]:
        scaled, log_probs = self.model.actor.action_log_prob(self._inputs(observations))
        return scaled.numpy(force=True), log_probs.numpy(force=True).astype(float)

    @torch.no_grad()
    def _q(self, observations: Sequence[Any], scaled: Any) -> Floats:
        each = self.model.critic(self._inputs(observations), torch.as_tensor(scaled).to(self.model.device))
        return np.asarray(torch.cat(each, 1).amin(1).numpy(force=True), np.float64)
