"""An audited script changes no file, reaches no server and leaves no process."""

import socket
import time
from pathlib import Path

import pytest

from mdp_lab.auditing import audit_script

WRITER = """
import glob, gzip, logging, os, pathlib, shutil, sqlite3, subprocess, sys, tarfile, tempfile
import numpy as np, torch
from safetensors.torch import load_file, save_file
from torch.utils.tensorboard import SummaryWriter
here = pathlib.Path(sys.argv[1])
assert open("notes.txt").read() == "kept"
with open("notes.txt", "a") as file:
    file.write(" and more")
assert (here / "notes.txt").read_text() == "kept and more"
torch.save(torch.ones(2), here / "model.pt")
torch.save(torch.ones(3), "next.pt")
os.replace("next.pt", "model.pt")
assert torch.load("model.pt").sum() == 3 and not os.path.exists("next.pt")
save_file({"w": torch.ones(4)}, here / "notes.safetensors")
assert load_file("notes.safetensors")["w"].sum() == 4
torch.jit.script(torch.nn.Linear(2, 1)).save("scripted.pt")
os.symlink(here / "linked.txt", "latest")
pathlib.Path("latest").write_text("lost")
shutil.rmtree(here / "runs")
assert not os.path.exists("runs/old/log.txt")
os.makedirs("runs/new")
np.save("runs/new/array.npy", np.arange(3))
np.savez(here / "arrays.npz", a=np.arange(3))
np.savetxt("table.txt", np.arange(3))
assert glob.glob("runs/*") == ["runs/new"] and np.load("runs/new/array.npy").sum() == 3
shutil.copy2("notes.txt", "runs")
shutil.copytree("runs", "backup")
shutil.move("moved.txt", "backup/moved.txt")
os.rename("backup", "older")
assert sorted(os.listdir("older")) == ["moved.txt", "new", "notes.txt"]
pathlib.Path("removed.txt").unlink()
assert "removed.txt" not in os.listdir()
pathlib.Path("touched").touch()
os.close(os.open("opened.txt", os.O_WRONLY | os.O_TRUNC))
with gzip.open("log.gz", "wt") as file, tarfile.open("all.tar", "w") as archive:
    archive.add("notes.txt")
with tempfile.NamedTemporaryFile(dir=here) as file, tempfile.TemporaryDirectory():
    file.write(b"x")
logging.FileHandler("opened.txt").close()
sqlite3.connect("study.db").execute("create table t (x)")
with SummaryWriter("runs/board") as board:
    board.add_scalar("x", 1)
assert os.listdir("runs/board")
os.system("rm -f removed.txt")
subprocess.run(["rm", "-f", str(here / "model.pt")])
os.chdir("runs/new")
pathlib.Path("../../linked.txt").write_text("lost")
raise RuntimeError("all went as usual")
"""

HANGS = """
import os, socket, subprocess, sys, time
import gymnasium as gym
envs = gym.make_vec("CartPole-v1", 2, "async", vector_kwargs={"context": "spawn"})
envs.reset()
sleeper = subprocess.Popen(["sleep", "60"], start_new_session=True)
print("pids", os.getpid(), sleeper.pid, *(worker.pid for worker in envs.processes))
time.sleep(60)
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_script_sees_its_own_changes_and_the_user_sees_none(tmp_path, monkeypatch):
    (tmp_path / "runs" / "old").mkdir(parents=True)
    for name in (
        "notes.txt",
        "model.pt",
        "linked.txt",
        "moved.txt",
        "removed.txt",
        "opened.txt",
        "runs/old/log.txt",
    ):
        (tmp_path / name).write_text("kept")
    (tmp_path / "writer.py").write_text(WRITER)
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    report = audit_script("writer.py", [str(tmp_path)])
    assert "all went as usual" in report.undecided[0]
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("warm")
def test_a_logger_cannot_reach_its_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (script := tmp_path / "logs.py").write_text(
            "import os, socket\n"
            "assert os.environ['WANDB_MODE'] == 'disabled'\n"
            f"socket.create_connection({server.getsockname()})\n"
        )
        assert "network is off" in audit_script(script).undecided[0]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(not Path("/proc").exists(), reason="it reads /proc")
@pytest.mark.usefixtures("warm")
def test_a_script_that_hangs_is_stopped_with_all_that_it_started(tmp_path):
    (script := tmp_path / "hangs.py").write_text(HANGS)
    report = audit_script(script, timeout=2)
    assert "stopped after 2 s" in report.undecided[0]
    pids = [word for word in report.undecided[0].partition("pids")[2].split() if word.isdigit()]
    assert len(pids) == 4
    deadline = time.monotonic() + 10
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(is_running, pids))
