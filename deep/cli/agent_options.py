"""An agent's command-line options, generated from its config."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, TypeAlias, cast, get_origin, get_type_hints

from cyclopts import Parameter, Token
from docstring_parser import parse_from_object

from deep.configs.base import Config
from deep.configs.nearest_options import nearest_option
from mdp_lab.user_code import own_code

# Words that no option takes. Catching them lets the message list what is accepted.
Leftover: TypeAlias = Annotated[str, Parameter(show=False, allow_leading_hyphen=True)]


def summary(config: type[Config]) -> str:
    return inspect.cleandoc(config.__doc__ or "").partition("\n")[0]


def agent_command(run: Callable[..., None], config: type[Config]) -> Callable[..., None]:
    """`run` for one agent, with that agent's options in place of `**options`. Only those given are passed."""

    def command(env: str, *unknown: str, **options: Any) -> None:
        if unknown:
            names = [parameter.name.removeprefix("as_") for parameter in parameters[2:]]
            word = unknown[0].partition("=")[0].lstrip("-").removeprefix("no-")
            hint = nearest_option(word, names, _flag) or f"; its options are {', '.join(map(_flag, names))}"
            raise ValueError(f"{config.name} does not take {unknown[0]!r}{hint}")
        run(config.name, env, **options)

    parameters = list(inspect.signature(run).parameters.values())[1:-1]
    parameters.insert(1, inspect.Parameter("unknown", inspect.Parameter.VAR_POSITIONAL, annotation=Leftover))
    hints = get_type_hints(config)
    for field in fields(config):
        settings = [Parameter(help=option_help(config, field.name), group=f"Options of {config.name}")]
        if get_origin(hints[field.name]) is tuple:
            settings.append(Parameter(consume_multiple=True, converter=_widths, negative=""))
        hint = cast(Any, Annotated)[hints[field.name], *settings]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(field.name, kind, default=field.default, annotation=hint))
    command.__doc__ = run.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


def own_estimators(stack: ExitStack, options: dict[str, Any]) -> dict[str, Any]:
    """MODULE:CLASS in place of a built-in estimator's name. The class, or a function, takes no arguments."""
    from mdp_lab.estimators.parsing import names_own_code

    made = {}
    for name in "advantage", "target":
        text = options.get(name)
        if isinstance(text, str) and names_own_code(text):
            try:
                made[name] = own_code(stack, text)()
            except TypeError as error:
                raise ValueError(
                    f"--{name} {text} must make an estimator from no arguments: {error}"
                ) from None
    return options | made


def own_schedules(stack: ExitStack, options: dict[str, Any]) -> dict[str, Any]:
    """FILE.py:FUNCTION or MODULE:FUNCTION in place of a learning rate."""
    texts = {name: text for name in ("lr", "critic_lr") if isinstance(text := options.get(name), str)}
    own = {name: text for name, text in texts.items() if ":" in text and text.split(":")[-1].isidentifier()}
    return options | {name: own_code(stack, text) for name, text in own.items()}


def as_flags(options: dict[str, Any]) -> str:
    """Keywords as they are typed in a shell.

    >>> as_flags({"hidden": (), "critic_lr": 0.02, "anneal": True, "normalise_advantages": False})
    "--hidden '()' --critic-lr 0.02 --anneal --no-normalise-advantages"
    """
    words = []
    for name, value in options.items():
        is_switch = isinstance(value, bool)
        words += [_flag(name if value else f"no_{name}")] if is_switch else [_flag(name), str(value)]
    return shlex.join(words)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _widths(_: object, tokens: Sequence[Token]) -> tuple[int, ...]:
    """64 64, 64,64, or as in Python, where () is none."""
    words = " ".join(token.value for token in tokens).strip("()[]").replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise ValueError(f"expected whole numbers, such as 64 64, got {' '.join(words)!r}")
    return tuple(map(int, words))


def option_help(config: type[Config], name: str) -> str | None:
    return next(filter(None, (_attribute_docstrings(base).get(name) for base in config.__mro__[:-1])), None)


@cache
def _attribute_docstrings(config: type) -> dict[str, str | None]:
    return {found.arg_name: found.description for found in parse_from_object(config).params}
