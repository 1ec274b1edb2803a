from pathlib import Path

import numpy as np
import pytest

import deep
from deep.sweeps.grid_file import parse_grid, read_file
from tests.support.sweeps import tiny

HEAD = 'agents = ["a2c", "ppo"]\nenvs = "chain"\nseeds = 2\nsteps = 64\n'


def test_lists_are_axes_and_an_agents_own_table_overrides():
    options = {"lr": np.array([0.1, 0.2]), "hidden": [8, 8], "ppo": {"lr": 0.3, "hidden": [[4], []]}}
    grid = parse_grid(
        {"agents": ["a2c", "ppo"], "envs": "x", "seeds": [7, 3], "steps": 1e3, "options": options}, Path()
    )
    assert [(variant.agent, variant.config.lr, variant.config.hidden) for variant in grid.variants] == [
        ("a2c", 0.1, (8, 8)),
        ("a2c", 0.2, (8, 8)),
        ("ppo", 0.3, (4,)),
        ("ppo", 0.3, ()),
    ]
    assert (grid.seeds, grid.steps, len(grid)) == ([7, 3], [1000], 8)


def test_none_is_null_only_for_an_option_that_takes_null():
    grid = parse_grid(tiny(options={"time_limit": ["none", 5], "critic": "none"}), Path())
    assert [(v.config.time_limit, v.config.critic) for v in grid.variants] == [(None, "none"), (5, "none")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"version": 2}, "version is 2"),
        ({"seed": 1}, "no key 'seed'.*seeds"),
        ({"lr": 1}, r"'lr'.*under \[options\]"),
        ({"sweep": {"agents": "a2c"}}, "'sweep': agents goes at the top"),
        ({"a2c": {"lr": 1}}, r"under \[options.a2c\]"),
        ({"options": {"seed": [1, 2]}}, "options.seed: .*seeds goes at the top"),
        ({"agents": ["a2c", "pop"]}, r"agents\[1\]: unknown agent 'pop'"),
        ({"agents": ["a2c", "a2c"]}, r"agents\[1\] repeats agents\[0\]"),
        ({"agents": [["a2c"]]}, r"agents\[0\]"),
        ({"agents": []}, "agents must list"),
        ({"seeds": 0}, "seeds.*at least 1"),
        ({"seeds": [1, 2, 1]}, r"seeds\[2\] repeats seeds\[0\]"),
        ({"seeds": [0, True]}, r"seeds\[1\]"),
        ({"seeds": 10**15}, "seeds.*limit of 100,000"),
        ({"steps": "many"}, "steps.*'many'"),
        ({"check_every": -1}, "check_every.*-1"),
        ({"keep_agents": "no"}, "keep_agents.*'no'"),
        ({"options": {"lr": [0.1, -1]}}, r"options.lr\[1\] \(a2c\): lr must be.*-1"),
        ({"options": {"lr": [0.1, 1e-1]}}, r"options.lr\[1\] repeats options.lr\[0\]"),
        ({"options": {"a2c": {"gama": 1}}}, "options.a2c.gama: .*gamma"),
        ({"options": {"steps": 1}}, "options.steps: .*at the top"),
        ({"options": {"buffer": 1}}, r"options.buffer: .*\[options.AGENT\]"),
        ({"options": {"ppo": {}}}, "options.ppo: ppo is not among"),
        ({"options": {"a2c": 3}}, "options.a2c must be a table"),
        ({"options": {"lr": [1e-3] * 10**4, "gamma": [0.9] * 10**4}}, "200,000,000 runs, past the limit"),
        ({"envs": ["chain", "FrozenLak-v1"]}, r"envs\[1\]: .*FrozenLak"),
        ({"envs": ["chain", "chain"]}, r"envs\[1\] and envs\[0\]"),
        ({"envs": ["chain", {"id": "chain", "states": 10}]}, r"envs\[1\] repeats envs\[0\]"),
        ({"envs": [{"states": 3}]}, r"envs\[0\]: a table needs an id"),
        ({"envs": [{"id": "chain", "sates": 3}]}, r"envs\[0\]: .*sates"),
        ({"envs": "absent.json"}, "envs: .*absent.json"),
        ({"envs": [3]}, r"envs\[0\]: an environment is"),
        ({"envs": lambda: 1 / 0}, "envs: ZeroDivisionError"),
        (
            {"envs": "chain", "options": {"normalise_observations": True}},
            "a2c on envs, options.normalise_obs",
        ),
    ],
)
def test_a_mistake_is_named_by_its_key_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        deep.sweep(tiny(**keys), out=tmp_path / "out", jobs=0)
    assert not (tmp_path / "out").exists()


def test_an_agent_that_cannot_act_in_an_environment_is_a_mistake():
    with pytest.raises(ValueError, match=r"dqn on envs\[1\]"):
        deep.sweep(agents="dqn", envs=["CartPole-v1", "Pendulum-v1"], seeds=1, steps=10, jobs=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD.replace("steps = 64", "").encode(), "steps is missing"),
        ((HEAD + "oops").encode(), "line 5|end of document"),
        (HEAD.encode("utf-16"), "UTF-8"),
        ((HEAD + "options = 3").encode(), "options must be a table"),
        (None, "cannot read"),
    ],
)
def test_the_command_names_the_file(cli, tmp_path, content, message):
    file = tmp_path / "grid.toml"
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        deep.sweep(file)
    status, out, err = cli("sweep", file)
    assert (status, out) == (2, "")
    assert err.startswith(f"error: {file}: ")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    file = tmp_path / "grid.toml"
    file.write_bytes(HEAD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_file(file) == {"agents": ["a2c", "ppo"], "envs": "chain", "seeds": 2, "steps": 64}


def test_the_example_is_a_grid():
    assert len(parse_grid(read_file(Path(__file__).parents[3] / "examples/sweep.toml"), Path())) == 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"jobs": -1}, "jobs"),
        ({"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "exclude each other"),
        ({"scheduler": " "}, "must be an address"),
        ({"keep_agents": True}, "needs out"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        deep.sweep(tiny(), **arguments)
