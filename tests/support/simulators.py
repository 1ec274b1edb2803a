"""Plain simulators that keep their table from a check, and the figures that the check should find."""

from bisect import bisect
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

import mdp_lab as ml


@dataclass
class Simulator:
    """State s is seen as `looks[s]`. If `is_blurred`, that is one-hot with very faint noise."""

    mdp: ml.MDP
    limit: int
    looks: tuple[int, ...] = ()
    is_blurred: bool = False

    def __post_init__(self):
        mdp = self.mdp
        self.looks = self.looks or tuple(range(mdp.n_states))
        self.kind = type("Plain", (Plain,), {"simulator": self})
        self.one_hot = np.eye(max(self.looks) + 1, dtype=np.float32)
        self.starts, self.rows = mdp.initial.cumsum()[:-1].tolist(), {}
        for pair in np.ndindex(mdp.n_states, mdp.n_actions):
            rows = (mdp.state == pair[0]) & (mdp.action == pair[1])
            columns = (column[rows].tolist() for column in (mdp.next_state, mdp.reward, mdp.terminated))
            self.rows[pair] = mdp.probability[rows].cumsum()[:-1].tolist(), list(zip(*columns, strict=True))

    def make(self):
        return gym.wrappers.TimeLimit(self.kind(), self.limit)

    def truths(self, agent):
        """By linear algebra on the table."""
        mdp, looks = self.mdp, np.array(self.looks)
        encoded = agent.encode(self.one_hot[looks] if self.is_blurred else looks)
        exact = ml.check(mdp, agent.probabilities(encoded), agent.values(encoded), time_limit=self.limit)
        v, visits, trained = exact.truth.v, exact.visits, exact.episode.visits + 1e-200
        best = (np.bincount(looks, trained * v) / np.bincount(looks, trained))[looks]
        return {
            "j": exact.j,
            "return": exact.episode.reward,
            "greedy_return": exact.greedy_episode.reward,
            "critic_rmse": np.sqrt(visits @ (exact.critic - best) ** 2),
            "critic_mean_error": visits @ (exact.critic - best),
            "mean_value": visits @ best,
            "hidden_spread": np.sqrt(visits @ (v - best) ** 2) if len(set(looks)) < len(looks) else 0.0,
        }


class Plain(gym.Env):
    simulator: Simulator

    def __init__(self):
        simulator = self.simulator
        size = len(simulator.one_hot)
        self.observation_space = (
            gym.spaces.Box(0, 2, (size,)) if simulator.is_blurred else gym.spaces.Discrete(size)
        )
        self.action_space = gym.spaces.Discrete(simulator.mdp.n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = bisect(self.simulator.starts, self.np_random.random())
        return self.look(), {}

    def step(self, action):
        edges, outcomes = self.simulator.rows[self.state, action]
        self.state, reward, terminated = outcomes[bisect(edges, self.np_random.random())]
        return self.look(), reward, terminated, False, {}

    def look(self):
        simulator = self.simulator
        look = simulator.looks[self.state]
        return simulator.one_hot[look] + 1e-5 * self.np_random.random() if simulator.is_blurred else look


def model(rows, gamma, initial):
    """From rows (state, next state, probability, reward, terminated), which both actions share."""
    rows = [(state, action, *rest) for state, *rest in rows for action in (0, 1)]
    return ml.MDP.from_outcomes(*map(np.array, zip(*rows, strict=True)), gamma, initial)


LAKE = Simulator(ml.from_gym("FrozenLake-v1"), 100)
BLURRED_LAKE = Simulator(LAKE.mdp, 100, is_blurred=True)
# Noise of +-1 hides that one episode in 500 pays 1,000.
JACKPOT = Simulator(
    model([(0, 0, 0.499, 1, True), (0, 0, 0.499, -1, True), (0, 0, 0.002, 1000, True)], 0.99, 0), 9
)
# The first two states look alike, and lead to a payment of about 2 or about 0.
COIN_ROWS = [(0, 2, 1, 0, False), (1, 3, 1, 0, False)]
COIN_ROWS += [(2 + side, 0, 0.5, 2 - 2 * side + noise, True) for side in (0, 1) for noise in (-1, 1)]
HIDDEN_COIN = Simulator(model(COIN_ROWS, 0.9, [0.5, 0.5, 0, 0]), 9, looks=(0, 0, 1, 2))
# The limit stops every episode half way to the only reward.
WALK_ROWS = [(s, s + move, chance, 0, False) for s in range(39) for move, chance in ((1, 0.9), (0, 0.1))]
WALK = Simulator(model([*WALK_ROWS, (39, 39, 1, 20, True)], 0.99, 0), 20)
