"""Audit every sound script and every planted fault: `python -m benchmarks.script_audits [PATTERN]`.

Each script is forked from a process that has imported torch, so a time is the audit's, with the script's
warm-up and its other imports. The run fails unless every verdict is right.
"""

import re
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec

from mdp_lab.auditing import audit_script
from mdp_lab.auditing.scripts import launching
from tests.support.script_cases import LIBRARIES, PLANTED, SOUND
from tests.support.warm_start import WarmStart


def main(pattern: str = "") -> int:
    launching.start = WarmStart
    missing = tuple(name for name in ("torchrl", "tianshou") if not find_spec(name))
    sound = [
        (name, *entry, ()) for name, entry in (SOUND | LIBRARIES).items() if not name.startswith(missing)
    ]
    planted = [(name, subject, [], (name.partition("/")[0],)) for name, subject in PLANTED.items()]
    times, wrong = [], 0
    for name, subject, settings, faults in sound + planted:
        if re.search(pattern, name):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                report = audit_script(*subject.write(folder))
                times.append(time.perf_counter() - start)
            print(f"{name:36} {report.verdict:10} {times[-1]:5.1f} s", flush=True)
            is_told = all(text in " ".join((*report.found, *report.notes)) for text in settings)
            if report.faults != faults or report.verdict != ("fault" if faults else "correct") or not is_told:
                wrong += 1
                print(report)
    print(f"{len(sound)} sound scripts and {len(planted)} planted faults; not installed: {missing or 'none'}")
    print(f"{wrong} wrong of {len(times)}; median {statistics.median(times):.1f} s, most {max(times):.1f} s")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
