"""The flags that commands share, and JSON for programs, on stdout."""

from typing import Annotated, TypeAlias

from cyclopts import Parameter

from mdp_lab.reporting.strict_json import strict_json

Flag: TypeAlias = Annotated[bool, Parameter(negative="", show_default=False)]
JsonFlag: TypeAlias = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON for programs.")]


def print_json(data: object) -> None:
    print(strict_json(data))
