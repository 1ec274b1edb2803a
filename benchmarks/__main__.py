"""Run the speed suites in turn, each in a fresh process on one core: `python -m benchmarks [SUITE ...]`."""

import os
import subprocess
import sys
import time

SUITES = [
    "gae",
    "sampler",
    "solver",
    "moments",
    "simulators",
    "groups",
    "features",
    "on_policy",
    "off_policy",
    "space_kinds",
    "many_seeds",
    "start_up",
    "cold_training",
    "sweep",
    "coverage",
]
NEEDS_EVERY_CORE = {"sweep"}
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
# Without these, OpenBLAS picks the processor's best kernels.
HOLDS_OPENBLAS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in HOLDS_OPENBLAS} | ONE_THREAD


def run(suite: str) -> int:
    def pin() -> None:  # JAX has no setting for its threads, so equal threads means one core.
        if suite not in NEEDS_EVERY_CORE and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print(f"\n== {suite} ==", flush=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", f"benchmarks.{suite}"]
    process = subprocess.Popen(command, env=ENVIRONMENT, preexec_fn=pin)
    _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{suite}: {time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"peak memory {peak:.0f} MiB, peers included",
        flush=True,
    )
    return os.waitstatus_to_exitcode(status)


def main(names: list[str]) -> str | None:
    if unknown := set(names) - set(SUITES):
        return f"unknown suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}"
    print("Each ratio is a rival's time over ours, as median [lowest, highest]: above 1, ours is faster.")
    sys.stdout.flush()
    subprocess.run([sys.executable, "-m", "benchmarks.kernels"], env=ENVIRONMENT, check=True)
    failed = [suite for suite in names or SUITES if run(suite)]
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
