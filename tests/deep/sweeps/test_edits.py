"""A sweep is trained again after any edit that matters, and after no other."""

import itertools
import json
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.envs.env_signatures import UNREPEATABLE, made_of, signature
from deep.envs.tasks import resolve_task
from mdp_lab.user_code import loaded
from tests.support.sweeps import blank_plots, tiny  # noqa: F401

sweep = partial(deep.sweep, jobs=0)
pytestmark = pytest.mark.usefixtures("blank_plots")

# Random play never walks the corridor to its end, so only `toll` shows in a trial.
SCRIPT = """
import enum, functools, logging, os, time
from pathlib import Path
import gymnasium as gym, numpy as np
import mdp_lab as ml
import corridor_settings

PRIZE = 101
SEEDS = 2  # A remark.
NAMES = {"a", "b", "c"}
HERE = Path(__file__).parent

class Level(enum.Enum):
    TOP = 102

@functools.cache
def bonus(times=103):
    return 104 * times

class Base(gym.Env):
    gift = 105
    observation_space, action_space = gym.spaces.Box(0, 99, (1,)), gym.spaces.Discrete(2)

class Corridor(Base):
    def __init__(self, extra):
        self.notes = {"born": time.time(), "extra": extra, "log": logging.getLogger("corridor")}
        self.prices = np.loadtxt(HERE / f"prices{1}.txt")

    @property
    def tip(self):
        return 106

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.zeros(1), {}

    def step(self, action):
        self.place, pay = (self.place + 1) * action, 0
        if self.place == 60:
            import corridor_late
            pay = PRIZE + bonus() + self.gift + self.tip + Level.TOP.value
            pay += corridor_settings.GOLD + len(NAMES) + float(os.environ["CORRIDOR_LUCK"])
            pay += corridor_late.GEM + float((HERE / "chest.txt").read_text())
            pay += sum(float(file.read_text()) for file in (HERE / "levels").iterdir())
        toll = int(os.environ["corridor_toll".upper()])
        return np.full(1, self.place), pay - toll, pay > 0, False, {}

def make():
    return Corridor(107)

def decay():
    return 0.108

class Mine(ml.Estimator):
    def rest(self, step):
        return step.reward + step.gamma * step.next_value - step.value, step.gamma * decay()
"""
FILES = {
    "corridor.py": SCRIPT,
    "corridor_settings.py": "GOLD = 109",
    "corridor_late.py": "GEM = 110",
    "chest.txt": "111",
    "prices1.txt": "1 112",
    "levels/one": "113",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write the files with one edit, and give the grid."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "levels").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.startswith("corridor")]:
            del sys.modules[name]

    def write(old="", new=""):
        forget()
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new))
        for name, text in ("CORRIDOR_LUCK", "114"), ("CORRIDOR_TOLL", "115"):
            monkeypatch.setenv(name, text.replace(old, new))
        with loaded("corridor:make") as make, loaded("corridor:Mine") as mine:
            return tiny(envs=make, seeds=1, steps=8, options={"advantage": mine()})

    yield write
    forget()


@pytest.mark.parametrize("number", range(101, 116))
def test_an_edit_anywhere_is_trained_again(project, tmp_path, number):
    sweep(project(), out=tmp_path / "out")
    assert sweep(project(str(number), "999"), out=tmp_path / "out").reused == 0


@pytest.mark.parametrize(
    "edit", [("", ""), ("SEEDS = 2", "SEEDS = 3"), ("def make():", "\n# New.\ndef make():")]
)
def test_an_edit_that_cannot_matter_is_not(project, tmp_path, edit):
    sweep(project(), out=tmp_path / "out")
    assert sweep(project(*edit), out=tmp_path / "out").reused == 1


def reading_late(name, head, last_step):
    """The source of an environment whose 150th step, `t`, runs `last_step` to find its `pay`."""
    return f"""
from pathlib import Path
import gymnasium as gym, numpy as np
{head}

class {name}(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros(1), {{}}

    def step(self, action):
        self.time, pay = self.time + 1, 0
        if (t := self.time) == 150:
{textwrap.indent(last_step, 12 * " ")}
        return np.zeros(1), float(pay), t == 150, False, {{}}
"""


LATE = reading_late(
    "Late",
    """
import functools, importlib, json

HERE = Path(__file__).parent
cached = functools.cache(lambda name: float((HERE / name).read_text()))
""",
    """
with open(HERE / f"log{t}", "a") as log:
    log.write("again")
(HERE / f"log{t}").read_text()
pay = np.loadtxt(HERE / f"plain{t}") + cached(f"cached{t}")
pay += len(list((HERE / f"gems{t}").iterdir()))
pay += importlib.import_module(f"corridor{t}").PAY
try:
    pay += json.loads((HERE / f"absent{t}").read_text())
except FileNotFoundError:
    pass
""",
)


@pytest.fixture
def late(tmp_path, monkeypatch):
    """Sweeps, as a new process would, an environment that reads its files after any trial has ended."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "a/gems150").mkdir(parents=True)
    files = {"corridor_late.py": LATE, "plain150": "1", "cached150": "1", "corridor150.py": "PAY = 1"}
    for name, text in files.items():
        (tmp_path / "a" / name).write_text(text)

    def run(home="a", **keys):
        monkeypatch.syspath_prepend(tmp_path / home)
        grid = {"agents": "a2c", "seeds": 2, "steps": 150, "options": {"n_envs": 1, "rollout": 50}}
        with loaded("corridor_late:Late") as env:
            result = sweep(grid, envs=env, out=tmp_path / home / "out", **keys)
        del sys.modules["corridor_late"]
        sys.modules.pop("corridor150", None)
        return result.reused, {row["return"] for row in result.rows}

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain150", "2"),
        ("cached150", "2"),
        ("corridor150.py", "PAY = 2"),
        ("absent150", "1"),
        ("gems150/new", ""),
    ],
)
def test_an_edit_to_a_file_that_only_a_run_reads_is_trained_again(late, tmp_path, name, text):
    assert (late(), late()) == ((0, {3}), (2, {3}))
    (tmp_path / "a" / name).write_text(text)
    assert (late(), late()) == ((0, {4}), (2, {4}))


def test_a_kept_agent_is_not_resumed_after_such_an_edit(late, tmp_path):
    late(keep_agents=True, seeds=1)
    (tmp_path / "a/plain150").write_text("2")
    assert late(keep_agents=True, seeds=1) == (0, {4})


def test_a_copy_of_a_project_goes_by_its_own_files(late, tmp_path):
    late()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/plain150").write_text("2")
    assert late("b") == (0, {4})


READER = reading_late(
    "Reader",
    "import os, subprocess, tempfile",
    """
here = Path(__file__).parent
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run(["cp", __file__, f"{scratch}/answer"])
    Path(scratch, "answer").read_text()
tally = here / f"tally{t}"
(here / f"new{t}").write_text(tally.read_text() + "1" if tally.exists() else "")
os.replace(here / f"new{t}", tally)
(here.parent / f"data{t}").mkdir(exist_ok=True)
pay = float((here.parent / f"data{t}/pay").read_text()) + float(Path(f"tip{t}").read_text())
""",
)
READER += 'gym.register("CorridorReader-v0", Reader)'


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Sweeps a project whose results lie deep inside it, from one of its folders."""
    for name, text in {"src/corridor_reader.py": READER, "data150/pay": "1", "tip150": "1"}.items():
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a" / name).write_text(text)

    def run(home="a", inside="."):
        monkeypatch.chdir(tmp_path / home / inside)
        grid = {"agents": "a2c", "seeds": 1, "steps": 150, "options": {"n_envs": 1, "rollout": 50}}
        env = f"{tmp_path / home}/src/corridor_reader.py:Reader"
        result = sweep(grid, envs=env, out=tmp_path / home / "runs/out")
        return result.reused, result.rows[0]["return"]

    yield run
    del gym.registry["CorridorReader-v0"], sys.modules["corridor_reader"]


@pytest.mark.filterwarnings("error:.*Overriding environment")
def test_its_own_temporary_files_and_a_move_cost_no_run(reader, tmp_path):
    assert (reader(), reader()) == ((0, 2), (1, 2))
    (tmp_path / "a").rename(tmp_path / "b")
    assert reader("b") == (1, 2)
    assert str(tmp_path) not in next((tmp_path / "b/runs/out/records").iterdir()).read_text()


def test_files_are_found_again_as_the_environment_finds_them(reader, tmp_path):
    reader()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/data150/pay").write_text("2")
    assert reader("b") == (0, 3)
    (tmp_path / "b/src/tip150").write_text("5")
    assert reader("b", inside="src") == (0, 7)


def test_another_process_gives_the_same_names(project, tmp_path):
    code = (
        "import deep, corridor, json, mdp_lab.lqg as lqg; from tests.support.sweeps import tiny;"
        "envs, options = [corridor.make, lqg.double_integrator()], {'advantage': corridor.Mine()};"
        "grid = tiny(envs=[*envs, 'FrozenLake-v1'], seeds=1, steps=8, check_every=0, options=options);"
        "names = [row['run'] for row in deep.sweep(grid, jobs=0).rows]"
    )
    project()
    exec(code, here := {})
    start = f"import sys; sys.path[:0] = {[str(tmp_path), str(Path(__file__).parents[3])]!r};"
    there = subprocess.run(
        [sys.executable, "-c", f"{start}{code}; print(json.dumps(names))"], capture_output=True, check=True
    )
    assert json.loads(there.stdout) == here["names"]


def test_our_own_code_is_no_part_of_a_name(monkeypatch):
    envs = ml.to_gym(ml.zoo.forest()), ml.lqg.double_integrator()
    before = made_of(envs)
    for ours in map(type, envs):
        monkeypatch.setattr(ours, "a_new_method", lambda self: 1, raising=False)
    assert made_of(envs) == before != made_of((ml.to_gym(ml.zoo.forest(gamma=0.5)), envs[1]))


def noisy():
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda _: np.random.default_rng().random())


def test_layouts_that_differ_beyond_where_two_copies_play_are_not_taken_for_one():
    maps = itertools.cycle([["SHFG"], ["SHHG"], ["SFFG"]])
    task = replace(resolve_task("FrozenLake-v1"), make=lambda: gym.make("FrozenLake-v1", desc=next(maps)))
    found = signature(task, 20, attributes=True)
    assert (found.play, found.doubt) == (None, UNREPEATABLE)


@pytest.mark.parametrize("env", [noisy, {"id": "FrozenLake-v1", "map_name": None}])
def test_runs_on_an_environment_that_never_repeats_are_not_reused_silently(tmp_path, env):
    grid = tiny(envs=[env], seeds=1, check_every=0)
    first = sweep(grid, out=tmp_path)
    with pytest.warns(UserWarning, match="play differently"):
        assert sweep(grid, out=tmp_path).rows == first.rows


def test_a_sweep_in_this_process_leaves_a_notebooks_class_reading_its_globals(tmp_path):
    notebook = {"__name__": "__main__", "PRIZE": 1.0}
    cell = """import gymnasium as gym\nclass Paid(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)
        def reset(self, seed=None, options=None): return 0, {}
        def step(self, action): return 0, PRIZE, True, False, {}
    """
    exec(cell, notebook)
    grid = {"agents": "a2c", "envs": [notebook["Paid"]], "seeds": 1, "steps": 40, "check_every": 0}
    for prize, reused in (1.0, 0), (5.0, 0), (5.0, 1):
        notebook["PRIZE"] = prize
        result = deep.sweep(grid, out=tmp_path, jobs=0)
        assert (result.rows[0]["return"], result.reused) == (prize, reused)
