"""A theorem: claims that must all be proved, and a false twin that must be refuted."""

from collections.abc import Sequence
from dataclasses import dataclass

from proofs.identity import Identity
from proofs.language import Expr
from proofs.verdicts import Claim


@dataclass(frozen=True)
class Cancellation:
    """A sum written out, one row per term. Whatever has its negative in another row is shown in colour."""

    caption: str
    total: Expr
    rows: Sequence[Sequence[Expr]]


@dataclass(frozen=True)
class Theorem:
    """`idea` explains and is not checked. `size` names the fixed sizes, if there are any."""

    title: str
    idea: str
    claims: Sequence[Claim]
    twin: Identity | None = None
    size: str = ""
    picture: Cancellation | None = None
