"""Learn a policy from groups of whole episodes, by the description that the exact moments use."""

import numpy as np

from deep.agent import Agent
from deep.configs.group_configs import GRPO
from deep.learners.estimates import Estimates
from deep.learners.value_learner import ValueLearner
from deep.networks.v_networks import ActorCritic
from mdp_lab.arrays import Floats
from mdp_lab.estimators.groups import without_rounding
from mdp_lab.estimators.scan_inputs import Experience
from mdp_lab.sampling.batch import Batch


class GroupEstimates(Estimates):
    """A step's advantage is its episode's weight, times its clipped ratio if the batch is stale."""

    def __init__(self, config: GRPO) -> None:
        super().__init__(config.advantage_estimator, config.target_estimator, config.gamma)
        self.group, self.ratios = config.group_estimator, config.stale_ratios

    def __call__(self, steps: Experience, ratios: Floats | None) -> tuple[Floats, Floats]:
        to_go, targets = super().__call__(steps, None)
        ends = np.flatnonzero(steps.terminated | steps.truncated) + 1
        lengths = np.diff(ends, prepend=0)
        gross = super().__call__(steps._replace(rewards=np.abs(steps.rewards)), None)[0][ends - lengths]
        returns = without_rounding(to_go[ends - lengths], gross)
        by_group = (part.reshape(-1, self.group.size) for part in (returns, lengths))
        ratios = np.ones(len(to_go)) if ratios is None else ratios
        return self.ratios.step_weights(self.group.weights(*by_group).ravel(), ratios, lengths), targets


class GroupLearner(ValueLearner):
    def __init__(self, config: GRPO, agent: Agent[ActorCritic]) -> None:
        super().__init__(config, agent, critic_steps=0, per_episode=True)
        self.estimates, self.passes = GroupEstimates(config), config.epochs

    def learn(self, batch: Batch) -> int:
        """Every pass after the first weights the batch by its ratios to the policy that played it."""
        behaviour = self.log_probs(batch) if self.passes > 1 else None
        return sum(self.update(batch, behaviour) for _ in range(self.passes))
