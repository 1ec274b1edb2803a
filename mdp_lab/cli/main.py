"""The command table, and the exit codes: 0 for success, 1 for a failed audit or proof, 2 for bad input."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, UnknownOptionError

from mdp_lab.reporting.display import printable

# Named as strings, so that a command's module is imported only when it is asked for.
COMMANDS = {
    "demo": ("mdp_lab.cli.demo_command:demo", "The whole story on FrozenLake, in a minute."),
    "solve": ("mdp_lab.cli.solve_command:solve", "Exact V, Q and A of a model."),
    "zoo": ("mdp_lab.cli.zoo_command:zoo", "List the built-in models."),
    "estimators": ("mdp_lab.cli.estimators_command:estimators", "Exact bias and variance, side by side."),
    "train": ("deep.cli.train_command:train", "Train an agent."),
    "check": ("deep.cli.check_command:check", "Compare a trained agent with the truth."),
    "evaluate": ("deep.cli.evaluate_command:evaluate", "Play episodes of a trained agent, and film one."),
    "export": ("deep.cli.export_command:export", "Write a trained policy for torch.export or ONNX."),
    "audit": ("mdp_lab.cli.audit_command:audit", "Name the bug in a training script or a function."),
    "prove": ("proofs.prove_command:prove", "Prove the identities symbolically."),
    "study": ("deep.cli.study_command:study", "Test the rules of thumb of actor-critic, and write a report."),
    "sweep": ("deep.cli.sweep_command:sweep", "Run a grid of training runs, locally or on a cluster."),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    atexit.register(gc.freeze)  # Or Python spends most of a second searching torch for garbage as it leaves.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the locale cannot spell must not stop a table.
        sys.stdout.reconfigure(errors="backslashreplace")
    app = App(
        name="mdp-lab",
        help="Ground truth for actor-critic.",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, (name, (target, summary)) in enumerate(COMMANDS.items()):
        app.command(target, name=name, help=summary, sort_key=order)
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CycloptsError, ValueError, OSError) as error:
        print("error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        if isinstance(error, UnknownOptionError) and error.command_chain == ("audit",):
            print("A script's own arguments come after --: mdp-lab audit SCRIPT.py -- ARGS", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return status or 0
