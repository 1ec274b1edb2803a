"""Models made from other models."""

import numpy as np

from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.naming import Name
from mdp_lab.model.outcomes import final_states
from mdp_lab.validation import whole_number


def with_death_state(mdp: MDP) -> MDP:
    """The undiscounted model with the same values: after each step, die with probability 1 - gamma.

    The death state comes last. A dying step keeps its reward. Means are kept, and variances are not.
    Nobody acts in it, so among observations it borrows that of a final state, or else of state 0.
    """
    require_mdp(mdp)
    death, live = mdp.n_states, ~mdp.terminated
    check_size(death + 1, mdp.n_actions, mdp.n_outcomes + int(live.sum()) + mdp.n_actions)
    surviving = np.where(live, mdp.gamma, 1.0) * mdp.probability
    dying = (1 - mdp.gamma) * mdp.probability[live]
    kept = mdp.state, mdp.action, mdp.next_state, surviving, mdp.reward, mdp.terminated
    died = np.broadcast_arrays(mdp.state[live], mdp.action[live], death, dying, mdp.reward[live], True)
    dead = np.broadcast_arrays(death, np.arange(mdp.n_actions), death, 1.0, 0.0, True)
    state, action, next_state, probability, reward, terminated = (
        np.concatenate(parts, dtype=parts[0].dtype) for parts in zip(kept, died, dead, strict=True)
    )
    labels = mdp.labels
    labels["name"] = f"{mdp.name} with a death state"
    if mdp.state_names:
        taken, name = set(mdp.state_names), "death"
        while name in taken:
            name += "'"
        labels["state_names"] = (*mdp.state_names, name)
    if mdp.observed is not None:
        labels["observations"] = mdp.observed.take(np.append(np.arange(death), final_states(mdp).argmax()))
    if mdp.mask is not None:
        labels["legal"] = np.pad(mdp.mask, ((0, 1), (0, 0)), constant_values=True)
    initial = np.append(mdp.initial, 0)
    return MDP.from_outcomes(state, action, next_state, probability, reward, terminated, 1, initial, **labels)


def with_clock(mdp: MDP, horizon: int | None = None) -> MDP:
    """The model that ends after `horizon` steps (by default, its time limit), with the time in the state.

    State s after t steps is `t * mdp.n_states + s`, and is named "s@t" if s has a name, or (*s, t) if
    that is a tuple. Observations, if the model has its own, stay as they are, and so do not show the time.
    """
    require_mdp(mdp)
    if horizon is None and mdp.time_limit is None:
        raise ValueError(f"{mdp.name} has no time limit, so with_clock needs a horizon")
    steps = whole_number(mdp.time_limit if horizon is None else horizon, "horizon")
    check_size(steps * mdp.n_states, mdp.n_actions, steps * mdp.n_outcomes)
    time = np.arange(steps, dtype=np.int32)[:, None]
    return MDP.from_outcomes(
        (time * mdp.n_states + mdp.state).ravel(),
        np.tile(mdp.action, steps),
        (np.minimum(time + 1, steps - 1) * mdp.n_states + mdp.next_state).ravel(),
        np.tile(mdp.probability, steps),
        np.tile(mdp.reward, steps),
        (mdp.terminated | (time == steps - 1)).ravel(),
        mdp.gamma,
        np.pad(mdp.initial, (0, (steps - 1) * mdp.n_states)),
        state_names=mdp.state_names and [_timed(name, t) for t in range(steps) for name in mdp.state_names],
        action_names=mdp.action_names,
        name=f"{mdp.name} with a {steps}-step clock",
        legal=None if mdp.mask is None else np.tile(mdp.mask, (steps, 1)),
        observations=mdp.observed and mdp.observed.take(np.tile(np.arange(mdp.n_states), steps)),
        has_clock=True,
        j_over=mdp.j_over,
    )


def _timed(name: Name, time: int) -> Name:
    return (*name, time) if isinstance(name, tuple) else f"{name}@{time}"
