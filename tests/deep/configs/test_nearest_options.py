from dataclasses import fields

import pytest

from deep.configs import CONFIGS, configure
from deep.configs.nearest_options import ELSEWHERE, OF_TRAIN
from mdp_lab.cli.main import main


@pytest.mark.parametrize(
    ("agent", "given", "meant"),
    [
        ("ppo", "normalize_observations", "normalise_observations"),
        ("ppo", "normalize_obs", "normalise_observations"),
        ("ppo", "normalize_reward", "normalise_rewards"),
        ("ppo", "normalize_advantage", "normalise_advantages"),
        ("ppo", "learning_rate", "lr"),
        ("ppo", "learningrate", "lr"),
        ("ppo", "n_steps", "rollout"),
        ("sac", "n_steps", "n_step"),
        ("ppo", "batch_size", "minibatch"),
        ("dqn", "batch_size", "batch"),
        ("ppo", "ent_coef", "entropy"),
        ("sac", "ent_coef", "temperature"),
        ("a2c", "optimizer", "optimiser"),
        ("ppo", "gama", "gamma"),
        ("ppo", "total_timesteps", "steps"),
    ],
)
def test_a_wrong_option_is_refused_with_the_right_one(agent, given, meant):
    with pytest.raises(ValueError, match=f"did you mean '{meant}'"):
        configure(agent, **{given: 1})


@pytest.mark.parametrize("given", ["clip_range_vf", "buffer_size", "colour"])
def test_an_option_with_no_counterpart_gets_the_list(given):
    with pytest.raises(ValueError, match="its options are"):
        configure("ppo", **{given: 1})


def test_every_suggestion_exists_and_none_is_an_alias():
    known = {field.name for config in CONFIGS.values() for field in fields(config)} | {*OF_TRAIN, "option"}
    assert {name for names in ELSEWHERE.values() for name in names} <= known
    assert not known & ELSEWHERE.keys()


@pytest.mark.parametrize(("words", "meant"), [("--n-steps=5", "--rollout"), ("--learning_rate 1", "--lr")])
def test_the_command_suggests_a_flag(words, meant, capsys):
    assert main(["train", "ppo", "chain", *words.split()]) == 2
    assert f"did you mean {meant}?" in capsys.readouterr().err
