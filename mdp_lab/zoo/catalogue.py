"""The zoo by name. A model's name is its function's, with hyphens; its options are the function's."""

import inspect
from collections.abc import Callable
from typing import Any

from mdp_lab.model.mdp import MDP
from mdp_lab.model.naming import suggestion
from mdp_lab.validation import shown
from mdp_lab.zoo import classic, counterexamples, generated, grids, token_trees

MODULES = (classic, grids, generated, counterexamples, token_trees)

BUILDERS: dict[str, Callable[..., MDP]] = {
    build.__name__.replace("_", "-"): build for module in MODULES for build in module.MODELS
}


def names() -> list[str]:
    """The names that `make` accepts."""
    return list(BUILDERS)


def make(name: str, /, **options: Any) -> MDP:
    """Build a model. Every one takes `gamma`.

    >>> make("forest", states=10, gamma=0.5)
    forest: 10 states, 2 actions, 30 outcomes, gamma 0.5
    """
    known = defaults(name)
    gamma = None if "gamma" in known else options.pop("gamma", None)
    if unknown := [key for key in options if key not in known]:
        raise ValueError(
            f"{name} has no option {shown(unknown[0])}; it takes {', '.join(known) or 'only gamma'}"
        )
    try:
        mdp = BUILDERS[name](**options)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return mdp if gamma is None else mdp.with_gamma(gamma)


def defaults(name: str) -> dict[str, Any]:
    """A model's options, with their defaults."""
    if name not in BUILDERS:
        raise ValueError(
            f"the zoo has no {shown(name)}{suggestion(name, BUILDERS) or ': ' + ', '.join(BUILDERS)}"
        )
    return {key: option.default for key, option in inspect.signature(BUILDERS[name]).parameters.items()}


def description(name: str) -> str:
    """What the model is. The first line stands alone."""
    return inspect.getdoc(BUILDERS[name]) or ""


def gym_id(name: str) -> str:
    """The id under which `mdp_lab.envs.model_env` registers the model."""
    return f"mdp_lab/{name}-v0"
