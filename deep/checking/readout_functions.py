"""Read an agent of any framework, given as two functions of an observation."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from deep.actions.action_spaces import Actions
from deep.checking.readout import Mode, NoReference, Readout
from deep.envs.tasks import Task
from mdp_lab.arrays import Bools, Floats
from mdp_lab.checking.callables import are_close, as_numbers, critic_table, policy_table, required_arguments
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.policy_weights import PolicyWeights, softmax_weights
from mdp_lab.checking.table_check import USUAL_EPISODES, USUAL_LAM, given_or_usual
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import shown, whole_number

PROBED = 32  # Calls that show whether a function gives the same result each time.
HOW_CALLED = (
    "A check calls each function with one observation, as the environment gives it. Wrap a torch network, "
    "as in lambda observation: actor(torch.as_tensor(observation)).softmax(-1)"
)


class FunctionReadout(Readout):
    """The policy may also take the mask of legal actions, and the critic an action.

    What they return is found by calling them on the environment's first observations.
    """

    def __init__(self, policy: Callable[..., Any], critic: Any, task: Task, gamma: float, seed: int) -> None:
        self.policy, self.critic, self.gamma = policy, critic, gamma
        self.actions, self.rng = Actions.of(task.action_space), np.random.default_rng(seed)
        self.has_critic, self.takes_mask = critic is not None, required_arguments(policy) == 2
        self.takes_action = critic is not None and required_arguments(critic) == 2
        with task.make() as env:
            starts = []
            for each in seed, seed + 1:
                observation, info = env.reset(seed=each)
                starts.append(
                    (observation, task.masking.of(env, self.actions, info) if task.masking else None)
                )
        try:
            self._probe(starts)
        except TypeError as error:
            error.add_note(HOW_CALLED)
            raise
        self.trained_with(None, None)

    @torch.no_grad()
    def tables(self, mdp: MDP) -> tuple[Floats, Floats | None]:
        return policy_table(mdp, self.policy), None if self.critic is None else critic_table(mdp, self.critic)

    def policy_weights(self, mdp: MDP) -> PolicyWeights:
        with torch.no_grad():
            return softmax_weights(Setting(mdp, policy_table(mdp, self.policy)))

    def reseed(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def trained_with(self, estimator: Estimator | None, episodes: int | None) -> None:
        self._estimator: Estimator | None = estimator
        self._episodes = None if episodes is None else whole_number(episodes, "episodes")

    def learning(self) -> Learning:
        estimator, supposed = given_or_usual(self._estimator, self.has_critic), []
        if self._estimator is None:
            supposed.append(f"GAE({USUAL_LAM})" if self.has_critic else "returns")
        if self._episodes is None:
            supposed.append(f"{USUAL_EPISODES} episodes")
        caveat = f"this supposes {' and '.join(supposed)}; estimator= and episodes= take yours"
        episodes = self._episodes or USUAL_EPISODES
        return Learning(estimator, estimator, episodes, caveat=caveat if supposed and not self.is_q else None)

    def act(self, observations: Sequence[Any], mode: Mode, legal: Bools | None) -> tuple[list[Any], Floats]:
        if mode == "greedy" and self.samples:
            raise NoReference("the policy returns a sample, which does not show its likeliest action")
        masks = [None] * len(observations) if legal is None else list(legal)
        outputs = [self._call(*pair) for pair in zip(observations, masks, strict=True)]
        actions = [self._action(output, mode == "greedy") for output in outputs]
        if not (is_allowed := self.actions.allows(self.actions.encode(actions), legal)).all():
            place = int(is_allowed.argmin())
            raise ValueError(
                f"the policy chose {shown(actions[place])} at {shown(observations[place])}, "
                f"which is not a legal action of {self.actions.space}"
            )
        return actions, np.zeros(len(actions))

    def estimate(self, observations: Sequence[Any], actions: Sequence[Any]) -> Floats | None:
        if self.critic is None:
            return None
        values = np.array([self._value(*pair) for pair in zip(observations, actions, strict=True)], float)
        if not np.isfinite(values := self._taken(values, actions)).all():
            raise ValueError(
                f"the critic is not finite at {shown(observations[int(np.isfinite(values).argmin())])}"
            )
        return values

    def _taken(self, values: Floats, actions: Sequence[Any]) -> Floats:
        return values if values.ndim == 1 else values[np.arange(len(values)), self.actions.encode(actions)]

    def _probe(self, starts: list[tuple[Any, Bools | None]]) -> None:
        observation, outputs = starts[0][0], [self._call(*start) for start in starts * PROBED]
        action = self._action(outputs[0], False)
        summaries = [as_numbers(x.mode if self._draws(x) else x, "the policy's result") for x in outputs]
        self.samples = not all(map(are_close, summaries, summaries[len(starts) :]))
        if self.samples and (self._draws(outputs[0]) or self._is_probabilities(summaries[0])):
            raise ValueError(_unsteady("policy"))
        self.is_q = self.takes_action
        if self.critic is not None:
            values = [self._value(start[0], action) for start in starts * 2]
            if not all(map(are_close, values, values[len(starts) :])):
                raise ValueError(_unsteady("critic"))
            is_row = (
                self.actions.discrete and not self.takes_action and values[0].shape == (self.actions.size,)
            )
            if values[0].ndim and not is_row:
                raise ValueError(
                    f"critic({shown(observation)}) has shape {values[0].shape}; expected one number"
                )
            self.is_q |= is_row
        self.should_equal = "Q" if self.is_q else "V"

    @torch.no_grad()
    def _call(self, observation: Any, legal: Bools | None) -> Any:
        if not self.takes_mask:
            return self.policy(observation)
        return self.policy(observation, np.ones(self.actions.size, bool) if legal is None else legal.copy())

    @torch.no_grad()
    def _value(self, observation: Any, action: Any) -> Floats:
        value = self.critic(observation, action) if self.takes_action else self.critic(observation)
        return as_numbers(value, "the critic's result")

    def _draws(self, output: Any) -> bool:
        """Whether it is a distribution that must be asked for its own samples."""
        return isinstance(output, torch.distributions.Distribution) and not self.actions.discrete

    def _is_probabilities(self, numbers: Floats) -> bool:
        return self.actions.discrete and numbers.shape == (self.actions.size,)

    def _action(self, output: Any, is_greedy: bool) -> Any:
        if self._draws(output):
            output = output.mode if is_greedy else output.sample()
        numbers, space = as_numbers(output, "the policy's result"), self.actions.space
        if self._is_probabilities(numbers):
            if not (numbers.min() >= 0 and abs(numbers.sum() - 1) < 1e-4):
                raise ValueError(
                    f"the policy must return probabilities, not logits: it gave {shown(numbers)}"
                )
            sums = numbers.cumsum()
            index = (
                numbers.argmax() if is_greedy else sums.searchsorted(self.rng.random() * sums[-1], "right")
            )
            return self.actions.decode(np.array([index]))[0]
        is_box = isinstance(space, gym.spaces.Box)
        if numbers.size != np.prod(space.shape or ()) or not (is_box or (numbers == numbers.round()).all()):
            raise ValueError(f"the policy gave {shown(numbers)}, which is not an action of {space}")
        action = numbers.reshape(space.shape or ()).astype(space.dtype)
        if isinstance(space, gym.spaces.Box):
            return action.clip(space.low, space.high)
        return action.item() if self.actions.discrete else action


def _unsteady(name: str) -> str:
    return (
        f"the {name} gave another result on a second call. "
        "It must depend on the observation alone, with no memory or dropout"
    )
