"""Train every combination of agents, environments, options and seeds."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from importlib import import_module
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from joblib import cpu_count

from deep.sweeps.cluster import connected, run_on_cluster
from deep.sweeps.crew import Crew, Order, run_locally
from deep.sweeps.grid_file import Grid, blaming, parse_grid, read_file
from deep.sweeps.job import Job, Record
from deep.sweeps.sweep_results import SweepResults
from mdp_lab.validation import shown, whole_number

if TYPE_CHECKING:
    from deep.sweeps.expansion import Setting
    from deep.sweeps.sweep_folder import SweepFolder

MOST_JOBS = 1024
# Imported while the workers are busy, so that they do not all stand idle for it at the end.
LATE_IMPORTS = "scipy.stats", "deep.sweeps.curves_picture", "matplotlib.backends.backend_agg"


def sweep(
    grid: str | PathLike[str] | Mapping[str, Any] | None = None,
    /,
    *,
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    retry_failed: bool = False,
    progress: bool = False,
    **keys: Any,
) -> SweepResults:
    """Run a grid: a TOML file, a dict of the same keys, or those keys as keywords, which override either.

    The runs go to `jobs` processes (one per core; 0 is this process), or to a Dask `scheduler`: an address,
    a cluster or a client. The folder `out` gets each result as it comes, and a run that it already has is not
    done again. A file's sweep has the folder NAME-results beside it, unless `out` names another.

    >>> results = sweep(agents="a2c", envs="chain", seeds=2, steps=128, options={"lr": [0.01, 0.1]}, jobs=0)
    >>> [(row["lr"], row["seed"], row["status"]) for row in results.rows]
    [(0.01, 0, 'finished'), (0.01, 1, 'finished'), (0.1, 0, 'finished'), (0.1, 1, 'finished')]
    """
    if not isinstance(grid, str | PathLike | Mapping | None):
        raise ValueError(f"a grid is a TOML file or a dict, not {shown(grid)}")
    if scheduler is not None and jobs is not None:
        raise ValueError("jobs and scheduler exclude each other: a cluster has its own workers")
    jobs = cpu_count() if jobs is None else whole_number(jobs, "jobs", 0, MOST_JOBS)
    file = Path(grid).expanduser() if isinstance(grid, str | PathLike) else None
    with ExitStack() as stack:
        crew = stack.enter_context(closing(Crew()))
        with blaming(file) if file else nullcontext():
            given = read_file(file) if file else grid if isinstance(grid, Mapping) else {}
            parsed = parse_grid({**given, **keys}, file.absolute().parent if file else Path.cwd())
            if out is None and file:
                out = file.with_name(f"{file.stem}-results")
            if parsed.keep_agents and out is None:
                raise ValueError("keep_agents needs out, the sweep's folder")
            if scheduler is None:
                crew.warm_up(min(jobs, len(parsed), cpu_count()))
            from deep.sweeps.expansion import plan_settings
            from deep.sweeps.sweep_folder import CURVES, PICTURE, RESULTS, SweepFolder  # These import torch.

            settings = plan_settings(parsed, remote=scheduler is not None)
        client = None if scheduler is None else stack.enter_context(connected(scheduler))
        folder, records = None if out is None else SweepFolder(Path(out)), {}
        if folder:
            stack.enter_context(folder.locked())
            settings = [folder.as_recorded(setting) for setting in settings]
            records = dict(_reusable(folder, parsed, settings, retry_failed))
            _voice_doubts(settings, parsed, records)
        reused = len(records)

        def so_far() -> SweepResults:
            results = SweepResults(settings, parsed.seeds, records, folder.path if folder else None, reused)
            if folder:
                folder.write_table(RESULTS, results.rows)
            return results

        if folder:
            folder.forget_curves()
        so_far()
        orders = _orders(parsed, settings, set(records), folder)
        finishing = run_locally(orders, crew, jobs) if client is None else run_on_cluster(orders, client)
        if progress and client is not None and reused < len(parsed) and not client.nthreads():
            print("the scheduler has no workers yet: waiting for some", file=sys.stderr)
        try:
            with ExitStack() as running:
                show = _progress(running, len(parsed), records) if progress else None
                if folder and jobs and client is None:
                    running.enter_context(ThreadPoolExecutor(1)).map(import_module, LATE_IMPORTS)
                for name, record in running.enter_context(closing(finishing)):
                    record.name, records[name] = name, record
                    if folder:
                        folder.write(record)
                    if show:
                        show(record)
        finally:
            results = so_far()
        if folder and results.curves:
            folder.write_table(CURVES, results.curves)
            results.plot(folder.path / PICTURE)
    return results


def _reusable(
    folder: "SweepFolder", grid: Grid, settings: list["Setting"], retry_failed: bool
) -> Iterator[tuple[str, Record]]:
    for setting, seed in product(settings, grid.seeds):
        if (record := folder.read(name := setting.run_name(seed))) is not None:
            is_stale = retry_failed if record.error else grid.keep_agents and not record.kept
            if not (is_stale or folder.is_outdated(record, setting)):
                yield name, record


def _voice_doubts(settings: list["Setting"], grid: Grid, records: Mapping[str, Record]) -> None:
    doubts = {
        setting.columns["env"]: setting.doubt
        for setting in settings
        if setting.doubt and any(setting.run_name(seed) in records for seed in grid.seeds)
    }
    for label, doubt in doubts.items():
        warnings.warn(
            f"saved runs on {label} are reused, since no change to its code or data was found. "
            f"It could not be tested further, as {doubt}. If it has changed, use a new folder",
            stacklevel=3,
        )


def _orders(
    grid: Grid, settings: list["Setting"], recorded: set[str], folder: "SweepFolder | None"
) -> Iterator[Order]:
    """Each group that has a run to record. It trains whole, so that the result is what it would have been."""
    from deep.sweeps.expansion import packed
    from deep.sweeps.grouping import groups
    from deep.sweeps.sweep_folder import AGENTS

    for group in groups(settings, grid.seeds):
        names, jobs = list[str | None](), []
        for setting, seed in group:
            is_new, variant = (name := setting.run_name(seed)) not in recorded, setting.variant
            out = str(folder.path / AGENTS / name) if folder and grid.keep_agents and is_new else None
            names.append(name if is_new else None)
            old = folder.read(name) if out and folder else None
            is_outdated = bool(folder and old and folder.is_outdated(old, setting))
            steps, check_every = setting.steps, setting.check_every
            jobs.append(Job(variant.agent, steps, seed, check_every, out, variant.options, is_outdated))
        if any(names):
            yield Order(tuple(names), packed(jobs), group[0][0].packed_env)


def _progress(stack: ExitStack, total: int, earlier: Mapping[str, Record]) -> Callable[[Record], None]:
    from mdp_lab.reporting.progress import progress_bar

    bar, failed = stack.enter_context(progress_bar()), sum(bool(record.error) for record in earlier.values())
    task = bar.add_task("runs", total=total, completed=len(earlier))

    def show(record: Record) -> None:
        nonlocal failed
        failed += bool(record.error)
        bar.update(task, advance=1, description=f"runs ({failed:,} failed)" if failed else "runs")

    return show
