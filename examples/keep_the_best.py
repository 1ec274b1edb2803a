"""Train until the agent is good enough, and judge its best checkpoint on fresh episodes."""

import deep

deep.train("ppo", "CartPole-v1", eval_every=2_000, goal=200, out="runs/pole", overwrite=True)
print(deep.evaluate(deep.load("runs/pole/best"), episodes=50))
