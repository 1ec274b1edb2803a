"""mdp-lab estimators"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mdp_lab.cli.inputs import (
    Gamma,
    Model,
    Options,
    read_critic,
    read_features,
    read_model,
    read_policy,
)
from mdp_lab.cli.output import JsonFlag, print_json
from mdp_lab.reporting.display import printable

if TYPE_CHECKING:
    from mdp_lab.estimators.descriptions import Estimator


def estimators(
    model: Model,
    *,
    policy: str = "uniform",
    critic: str = "zero",
    behaviour: str | None = None,
    estimator: Annotated[list[str] | None, Parameter(negative="")] = None,
    group: int | None = None,
    gamma: Gamma = None,
    options: Options = None,
    episodes: int = 32,
    rollout: int | None = None,
    discount_visits: bool = True,
    gradients: bool = True,
    patient: Annotated[bool, Parameter(negative="")] = False,
    features: str | None = None,
    time_limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    plot: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Exact bias and variance of each estimator, and of the policy gradient that it gives.

    Parameters
    ----------
    policy
        uniform, optimal, or a JSON or .npy file.
    critic
        zero, exact, optimal, or a JSON or .npy file of V or Q.
    behaviour
        Who plays the episodes, given like the policy. Adds V-trace, Retrace, importance sampling and replay.
    estimator
        Show these instead of the usual ones: mc, td, nstep:N, gae:LAM, gae:LAM:WINDOW,
        vtrace:LAM:RHO_MAX:C_MAX, retrace:LAM, or your own class as FILE.py:NAME. May be repeated.
    group
        Compare RLOO, GRPO and their variants instead, in groups of this size. With --behaviour, their
        importance ratios and clips.
    episodes
        The batch size at which a gradient's error and alignment are given.
    rollout
        Cut the sums that use the critic after this many steps, as A2C and PPO do.
    discount_visits
        Weight step t of a gradient by gamma^t. Most training code does not.
    gradients
        Compare the gradients too. They take longest on a large model.
    patient
        Compare them even where that takes minutes, as on several thousand states.
    features
        A JSON or .npy file with a row of features per state. Adds the linear critic's fixed point.
    time_limit
        The limit for the critic that mistakes it for termination. By default the environment's.
    sample
        Also sample this many episodes, and show their figures beside the exact ones.
    seed
        For --sample.
    plot
        Draw bias and variance against lambda to a .png, .svg or .pdf file.
    """
    from mdp_lab.comparison import compare_estimators

    mdp = read_model(model, gamma, options)
    table = read_policy(mdp, policy)
    if group is not None:
        from mdp_lab.exact.groups.group_tables import compare_groups

        others = {
            "critic": critic != "zero",
            "no-discount-visits": not discount_visits,
            "no-gradients": not gradients,
            "patient": patient,
        }
        given = {"estimator": estimator, "rollout": rollout, "features": features, "time-limit": time_limit}
        if unused := [
            name for name, value in (others | given | {"sample": sample, "plot": plot}).items() if value
        ]:
            raise ValueError(f"--{unused[0]} would have no effect with --group")
        acting = None if behaviour is None else read_policy(mdp, behaviour, "behaviour")
        groups = compare_groups(mdp, table, group, max(episodes, group), behaviour=acting)
        if json:
            print_json(groups.to_json() | {"policy": policy, "behaviour": behaviour})
        else:
            print(f"{mdp}\n{printable(policy)} policy\n\n{groups}")
        return
    with ExitStack() as imports:
        comparison = compare_estimators(
            mdp,
            table,
            read_critic(mdp, critic, table),
            [_read_estimator(text, imports) for text in estimator] if estimator else None,
            behaviour=None if behaviour is None else read_policy(mdp, behaviour, "behaviour"),
            episodes=episodes,
            rollout=rollout,
            discount_visits=discount_visits,
            gradients=gradients,
            patient=patient,
            features=None if features is None else read_features(mdp, features),
            time_limit=time_limit,
            sample=sample,
            seed=seed,
        )
    if plot:
        comparison.plot(plot)
    if json:
        print_json(comparison.to_json() | {"policy": policy, "critic": critic, "behaviour": behaviour})
        return
    played = "" if behaviour is None else f", {behaviour} behaviour"
    print(mdp)
    print(
        printable(f"{policy} policy (J {comparison.question.setting.truth.j:.4g}), {critic} critic{played}")
    )
    print(f"\n{comparison.body()}")


def _read_estimator(text: str, imports: ExitStack) -> "Estimator":
    from mdp_lab.estimators.descriptions import check_estimator
    from mdp_lab.estimators.parsing import names_own_code, parse_estimator
    from mdp_lab.user_code import loaded

    if not names_own_code(text):
        return parse_estimator(text, "--estimator")
    try:
        estimator: Estimator = imports.enter_context(loaded(text))()
    except TypeError as error:
        raise ValueError(f"{text} must make an estimator when called with no arguments: {error}") from None
    check_estimator(estimator)
    return estimator
