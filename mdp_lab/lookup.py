"""Find the model that a piece of text names."""

import os
from pathlib import Path
from typing import Any

from mdp_lab.model.mdp import MDP
from mdp_lab.model.naming import suggestion
from mdp_lab.zoo import catalogue


def resolve(model: str | os.PathLike[str] | MDP, /, gamma: float | None = None, **options: Any) -> MDP:
    """The MDP for a zoo name, a model file or a Gymnasium id, tried in that order.

    `gamma=None` keeps the model's own discount; Gymnasium has none, and gets 0.99.
    """
    if isinstance(model, str) and model in catalogue.names():
        return catalogue.make(model, **options, **({} if gamma is None else {"gamma": gamma}))
    if isinstance(model, str) and not is_explicit(model):
        return _from_id(model, gamma, options)
    if not isinstance(model, MDP):
        from mdp_lab.model.model_file import load

        return load(model, gamma, **options)
    if options:
        raise ValueError(f"only zoo models, files and Gymnasium ids take options; got {', '.join(options)}")
    return model if gamma is None else model.with_gamma(gamma)


def is_explicit(text: str) -> bool:
    """Whether `text` is a zoo name or a model file, and so not a Gymnasium id."""
    path = Path(text)
    return (
        text in catalogue.names()
        or path.suffix.lower() in (".json", ".csv", ".tsv")
        or (path.exists() and not path.is_dir())
    )


def _from_id(text: str, gamma: float | None, options: dict[str, Any]) -> MDP:
    import gymnasium as gym

    from mdp_lab.envs.gym_tables import from_gym

    try:
        return from_gym(text, gamma, **options)
    except ValueError as error:
        if not isinstance(error.__cause__, gym.error.NameNotFound | gym.error.NamespaceNotFound):
            raise
    hint = (
        suggestion(text, [*catalogue.names(), *gym.registry]) or "; `mdp-lab zoo` lists the built-in models"
    )
    raise ValueError(f"{text!r} is not a file, a zoo name or a Gymnasium id{hint}")
