"""Start audited scripts by forking a process that has imported torch, which is most of an audit's time."""

import multiprocessing
import os
import sys
import tempfile

from mdp_lab.auditing.scripts.launching import PLAIN

PRELOADED = ["torch._dynamo", "gymnasium", "mdp_lab.auditing.scripts.child.watched_run"]


class WarmStart:
    """Stands in for `launching.start`."""

    def __init__(self, arguments, env, output):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.process = context.Process(target=_enter, args=(arguments, env | PLAIN, output, os.getcwd()))  # noqa: PTH109
        self.process.start()
        self.pid = self.process.pid

    def wait(self, timeout=None):
        self.process.join(timeout)

    def poll(self):
        return self.process.exitcode


def _enter(arguments, env, output, folder):
    import torch

    from mdp_lab.auditing.scripts.child.watched_run import main

    os.setsid()
    os.chdir(folder)
    os.environ.update(env)
    torch.set_num_threads(1)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    sys.argv, sys.dont_write_bytecode, tempfile.tempdir = ["-c", *arguments], True, None
    main()
