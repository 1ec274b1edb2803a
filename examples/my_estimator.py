"""I have a new estimator: what are its bias and variance on my own MDP, and does it train better?"""

from dataclasses import dataclass

import numpy as np

import deep
import mdp_lab as ml

SEEDS, STEPS = 8, 8_000


@dataclass(frozen=True)
class Wary(ml.Estimator):
    """Like GAE, but a large TD error cuts the sum short. One step of G = c + w G' is all that it needs."""

    patience: float = 1.0

    def rest(self, step):
        delta = ml.td_error(step)
        return delta, step.gamma / (1 + abs(delta) / self.patience)


def my_model():
    """At each of five rungs, cash in, or climb and risk a fall. The top pays 10."""
    rows = []  # state, action, next state, probability, reward, terminated
    for rung in range(5):
        at_top = rung == 4
        rows += [
            (rung, "cash in", rung, 1.0, 1 + rung, True),
            (rung, "climb", min(rung + 1, 4), 0.8, 10 * at_top, at_top),
            (rung, "climb", 0, 0.2, -1, False),
        ]
    return ml.MDP.from_outcomes(*zip(*rows, strict=True), gamma=0.95, initial=0)


def trained_j(mdp, estimator, seed):
    """The policy is scored exactly, so the seed of its training is the only noise."""
    agent = deep.train("a2c", mdp, steps=STEPS, seed=seed, lr=0.01, advantage=estimator, target="gae")
    return ml.evaluate(mdp, agent.probabilities()).j


if __name__ == "__main__":
    mdp, mine, rival = my_model(), Wary(), ml.GAE(0.95)

    # Exact, for one policy and one imperfect critic.
    policy = ml.uniform_policy(mdp)
    critic = ml.evaluate(mdp, policy).v + np.random.default_rng(0).normal(0, 0.5, mdp.n_states)
    exact = ml.compare_estimators(mdp, policy, critic, [mine, rival, ml.TD(), ml.MonteCarlo()])
    print(exact.table("advantages"), exact.table("gradients"), sep="\n\n", end="\n\n")

    # Training is noisy. Both get the same seeds, so the difference is taken seed by seed.
    ours, theirs = (np.array([trained_j(mdp, e, seed) for seed in range(SEEDS)]) for e in (mine, rival))
    print(f"J after {STEPS:,} steps of A2C: mean and 95% interval over {SEEDS} seeds")
    print(f"(the optimum is {ml.optimal(mdp).j:.3f})")
    for name, values in {"Wary": ours, "GAE": theirs, "difference": ours - theirs}.items():
        mean, low, high = ml.across_seeds(values)
        print(f"{name:<11}{mean:7.3f}   {low:6.3f} to {high:6.3f}   lowest {values.min():6.3f}")
    winner = "Wary" if low > 0 else "GAE" if high < 0 else None
    print(
        f"{winner} is ahead, on this model and budget." if winner else "These seeds cannot tell them apart."
    )
