"""Real processes, which are killed. Each costs an import of torch, so one test asks several things."""

import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

import deep
from deep.sweeps.crew import Crew, Order, run_locally
from tests.support.sweeps import Logged, figures, has_left, pids, read_table, tiny, wait_for

ROOT = Path(__file__).parents[3]
ASYNCHRONOUS = {"agents": ["a2c", "a3c", "async-ac"], "envs": "CartPole-v1", "steps": 200, "seeds": 1}


def undisturbed(tmp_path, seeds):
    return deep.sweep(tiny(envs=partial(Logged, tmp_path / "calm"), seeds=seeds), jobs=0)


def test_a_killed_local_worker_costs_only_its_own_run(tmp_path):
    log = tmp_path / "log"
    results = deep.sweep(tiny(envs=[partial(Logged, log, "die", 3), "chain"], seeds=6), jobs=2)
    assert figures(results)[:6] == figures(undisturbed(tmp_path, 6))
    assert results.rows[6:] == deep.sweep(tiny(envs="chain", seeds=6), jobs=0).rows
    assert len(pids(log)) == 7
    assert len(set(pids(log))) <= 3  # Two workers and one replacement: no run has a process of its own.
    assert os.getpid() not in pids(log)
    assert all(map(has_left, pids(log)))


def test_asynchronous_agents_start_their_own_workers_inside_a_worker():
    rows = deep.sweep(ASYNCHRONOUS, jobs=1).rows
    assert [(row["error"], row["trained_steps"] >= 200) for row in rows] == [(None, True)] * 3


def test_a_run_that_always_kills_its_process_fails_alone():
    class Deadly:
        def __reduce__(self):
            return os._exit, (1,)

    with closing(Crew()) as crew:
        records = dict(
            run_locally(
                [Order(("deadly",), pickle.dumps(Deadly()), b""), Order(("next",), b"", b"")], crew, 1
            )
        )
    assert "died 3 times" in records["deadly"].error
    assert records["next"].error.startswith("EOFError")


def test_a_killed_sweep_resumes_and_leaves_no_process(tmp_path):
    log, file, out = tmp_path / "log", tmp_path / "grid.toml", tmp_path / "grid-results"
    maker = f"from tests.support.sweeps import Logged\ndef make(): return Logged({str(log)!r}, 'hang', 3)"
    (tmp_path / "hanging.py").write_text(maker)
    options = "options = { hidden = [4], n_envs = 1, rollout = 8 }"
    file.write_text(f'agents = "a2c"\nenvs = "hanging.py:make"\nseeds = 4\nsteps = 48\n{options}')
    code = f"from mdp_lab.cli.main import main; main(['sweep', {str(file)!r}, '--jobs', '1'])"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stderr=subprocess.DEVNULL) as command:
        try:
            wait_for(lambda: len(pids(log)) == 3 and len(list(out.glob("records/a2c*.json"))) == 2)
        finally:
            command.kill()
    wait_for(lambda: has_left(pids(log)[-1]))
    results = deep.sweep(file, jobs=0)
    assert (results.reused, len(pids(log))) == (2, 5)
    assert figures(results) == figures(undisturbed(tmp_path, 4))
    assert len(read_table(out / "results.csv")) == 4
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def cluster():
    """A scheduler and two worker processes, each under a nanny that restarts it, on loopback alone."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as started:
        family = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = [
            found for process in family if not has_left(process.pid) for found in process.net_connections()
        ]
        assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
        yield started


def test_a_killed_dask_worker_costs_only_its_own_run(cluster, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    grid = tiny(envs=partial(Logged, log, "hang", 3), seeds=6)
    with ThreadPoolExecutor(1) as background:
        running = background.submit(deep.sweep, grid, out=out, scheduler=cluster.scheduler_address)
        wait_for(lambda: len(pids(log)) >= 3 or running.done())
        # A result that has not yet left the worker dies with it, and Dask rightly runs it again.
        wait_for(lambda: len(list(out.glob("records/a2c*.json"))) >= 2 or running.done())
        worker = psutil.Process(pids(log)[2]).parent()
        assert worker.pid in [nanny.pid for nanny in cluster.workers.values()]
        worker.kill()
        results = running.result()
    assert figures(results) == figures(undisturbed(tmp_path, 6))
    assert len(pids(log)) == 7
    assert len(set(pids(log))) <= 3
    wait_for(lambda: all(map(has_left, pids(log))))


def test_the_command_runs_asynchronous_agents_on_dask(cluster, cli, tmp_path):
    file = tmp_path / "grid.toml"
    file.write_text("\n".join(f"{key} = {value!r}" for key, value in ASYNCHRONOUS.items()))
    assert cli("sweep", file, "--scheduler", cluster.scheduler_address).status == 0
    rows = read_table(tmp_path / "grid-results/results.csv")
    assert [row["status"] for row in rows] == ["finished"] * 3
    assert float(rows[0]["return"]) == deep.sweep(ASYNCHRONOUS, agents="a2c", jobs=0).rows[0]["return"]


def test_a_scheduler_that_is_not_there(monkeypatch, tmp_path):
    monkeypatch.setattr("deep.sweeps.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="cannot reach a Dask scheduler"):
            deep.sweep(tiny(), out=tmp_path / "out", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert not (tmp_path / "out").exists()
