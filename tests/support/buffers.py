"""Parts with no error of their own, so that a replay agent's error is all that a test sees."""

import numpy as np
import torch

import mdp_lab as ml

# Probabilities are in quarters. The best action differs by state, and the behaviour mostly takes the other.
MODEL = ml.MDP.from_outcomes(
    state=[0, 0, 0, 1, 1, 1, 2, 2, 2, 2],
    action=[0, 0, 1, 0, 1, 1, 0, 0, 1, 1],
    next_state=[1, 2, 0, 0, 2, 1, 0, 2, 1, 2],
    probability=[0.75, 0.25, 1, 1, 0.5, 0.5, 0.75, 0.25, 0.5, 0.5],
    reward=[0, 1, -0.5, -1, 1, 0, 0, 3, -1, 0],
    terminated=[False] * 7 + [True, False, True],
    gamma=0.8,
)
BEHAVIOUR = np.array([[0.25, 0.75], [0.75, 0.25], [0.25, 0.75]])
POLICY = np.array([[0.7, 0.3], [0.2, 0.8], [0.6, 0.4]])


def exact_buffer():
    """There is no sampling error, so a critic's fixed point on it is the model's. Every step is cut short."""
    copies = np.rint(16 * MODEL.probability * BEHAVIOUR[MODEL.state, MODEL.action]).astype(int)
    columns = MODEL.state, MODEL.action, MODEL.reward, MODEL.next_state, MODEL.terminated
    return ml.Batch(*(np.repeat(column, copies) for column in columns), np.ones(copies.sum(), bool))


class ExactCritic(torch.nn.Module):
    """The true Q of an LQG system with two state variables, as a user's network."""

    def __init__(self, truth):
        super().__init__()
        self.matrix = torch.nn.Parameter(torch.tensor(truth.q_matrix, dtype=torch.float32))

    def forward(self, both):
        z = torch.cat([both[:, :2], torch.ones(len(both), 1), both[:, 2:]], 1)
        return (z @ self.matrix * z).sum(1, keepdim=True)
