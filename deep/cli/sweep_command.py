"""`mdp-lab sweep FILE`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from mdp_lab.cli.output import Flag, JsonFlag, print_json
from mdp_lab.reporting.display import printable


def sweep(
    file: Path,
    /,
    *,
    out: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    retry_failed: Flag = False,
    as_json: JsonFlag = False,
) -> int:
    """Run a grid of training runs, locally or on a cluster. To resume, give the same command again.

    Parameters
    ----------
    file
        The grid, in TOML: agents, envs, seeds, steps and a table of options. A list is an axis.
    out
        The folder of results. For NAME.toml it is NAME-results, beside the file.
    jobs
        How many processes train at once: one per core if not given. With 0, this process trains.
    scheduler
        The address of a Dask scheduler, whose workers then do the runs.
    retry_failed
        Do again the runs that are recorded as failed.
    """
    from deep.sweeps.sweeper import sweep

    with redirect_stdout(sys.stderr):  # Whatever an environment prints is no result.
        results = sweep(
            file, out=out, jobs=jobs, scheduler=scheduler, retry_failed=retry_failed, progress=True
        )
    if as_json:
        print_json(results.to_json())
    else:
        print(results)
        if results.failed:
            print("each failed run's record has its traceback; --retry-failed does them again")
        print(printable(f"saved in {results.out}"))
    return 1 if results.failed else 0
