"""Control with illegal actions, as control without them: a copy of a legal action changes no maximum."""

from dataclasses import replace

import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP


def with_stand_ins(mdp: MDP) -> tuple[MDP, Ints]:
    """The model in which each illegal action copies a legal one, and the action that each pair plays, [S, A].

    The one copied is that with the fewest outcomes, which keeps the new table small.
    """
    counts = np.diff(mdp.offsets).reshape(mdp.legal.shape)
    shortest = np.where(mdp.legal, counts, mdp.n_outcomes + 1).argmin(axis=1, keepdims=True)
    played = np.where(mdp.legal, np.arange(mdp.n_actions), shortest)
    pairs = (np.arange(mdp.n_states)[:, None] * mdp.n_actions + played).ravel()
    sizes = counts.ravel()[pairs]
    offsets = np.append(0, sizes.cumsum(dtype=np.int64))
    check_size(mdp.n_states, mdp.n_actions, int(offsets[-1]))
    rows = np.arange(offsets[-1]) + np.repeat(mdp.offsets[pairs] - offsets[:-1], sizes)
    twin = replace(
        mdp,
        mask=None,
        offsets=offsets.astype(np.int32),
        next_state=mdp.next_state[rows],
        probability=mdp.probability[rows],
        reward=mdp.reward[rows],
        terminated=mdp.terminated[rows],
    )
    return twin, played
