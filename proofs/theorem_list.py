"""The theorems by name, and `prove`."""

from collections.abc import Callable

from proofs import gradient_identities, group_identities, shipped, state_identities, time_identities
from proofs.identity import Identity
from proofs.proof import Proof
from proofs.theorem import Theorem
from proofs.verdicts import decide

# Functions, so that each theorem is built from the code as it is when it is asked for.
THEOREMS: dict[str, Callable[[], Theorem]] = {
    "telescoping": time_identities.telescoping,
    "gae-weights": time_identities.weights,
    "gae-mixture": time_identities.mixture,
    "gae-nested": time_identities.nested,
    "gae-recursion": time_identities.recursion,
    "gae-endpoints": time_identities.endpoints,
    "eligibility-traces": time_identities.traces,
    "trace-recursion": time_identities.varying_traces,
    "bellman": state_identities.values,
    "td-mean": state_identities.td_mean,
    "death-state": state_identities.death_state,
    "baseline": gradient_identities.baseline,
    "causality": gradient_identities.causality,
    "rloo": group_identities.leave_one_out,
    "group-mean": group_identities.group_mean,
    "least-squares": state_identities.least_squares,
    "q-critic": state_identities.q_critic,
    "reparameterisation": gradient_identities.reparameterisation,
    "gae-bias": state_identities.gae_bias,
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
