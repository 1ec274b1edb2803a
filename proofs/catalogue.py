"""The theorems by name, and `prove`."""

from collections.abc import Callable

from proofs import bellman, gradients, returns, shipped
from proofs.identity import Identity
from proofs.proof import Proof
from proofs.theorem import Theorem
from proofs.verdicts import decide

# Functions, so that each theorem is built from the code as it is when it is asked for.
THEOREMS: dict[str, Callable[[], Theorem]] = {
    "telescoping": returns.telescoping,
    "gae-weights": returns.weights,
    "gae-mixture": returns.mixture,
    "gae-nested": returns.nested,
    "gae-recursion": returns.recursion,
    "gae-endpoints": returns.endpoints,
    "eligibility-traces": returns.traces,
    "bellman": bellman.values,
    "td-mean": bellman.td_mean,
    "death-state": bellman.death_state,
    "baseline": gradients.baseline,
    "causality": gradients.causality,
    "least-squares": bellman.least_squares,
    "q-critic": bellman.q_critic,
    "reparameterisation": gradients.reparameterisation,
    "gae-bias": bellman.gae_bias,
    "shipped-estimators": shipped.descriptions,
    "shipped-scan": shipped.masks,
    "shipped-gae": shipped.fused_gae,
}


def names() -> list[str]:
    """The theorems that `prove` knows."""
    return list(THEOREMS)


def prove(what: str | Identity) -> Proof:
    """Decide a theorem, given by name, or an identity of your own: proved, refuted or unknown.

    >>> prove("telescoping").proved
    True
    >>> from proofs.blocks import delta, gae, n, t
    >>> prove(Identity(gae(t, n), n * delta(t))).verdict
    'refuted'
    """
    if isinstance(what, Identity):
        name, theorem = "", Theorem(str(what.title) or "Your identity", "", [what])
    elif not isinstance(what, str):
        raise ValueError(f"prove takes a theorem's name or Identity(left, right), got {what!r}")
    elif what in THEOREMS:
        name, theorem = what, THEOREMS[what]()
    else:
        raise ValueError(f"no theorem is called {what!r}; the names are {', '.join(THEOREMS)}")
    twin = decide(theorem.twin) if theorem.twin else None
    return Proof(name, theorem, [decide(claim) for claim in theorem.claims], twin)
