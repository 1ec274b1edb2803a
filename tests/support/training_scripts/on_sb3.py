"""Train one of stable-baselines3's agents, with its defaults but for those given as JSON."""

import json
import sys

import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

if __name__ == "__main__":
    name, env, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3] if len(sys.argv) > 3 else "{}")
    if "n_envs" in options:
        workers = SubprocVecEnv if options.pop("workers", False) else None
        env = make_vec_env(env, options.pop("n_envs"), vec_env_cls=workers)
    if options.pop("normalise", False):
        env = VecNormalize(env)
    vars(stable_baselines3)[name]("MlpPolicy", env, seed=0, **options).learn(1_000_000).save("agent")
