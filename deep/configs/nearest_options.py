"""The option that was probably meant by one that does not exist. It is only ever suggested."""

import difflib
from collections.abc import Callable, Collection

# Names in stable-baselines3 and CleanRL, with what does each job here. The first that fits counts.
ELSEWHERE = {
    "learning_rate": ["lr"],
    "lr_schedule": ["lr"],
    "anneal_lr": ["anneal"],
    "n_steps": ["rollout", "n_step"],
    "num_steps": ["rollout"],
    "num_envs": ["n_envs"],
    "batch_size": ["minibatch", "batch"],
    "n_epochs": ["epochs"],
    "update_epochs": ["epochs"],
    "gae_lambda": ["lam"],
    "lambda": ["lam"],
    "discount": ["gamma"],
    "clip_range": ["clip"],
    "clip_coef": ["clip"],
    "ent_coef": ["entropy", "temperature"],
    "alpha": ["temperature"],
    "vf_coef": ["critic_weight"],
    "max_grad_norm": ["max_norm"],
    "normalize_advantage": ["normalise_advantages"],
    "norm_adv": ["normalise_advantages"],
    "norm_obs": ["normalise_observations"],
    "norm_reward": ["normalise_rewards"],
    "normalize": ["normalise_observations"],
    "policy_kwargs": ["hidden"],
    "net_arch": ["hidden"],
    "activation_fn": ["network"],
    "features_extractor_class": ["network"],
    "log_std_init": ["std"],
    "optimizer_class": ["optimiser"],
    "use_rms_prop": ["optimiser"],
    "buffer_size": ["buffer"],
    "learning_starts": ["warmup"],
    "train_freq": ["train_every"],
    "gradient_steps": ["updates"],
    "target_update_interval": ["target_every"],
    "exploration_fraction": ["explore_steps"],
    "exploration_final_eps": ["epsilon"],
    "action_noise": ["noise"],
    "policy_delay": ["delay"],
    "target_policy_noise": ["smoothing"],
    "target_noise_clip": ["smoothing_limit"],
    "total_timesteps": ["steps"],
    "n_timesteps": ["steps"],
    "max_episode_steps": ["time_limit"],
    "env_kwargs": ["env_options", "option"],
    "tensorboard_log": ["out"],
    "verbose": ["progress"],
    "progress_bar": ["progress"],
    "save_freq": ["checkpoint_every"],
    "eval_freq": ["eval_every"],
    "n_eval_episodes": ["eval_episodes"],
    "best_model_save_path": ["out"],
    "reward_threshold": ["goal"],
    "reset_num_timesteps": ["resume"],
}
# These have no counterpart, and the name that looks nearest does something else.
ABSENT = {"clip_range_vf", "use_sde", "sde_sample_freq", "exploration_initial_eps", "normalize_images"}
OTHER_MEANING = {
    "policy_kwargs": "It takes the widths, as net_arch does",
    "exploration_fraction": "It counts steps",
    "log_std_init": "It is not a logarithm",
    "action_noise": "It is a standard deviation",
    "target_update_interval": "It counts updates",
    "vf_coef": "It is for a shared network",
}
OF_TRAIN = (
    *("steps", "seed", "out", "resume", "overwrite", "init", "check_every", "checkpoint_every"),
    *("eval_every", "eval_episodes", "eval_env", "goal", "progress", "env_options", "network"),
)
LEAST_LIKENESS = 0.7


def nearest_option(given: str, accepted: Collection[str], spell: Callable[[str], str] = repr) -> str:
    """The end of an error message, if an accepted name is near.

    >>> nearest_option("normalize_obs", ["normalise_rewards", "normalise_observations"])
    "; did you mean 'normalise_observations'?"
    """
    word = given[:100].lower().replace("-", "_")
    if word in ABSENT:
        return ""
    names = [*accepted, *ELSEWHERE]
    whole = [name for name in accepted if len(word) > 3 and name.startswith(word.replace("iz", "is"))]
    near = [word] if word in names else whole or difflib.get_close_matches(word, names, 1, LEAST_LIKENESS)
    for name in near:
        for meant in filter(accepted.__contains__, ELSEWHERE.get(name, [name])):
            return f"; did you mean {spell(meant)}? {OTHER_MEANING.get(name, '')}".rstrip()
    return ""
