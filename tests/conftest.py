import os
from typing import NamedTuple

import pytest
from hypothesis import settings

# The suite runs one process per core, and small matrices gain nothing from threads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the mdp-lab command in this process."""
    from mdp_lab.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


# Whole scripts for the audit. Importing one, to look for doctests, would run it.
collect_ignore = ["support/training_scripts"]
