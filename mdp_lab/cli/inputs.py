"""Models, policies and critics, as the commands take them."""

import ast
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter

if TYPE_CHECKING:
    from mdp_lab.arrays import Floats
    from mdp_lab.model.mdp import MDP

Model: TypeAlias = Annotated[str, Parameter(help="A Gymnasium id, a zoo name, a model file or a CSV table.")]
Gamma: TypeAlias = Annotated[
    float | None, Parameter(help="The discount. By default the model's own, or else 0.99.")
]
Options: TypeAlias = Annotated[
    list[str] | None,
    Parameter(
        name=["--option", "-o"],
        negative="",
        help="KEY=VALUE for the model, environment or file, such as is_slippery=false. May be repeated.",
    ),
]


def read_model(model: str, gamma: float | None = None, options: Sequence[str] | None = None) -> "MDP":
    """The MDP for a MODEL argument, `--gamma` and `--option`s."""
    from mdp_lab.lookup import resolve

    if ".py:" in model:
        raise ValueError(f"{model} has no table; `mdp-lab solve {model} --simulate --save FILE` makes one")
    return resolve(model, **_keywords(gamma, options))


def simulated_model(env: str, gamma: float | None = None, options: Sequence[str] | None = None) -> "MDP":
    """The same, by stepping an environment: an id, or a class or function in the user's code."""
    from mdp_lab.envs.simulation.tabulation import from_simulator
    from mdp_lab.lookup import is_explicit
    from mdp_lab.user_code import own_code, own_environment

    if is_explicit(env):
        raise ValueError(f"--simulate takes a Gymnasium id, FILE.py:CLASS or FILE.py:FUNCTION, not {env}")
    keywords = _keywords(gamma, options)
    with ExitStack() as stack:
        if isinstance(keywords.get("state"), str):
            keywords["state"] = own_code(stack, keywords["state"])
        return from_simulator(own_environment(stack, env), **keywords)


def _keywords(gamma: float | None, options: Sequence[str] | None) -> dict[str, Any]:
    keywords = parse_options(options)
    if gamma is not None and "gamma" in keywords:
        raise ValueError("gamma is given twice, by --gamma and by --option")
    return keywords if gamma is None else keywords | {"gamma": gamma}


def parse_options(options: Sequence[str] | None) -> dict[str, Any]:
    """KEY=VALUE texts as keywords. A value is JSON, a Python literal or a fraction, and otherwise text.

    >>> parse_options(["is-slippery=False", "success_rate=1/4", "map_name=8x8"])
    {'is_slippery': False, 'success_rate': 0.25, 'map_name': '8x8'}
    """
    keywords: dict[str, Any] = {}
    for option in options or ():
        key, equals, text = option.partition("=")
        key = key.strip().replace("-", "_")
        if not equals or not key.isidentifier():
            raise ValueError(f"an option is KEY=VALUE, not {option!r}")
        if key in keywords:
            raise ValueError(f"the option {key} is given twice")
        keywords[key] = _value(text)
    return keywords


def read_policy(mdp: "MDP", text: str, name: str = "policy") -> "Floats":
    """[S, A] probabilities for "uniform", "optimal", or a JSON or .npy file."""
    from mdp_lab.model.policies import as_policy, uniform_policy

    if text == "uniform":
        return uniform_policy(mdp)
    if text == "optimal":
        from mdp_lab.exact.control.optimum import optimal

        return optimal(mdp).policy
    return _read_table(
        text, f"the {name} must be uniform, optimal or", lambda data: as_policy(mdp, data, name)
    )


def read_critic(mdp: "MDP", text: str, policy: "Floats | None" = None) -> "Floats":
    """[S] or [S, A] values for "zero", "exact" (V of `policy`), "optimal" (V*), or a JSON or .npy file."""
    import numpy as np

    from mdp_lab.exact.control.optimum import optimal
    from mdp_lab.exact.values import evaluate
    from mdp_lab.model.policies import as_critic

    if text == "zero":
        return np.zeros(mdp.n_states)
    if text == "optimal":
        return optimal(mdp).v
    if text == "exact":
        if policy is None:
            raise ValueError("an exact critic needs a policy")
        return evaluate(mdp, policy).v
    return _read_table(text, "the critic must be zero, exact, optimal or", lambda data: as_critic(mdp, data))


def read_features(mdp: "MDP", path: str) -> "Floats":
    """[S, k] features from a JSON or .npy file."""
    from mdp_lab.model.features import as_features

    return _read_table(path, "the features must be", lambda data: as_features(data, mdp.state_axis))


def _value(text: str) -> Any:
    readers: list[Callable[[str], Any]] = [json.loads, ast.literal_eval, lambda ratio: float(Fraction(ratio))]
    for read in readers:
        with suppress(ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError):
            if (value := read(text)) is not ...:  # Three dots are a map of three cells.
                return value
    return text


def _read_table(path: str, words: str, fit: Callable[[Any], "Floats"]) -> "Floats":
    import zipfile

    from numpy.lib.format import open_memmap

    from mdp_lab.model.json_file import read_json

    if not Path(path).exists():
        raise ValueError(f"{words} a JSON or .npy file, and there is no file {path!r}")
    suffix = Path(path).suffix.lower()
    if suffix != ".npy" and zipfile.is_zipfile(path):
        raise ValueError(
            f"{words} a JSON or .npy file, and {path} is an archive, as .npz and .pt files are; "
            "write the one array with numpy.save"
        )
    try:
        # Mapping the file reads no pickle, and believes no size that the file does not have.
        return fit(open_memmap(path, mode="r") if suffix == ".npy" else read_json(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
