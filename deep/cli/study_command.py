"""mdp-lab study. It lives here because `--neural` trains networks; without that, torch is never imported."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from mdp_lab.cli.inputs import Gamma, Options, read_critic, read_model, read_policy
from mdp_lab.cli.output import Flag, JsonFlag, print_json
from mdp_lab.reporting.display import printable


def study(
    name: str | None = None,
    *,
    out: Path | None = None,
    neural: Flag = False,
    model: str | None = None,
    policy: str | None = None,
    critic: str | None = None,
    gamma: Gamma = None,
    options: Options = None,
    random: int = 200,
    seeds: int | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Test the rules of thumb of actor-critic, and write a report.

    Parameters
    ----------
    name
        One of baselines, bootstrapping, fitting, lookahead, discounting, lag, replay-critic, replay-actor,
        reparameterisation, groups and networks. By default, all.
    out
        A folder for index.html and results.json. An old report there is replaced, and nothing else is.
    neural
        Also train networks, for the claims that need them. This takes a few minutes.
    model
        Try the claims on this model too, and plot it: a Gymnasium id, a zoo name or a model file.
    policy
        For the model: uniform (the default), optimal, or a JSON or .npy file.
    critic
        For the model: zero, exact, optimal, or a JSON or .npy file of V. By default, V plus noise.
    random
        How many random models a claim is tried on. A slow trial takes the first 40.
    seeds
        How many seeds --neural trains: 20 by default, and at least 10.
    seed
        For the random models and the training.
    """
    from mdp_lab.studies.study_list import chosen, run
    from mdp_lab.studies.study_report import prepare_folder

    studies = chosen(name)
    if seeds is not None and not neural:
        raise ValueError("--seeds needs --neural")
    settings: dict[str, Any] = {"random": random, "seed": seed}
    if model is not None:
        mdp = read_model(model, gamma, options)
        table = read_policy(mdp, policy or "uniform")
        settings |= {"model": mdp, "policy": table, "critic": critic and read_critic(mdp, critic, table)}
    elif (policy, critic, gamma, options) != (None,) * 4:
        raise ValueError("--policy, --critic, --gamma and --option need a --model")
    if out is not None:
        prepare_folder(out)  # Before the work, not after it.
    from mdp_lab.reporting.progress import progress_bar

    with progress_bar() as bar, nullcontext() if neural else _rare_collections():
        # Training has a varying number of steps.
        task = bar.add_task("", total=None if neural else len(studies) + 1, completed=-1)

        def starting(step: str) -> None:
            bar.update(task, description=step, advance=1)
            if not bar.console.is_terminal:  # A log shows no bar.
                print(f"{step} ...", file=sys.stderr, flush=True)

        settings["progress"] = starting
        if neural:
            from deep.studies.experiments import SEEDS
            from deep.studies.experiments import study as with_networks

            report = with_networks(name, seeds=SEEDS if seeds is None else seeds, **settings)
        else:
            report = run(name, **settings)
        if out is not None:
            starting("writing the report")
        page = None if out is None else report.write(out)
        bar.remove_task(task)
    if json:
        print_json(report.to_json())
    else:
        print(report)
        if len(studies) == 1:
            print("\nThe evidence for each claim", *report.findings.values(), sep="\n\n")
    print(f"wrote {printable(page)}" if page else "--out DIR writes a page with the plots", file=sys.stderr)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The exact studies and their plots leave little garbage, and a search for it visits every library."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
