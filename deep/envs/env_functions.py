"""A user's function or class that makes an environment, with options of its own."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from mdp_lab.model.naming import suggestion
from mdp_lab.validation import shown

Made = TypeVar("Made")


def function_name(function: object) -> str | None:
    """By which saved options find their function again. A partial has none, as it brings its own."""
    if inspect.isclass(function) or inspect.isroutine(function):
        return None if function.__name__ == "<lambda>" else function.__name__
    return None


def with_options(function: Callable[..., Made], options: dict[str, Any]) -> Callable[[], Made]:
    """`function`, to be called with these keywords, once it is known to take them."""
    name, signature = function_name(function) or "the environment's function", inspect.signature(function)
    known = signature.parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    for key, value in options.items():
        if key not in known and not takes_any:
            hint = suggestion(key, known) or f"; its options are {', '.join(known) or 'none'}"
            raise ValueError(f"{name} has no option {key!r}{hint}")
        if key in known and isinstance(known[key].default, bool) and value not in (False, True):
            raise ValueError(f"{name}: {key} must be true or false, not {shown(value)}")
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ValueError(f"cannot call {name}: {error}; give it in env_options, or with -o") from None
    return partial(function, **options) if options else function
