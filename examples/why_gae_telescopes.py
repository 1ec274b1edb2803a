"""Why a sum of TD errors is an n-step advantage, and what becomes of a slip in the indices."""

import proofs
from proofs.blocks import Sum, V, delta, gae, gamma, k, lam, m, n, r, t

print(proofs.prove("telescoping"), end="\n\n")

# An identity of your own: GAE over a long rollout can be computed in two parts.
in_two_parts = gae(t, n) + (gamma * lam) ** n * gae(t + n, m)
print("GAE in two parts:", proofs.prove(proofs.Identity(gae(t, n + m), in_two_parts)).verdict)

# A common bug: the bootstrap of an n-step return is discounted once, not n times.
errors = Sum(gamma**k * delta(t + k), (k, 0, n - 1))
buggy = Sum(gamma**k * r[t + k], (k, 0, n - 1)) + gamma * V[t + n] - V[t]
print(proofs.prove(proofs.Identity(errors, buggy, least={n: 1}, title="Gamma in place of gamma^n")))
