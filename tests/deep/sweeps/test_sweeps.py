import json
from functools import partial

import numpy as np
import pytest
from filelock import FileLock

import deep
import mdp_lab as ml
from deep.envs.env_signatures import made_of
from deep.sweeps.curves_picture import Curves, draw_curves
from deep.sweeps.job import curve_of
from mdp_lab.reporting.intervals import across_seeds
from tests.support.runs import blank_curves  # noqa: F401
from tests.support.sweeps import SMALL, Logged, blank_plots, figures, pids, read_table, tiny  # noqa: F401

sweep = partial(deep.sweep, jobs=0)
pytestmark = pytest.mark.usefixtures("blank_plots")

ENV_FILE = """
from tests.support.sweeps import Logged

def make():
    print("noise")
    return Logged({log!r}, "raise", {at})
"""


def bandit(path, reward):
    rows = [
        {
            "state": 0,
            "action": action,
            "next_state": 0,
            "probability": 1,
            "reward": reward,
            "terminated": True,
        }
        for action in (0, 1)
    ]
    path.write_text(json.dumps({"gamma": 0.9, "transitions": rows}))


def test_the_figures_are_those_of_a_lone_run_solved_by_hand(tmp_path):
    results = sweep(tiny(envs={"id": "chain", "states": 3}, seeds=[5, 1, 2]), out=tmp_path)
    for row in results.rows:
        agent = deep.train("a2c", "chain", 48, seed=row["seed"], env_options={"states": 3}, **SMALL)
        mdp, policy = agent.task.mdp, agent.probabilities()
        chain = np.einsum("sa,sat->st", policy, mdp.live.toarray().reshape(3, 2, 3))
        values = np.linalg.solve(np.eye(3) - mdp.gamma * chain, (policy * mdp.expected_reward).sum(1))
        assert row["j"] == pytest.approx(mdp.initial @ values, abs=1e-9)
        assert row["critic_rmse"] == pytest.approx(deep.check(agent).rmse)
    js = [row["j"] for row in results.rows]
    assert len(set(js)) == 3
    assert [float(row["j"]) for row in read_table(tmp_path / "results.csv")] == js
    end = [row for row in read_table(tmp_path / "curves.csv") if row["metric"] == "j"][-1]
    assert (end["version"], end["env"], end["step"], end["seeds"]) == ("1", "chain states=3", "48", "3")
    assert float(end["mean"]) == pytest.approx(np.mean(js))
    assert [float(end["low"]), float(end["high"])] == pytest.approx(across_seeds([*js[1:], js[0]])[1:])


def test_without_a_model_nothing_is_called_exact():
    plain, checked = sweep(tiny(seeds=1)).rows[0], sweep(tiny(seeds=1, check_every=48)).rows[0]
    assert plain["j"] is plain["sampled_j"] is checked["j"] is None
    assert checked["sampled_j"] > 1


def test_a_curve_weighs_episodes_and_counts_none_twice():
    history = [
        {"steps": 0, "j": 0.0},
        {"steps": 5, "episodes": 1, "return": 4.0},
        {"steps": 12, "episodes": 3, "return": 8.0, "j": 1.0},
        {"steps": 31, "episodes": 1, "return": 2.0, "j": 2.0},
        {"steps": 36, "episodes": 0},
    ]
    expected = {0: {"j": 0}, 10: {"j": 1, "return": 7}, 20: {"j": 2}, 30: {"j": 2, "return": 2}, 35: {}}
    assert curve_of(history, 35, 10) == expected


def test_a_failure_is_recorded_and_the_rest_go_on(cli, tmp_path):
    log, file = tmp_path / "log", tmp_path / "grid.toml"
    (tmp_path / "mine.py").write_text(ENV_FILE.format(log=str(log), at=2))
    envs = '{ id = "mine.py:make", label = "=1+1\\u001b" }'
    file.write_text(f'agents = "a2c"\nenvs = {envs}\nseeds = 3\nsteps = 16\noptions.n_envs = 1')
    status, out, _ = cli("sweep", file, "--jobs", 0)
    assert status == 1
    assert "2/3" in out
    assert r"1 failed with: RuntimeError: =the simulator\nbroke" in out
    assert "\x1b" not in out
    rows = read_table(tmp_path / "grid-results/results.csv")
    assert [row["status"] for row in rows] == ["finished", "failed", "finished"]
    assert (rows[1]["return"], rows[1]["env"]) == ("", r"'=1+1\x1b")
    assert "meet_fate" in (tmp_path / f"grid-results/records/{rows[1]['run']}.json").read_text()
    assert (cli("sweep", file, "--jobs", 0).status, len(pids(log))) == (1, 3)
    status, out, _ = cli("sweep", file, "--jobs", 0, "--retry-failed", "--json")
    assert (status, json.loads(out)["reused"], len(pids(log))) == (0, 2, 4)
    (tmp_path / "mine.py").write_text(ENV_FILE.format(log=str(log), at=-1))
    assert sweep(file).reused == 0


def test_code_that_is_edited_during_a_sweep_gives_no_results(tmp_path):
    file = tmp_path / "edited.py"
    edit = "class Editing(Logged):\n    def meet_fate(self):\n        open(__file__, 'a').write('# more')\n"
    file.write_text(
        ENV_FILE.format(log=str(tmp_path / "log"), at=1).replace("return Logged", "return Editing") + edit
    )
    first, second = sweep(tiny(envs=f"{file}:make")).rows
    assert first["status"] == "finished"
    assert "not what it was when the sweep began" in second["error"]


def test_an_interrupted_sweep_shows_what_is_pending_and_goes_on(tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    sweep(tiny(), out=out)
    grid = tiny(envs=partial(Logged, log, "interrupt", 2), seeds=3)
    with pytest.raises(KeyboardInterrupt):
        sweep(grid, out=out)
    assert [row["status"] for row in read_table(out / "results.csv")] == ["finished", "pending", "pending"]
    assert not (out / "curves.csv").exists()
    assert (sweep(grid, out=out).reused, len(pids(log))) == (1, 4)


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        ({}, 2),
        ({"seeds": [1, 2]}, 1),
        ({"options": {"lr": [0.5, 0.25]}}, 2),
        ({"envs": {"id": "CartPole-v1", "label": "pole"}}, 2),
        ({"options": {"lr": 0.25}}, 0),
        ({"steps": 56}, 0),
        ({"envs": {"id": "CartPole-v1", "sutton_barto_reward": True}}, 0),
        ({"agents": "ppo"}, 0),
    ],
)
def test_a_changed_grid_reuses_only_the_runs_that_are_the_same(tmp_path, change, reused):
    sweep(tiny(options={"lr": 0.5}), out=tmp_path)
    changed = tiny(**{"options": {"lr": 0.5}} | change)
    again = sweep(changed, out=tmp_path)
    assert (again.reused, again.rows) == (reused, sweep(changed).rows)
    assert len(read_table(tmp_path / "results.csv")) == len(again.rows)
    assert sweep(tiny(options={"lr": 0.5}), out=tmp_path).reused == 2


def test_an_edited_model_is_another_environment(tmp_path):
    file = tmp_path / "grid.toml"
    file.write_text('agents = "a2c"\nenvs = "bandit.json"\nseeds = 1\nsteps = 1')
    for reward in 1, 2:
        bandit(tmp_path / "bandit.json", reward)
        row = sweep(file).rows[0]
        assert (row["env"], row["j"], row["return"]) == ("bandit.json", pytest.approx(reward), reward)


def test_functions_are_told_apart_by_their_code_and_data():
    def maker(length):
        return lambda: length

    one, other = (lambda: 1), (lambda: 2)
    assert made_of(maker(3)) == made_of(maker(3)) != made_of(maker(4))
    assert made_of(one) != made_of(other)
    assert made_of(partial(maker, np.zeros(2))) != made_of(partial(maker, np.ones(2)))


def test_models_and_estimators_can_be_objects():
    from mdp_lab.lookup import resolve

    objects = sweep(tiny(envs=resolve("chain"), options={"advantage": [ml.TD(), ml.NStep(3)]}))
    texts = sweep(tiny(envs="chain", options={"advantage": ["td", "nstep:3"]}))
    assert figures(objects) == figures(texts)
    assert [row["run"] for row in objects.rows] == [row["run"] for row in texts.rows]
    assert "a2c advantage=nstep:3" in str(objects)


@pytest.mark.usefixtures("blank_curves")
def test_kept_agents_can_be_loaded(tmp_path):
    plain = sweep(tiny(envs="chain", seeds=1), out=tmp_path)
    kept = sweep(tiny(envs="chain", seeds=1, keep_agents=True), out=tmp_path)
    assert (kept.reused, kept.rows) == (0, plain.rows)
    agent = deep.load(tmp_path / "agents" / kept.rows[0]["run"])
    assert deep.check(agent).j == pytest.approx(kept.rows[0]["j"])


def test_a_folder_that_is_anothers_or_busy_is_refused(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="holds no sweep"):
        sweep(tiny(), out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
    with FileLock(tmp_path / "busy/.lock"), pytest.raises(ValueError, match="being written"):
        sweep(tiny(), out=tmp_path / "busy")


@pytest.mark.parametrize("text", ['{"vers', '{"version": 3}', '{"version": 1, "name": "other"}', "[]"])
def test_a_record_that_cannot_be_trusted_is_named(tmp_path, text):
    record = tmp_path / "records" / f"{sweep(tiny(seeds=1), out=tmp_path).rows[0]['run']}.json"
    record.write_text(text)
    with pytest.raises(ValueError, match=f"cannot use .*{record.name}"):
        sweep(tiny(seeds=1), out=tmp_path)


def test_a_crowded_plot_shows_the_best_and_keeps_names_as_text(tmp_path):
    def rows(mean):
        return Curves([{"step": 1, "metric": "return", "mean": mean, "low": None, "high": None}], [])

    figure = draw_curves([(r"$\bad$", f"a{mean}", rows(mean)) for mean in range(10)], {"return": "return"})
    figure.savefig(tmp_path / "plot.png")
    assert [line.get_label() for line in figure.axes[0].lines] == [f"a{mean}" for mean in range(9, 1, -1)]
    assert "8 of 10" in figure.subfigs[0].get_suptitle()
