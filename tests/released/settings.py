"""What release 0.1.0 ran to make the files in `saved/`."""

ON_POLICY = {"hidden": (8,), "n_envs": 2, "rollout": 10}
EPISODIC = {"hidden": (8,), "episodes": 2}
REPLAY = {"hidden": (8,), "warmup": 30, "batch": 8, "buffer": 150, "train_every": 4}
PPO = ON_POLICY | {"minibatch": 10, "epochs": 2, "lam": 0.8, "lr": 2e-3, "clip": 0.1, "entropy": 0.0}
NORMALISED = {"normalise_observations": True, "normalise_rewards": True}
LQG = "mdp_lab.lqg.env:LQG-v0"

SEEDED_STEPS = 200
SEEDED = {
    "reinforce": ("reinforce", "CartPole-v1", EPISODIC),
    "reinforce with a baseline": ("reinforce", "chain", EPISODIC | {"critic": "learned"}),
    "batch-ac": ("batch-ac", "CartPole-v1", EPISODIC | {"critic_steps": 2, "discount_visits": True}),
    "online-ac": ("online-ac", "CartPole-v1", {"hidden": (8,), "n_envs": 2, "optimiser": "sgd"}),
    "a2c": ("a2c", "CartPole-v1", ON_POLICY | {"entropy": 0.01, "anneal": True}),
    "a2c shared": ("a2c", "Pendulum-v1", ON_POLICY | {"shared": True, "advantage": "vtrace:0.9:0.5:1"}),
    "a2c with an oracle": ("a2c", "forest", ON_POLICY | {"critic": "oracle"}),
    "ppo": ("ppo", "CartPole-v1", PPO),
    "ppo on a Box": ("ppo", "Pendulum-v1", PPO | NORMALISED | {"lr": 0.03, "entropy": 0.01}),
    "ppo on a model": ("ppo", "forest", PPO | {"lr": 0.03, "target": "mc"}),
    "naive-replay-ac": ("naive-replay-ac", "CartPole-v1", REPLAY),
    "q-ac": ("q-ac", "CartPole-v1", REPLAY | {"baseline": True, "next_action": "expected"}),
    "q-ac on a Box": ("q-ac", "Pendulum-v1", REPLAY | {"baseline": True}),
    "q-ac linear": ("q-ac", LQG, REPLAY | {"linear": True, "min_std": 1.0}),
    "reparam-ac": ("reparam-ac", "Pendulum-v1", REPLAY),
    "dqn": ("dqn", "CartPole-v1", REPLAY | {"target_every": 4, "n_step": 2, "explore_steps": 100}),
    "ddpg": ("ddpg", "Pendulum-v1", REPLAY),
    "td3": ("td3", "Pendulum-v1", REPLAY),
    "sac": ("sac", "Pendulum-v1", REPLAY),
    "sac on Discrete actions": ("sac", "forest", REPLAY),
    "sac linear": ("sac", LQG, REPLAY | {"linear": True}),
}

# Each was stopped at SAVED_STEPS. `<name> resumed` in the weights is the same run, unbroken, at twice that.
SAVED_STEPS = 120
RUNS = {
    "ppo": ("CartPole-v1", PPO | NORMALISED),
    "sac": ("Pendulum-v1", REPLAY),
}

SWEEP = {"agents": "a2c", "envs": ["forest", "CartPole-v1"], "seeds": 2, "steps": 40}
SWEEP["options"] = ON_POLICY | {"hidden": [8]}
