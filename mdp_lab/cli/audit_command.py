"""The `audit` command."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, Literal

from mdp_lab.cli.inputs import Options, read_model, read_policy
from mdp_lab.cli.output import Flag, JsonFlag, print_json

if TYPE_CHECKING:
    from mdp_lab.auditing import AuditReport


def audit(
    target: str,
    /,
    *args: str,
    collector: Flag = False,
    arguments: str | None = None,
    returns: str | None = None,
    layout: Literal["T", "T1", "TN", "NT", "TN1", "NT1", "NG", "GN"] | None = None,
    framework: Literal["numpy", "torch", "jax"] | None = None,
    gamma: float | None = None,
    lam: float | None = None,
    n: int | None = None,
    rho_max: float | None = None,
    c_max: float | None = None,
    temperature: float | None = None,
    one_episode: Flag = False,
    nan_padding: Flag = False,
    ordered: bool | None = None,
    timeout: float | None = None,
    model: str | None = None,
    option: Options = None,
    policy: str | None = None,
    time_limit: int | None = None,
    rollout: int | None = None,
    json: JsonFlag = False,
) -> int:
    """Test your own training script or advantage code, and name its bug.

    Exits with 0 if the code is correct, 1 for an approximation or a fault, 2 for bad input, and 3 if
    undecided. The target's module is imported, so its top-level code runs.

    Parameters
    ----------
    target
        A training script, as SCRIPT.py. Or module:function or file.py:function, which takes (rewards, values,
        next_values, terminated, truncated, gamma, lam), or other arguments with usual names.
    args
        A script's own arguments, after --.
    collector
        The target takes make_env and returns the batch that it collected.
    arguments
        The role of each positional parameter, such as "rewards values done last_value gamma lam".
    returns
        What each result is, such as "targets" or "advantages targets".
    layout
        The axes of the arrays: T is time, N environments or groups, and G a group. By default, by trial.
    framework
        The arrays to pass. By default, the first kind that the function accepts.
    gamma
        Hold gamma at this value, for a function that has it built in.
    lam
        Hold lambda at this value.
    n
        Hold the function to the n-step definition with this n.
    rho_max
        Hold V-trace's clip on rho at this value.
    c_max
        Hold V-trace's clip on c at this value.
    temperature
        Hold a soft target's temperature at this value.
    one_episode
        The function only ever gets one episode, so it needs no flags.
    ordered
        Whether a collector's batch is a rollout or a replay buffer. By default, the rows tell.
    timeout
        The most seconds to spend in the target. By default 120 for a script, 60 for a collector, or else 30.
    nan_padding
        The next value of a terminated step may be NaN, and must not leak.
    model
        Give each fault's exact bias on this Gymnasium id, zoo name or file.
    policy
        The policy for the bias: uniform (the default), optimal or a file.
    time_limit
        The time limit for the bias. By default the model's own, or 100.
    rollout
        The rollout length for the bias. By default 128.
    """
    from mdp_lab import auditing
    from mdp_lab.user_code import loaded

    declared: dict[str, Any] = {"arguments": arguments, "returns": returns, "framework": framework}
    declared |= {"lam": lam, "n": n, "rho_max": rho_max, "c_max": c_max, "nan_padding": nan_padding}
    declared |= {"temperature": temperature, "one_episode": one_episode}
    shared: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
    if model is None:
        _refuse("needs --model", option=option, policy=policy, time_limit=time_limit, rollout=rollout)
    if target.endswith(".py"):
        others = {"collector": collector, "layout": layout, "gamma": gamma, "ordered": ordered is not None}
        _refuse("is not for a script, whose own arguments go after --", **declared, **others, model=model)
        return _show(auditing.audit_script(target, args, **shared), json)
    if args:
        raise ValueError(f"only a script takes arguments of its own, and {target} is a function: {args[0]}")
    if model is not None:
        mdp = read_model(model, gamma, option)
        acting = None if policy is None else read_policy(mdp, policy)
        length = auditing.Scenario.rollout if rollout is None else rollout
        shared["model"] = auditing.Scenario(mdp, acting, time_limit=time_limit, rollout=length)
    if collector:
        _refuse("is not for a collector", **declared, gamma=None if model else gamma)
    else:
        _refuse("needs --collector", ordered=ordered is not None)
    # What the target prints must not mix with the report.
    with redirect_stdout(sys.stderr), loaded(target) as fn:
        if collector:
            report = auditing.audit_collector(
                fn, batch_major=layout in ("NT", "NT1"), ordered=ordered, **shared
            )
        else:
            report = auditing.audit(fn, layout=layout, gamma=gamma, **declared, **shared)
    return _show(report, json)


def _show(report: "AuditReport", json: bool) -> int:
    if json:
        print_json(report.to_dict())
    else:
        print(report)
    return report.exit_code


def _refuse(why: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise ValueError(f"--{name.replace('_', '-')} {why}")
