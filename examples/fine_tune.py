"""Learn the lake when it is dry, then go on where it is slippery, with a falling learning rate."""

import deep

dry = deep.train("ppo", "FrozenLake-v1", 5_000, env_options={"is_slippery": False})
wet = deep.train("ppo", "FrozenLake-v1", 10_000, init=dry, lr="linear:2e-3:0", target_kl=0.02)
print("fine-tuned:", deep.evaluate(wet, episodes=200))
