"""Read SBX: stable-baselines3 with networks in JAX. JAX is imported only for such a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from deep.checking.readout import Mode
from deep.checking.readout_sb3 import SB3Readout
from deep.checking.readout_sb3_box import BoxQReadout
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.checking.aliasing import Views, totals
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.exact.limits import require_room
from mdp_lab.model.mdp import MDP

BATCH = 64  # JAX compiles anew for each size of batch, so every batch is padded to a multiple of this.


class SBXReadout(SB3Readout):
    """PPO and DQN. The model's own random keys are never used, so its training never notices."""

    def probe(self) -> None:
        """A flax module is a pure function."""

    def policy_weights(self, mdp: MDP) -> "_JaxActor | None":
        if self.is_q:
            return None
        views = Views.of(mdp)
        flat, unravel = import_module("jax.flatten_util").ravel_pytree(self.model.policy.actor_state.params)
        inputs, apply = self._inputs(views.observations), self.model.policy.actor_state.apply_fn

        def log_policy(weights: Any) -> Any:
            return _jax().nn.log_softmax(apply(unravel(weights), inputs).logits_parameter())

        return _JaxActor(log_policy, flat, views.ids)

    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        policy, space = self.model.policy, self.model.action_space
        if self.is_q or mode == "greedy":
            chosen = _run(
                policy.select_action,
                policy.qf_state if self.is_q else policy.actor_state,
                self._inputs(observations),
            )
        else:
            chosen = _run(policy.sample_action, policy.actor_state, self._inputs(observations), key=_key())
        actions = chosen.reshape(-1, *space.shape).astype(space.dtype)
        if isinstance(space, gym.spaces.Box):
            actions = actions.clip(space.low, space.high)
        return list(actions), np.zeros(len(actions))

    def _inputs(self, observations: Any) -> Any:
        return self.model.policy.prepare_obs(self._batch(observations))[0]

    def _probabilities(self, observations: Sequence[Any], legal: Bools | None) -> Floats:
        state = self.model.policy.actor_state
        logits = np.array(state.apply_fn(state.params, self._inputs(observations)).logits_parameter(), float)
        return torch.from_numpy(logits).softmax(-1).numpy()

    def _critic(self, observations: Any) -> Floats:
        state = self.model.policy.qf_state if self.is_q else self.model.policy.vf_state
        values = _run(_compiled(_output), state, self._inputs(observations))
        return (values if self.is_q else values[:, 0]) * self.reward_scale


class SBXBoxQReadout(BoxQReadout):
    """SAC, TD3 and DDPG."""

    def probe(self) -> None:
        if self.model.policy.dropout_rate:
            raise ValueError("this model's critic has dropout that is always on, so it has no one value")

    def _inputs(self, observations: Any) -> Any:
        return self.model.policy.prepare_obs(self._batch(observations))[0]

    def _temperature(self) -> float:
        state = self.model.ent_coef_state
        return float(state.apply_fn({"params": state.params}))

    def _likeliest(self, observations: Sequence[Any]) -> Floats:
        return _run(
            self.model.policy.select_action, self.model.policy.actor_state, self._inputs(observations)
        )

    def _drawn(self, observations: Sequence[Any]) -> tuple[Floats, Floats]:
        both = _run(_compiled(_draw), self.model.policy.actor_state, self._inputs(observations), key=_key())
        return both[:, :-1], both[:, -1]

    def _q(self, observations: Sequence[Any], scaled: Any) -> Floats:
        return _run(_compiled(_lower_q), self.model.policy.qf_state, self._inputs(observations), scaled)


@dataclass(frozen=True, eq=False)
class _JaxActor(PolicyWeights):
    """`log_policy` takes the flat weights to a row for each view, and state s shows view `ids[s]`."""

    log_policy: Callable[[Any], Any]
    weights: Any
    ids: Ints
    label = "the policy's weights"

    def pullback(self, weights: Floats) -> Floats:
        scale = float(np.abs(weights).max()) or 1.0  # So that a tiny gradient does not vanish in float32.
        output, back = _jax().vjp(self.log_policy, self.weights)
        (gradient,) = back((totals(self.ids, weights) / scale).astype(output.dtype))
        return np.asarray(gradient, np.float64) * scale

    def along(self, direction: Floats) -> Floats:
        change = _jax().jvp(self.log_policy, (self.weights,), (direction.astype(self.weights.dtype),))[1]
        return np.asarray(change[self.ids], np.float64)

    def table(self) -> Floats:
        views, actions = self.log_policy(self.weights).shape
        for size in self.weights.size, views * 64:  # The second is about what the backward passes hold.
            require_room("the scores of this network", (len(self.ids), actions, size), "use a smaller one")
        return np.asarray(_jax().jacrev(self.log_policy)(self.weights), float)[self.ids]


def _run(function: Callable[..., Any], state: Any, *batches: Any, **options: Any) -> Floats:
    rows = len(batches[0])
    padded = (np.resize(batch, (-(-rows // BATCH) * BATCH, *batch.shape[1:])) for batch in batches)
    return np.asarray(function(state, *padded, **options), np.float64)[:rows]


def _output(state: Any, inputs: Any) -> Any:
    return state.apply_fn(state.params, inputs)


def _draw(state: Any, inputs: Any, key: Any) -> Any:
    """Each row is an action, and then its log density."""
    distribution = _output(state, inputs)
    actions = distribution.sample(seed=key)
    return _jax().numpy.column_stack([actions, distribution.log_prob(actions)])


def _lower_q(state: Any, inputs: Any, actions: Any) -> Any:
    return state.apply_fn(state.params, inputs, actions).min(axis=0)[:, 0]


def _key() -> Any:
    """From torch's global generator, which a check seeds."""
    return _jax().random.PRNGKey(int(torch.randint(2**31, ())))


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    return _jax().jit(function)


def _jax() -> Any:
    return import_module("jax")
