"""The inner loops of the iterative methods. Nothing here is trusted: `linear` checks every answer.

A matrix is the triple (indptr, indices, data) of its CSR form. Indices are unsigned, which spares numba a
test for negative ones, and plain loops stand in for array expressions, which are slow to compile.
"""

from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.compiled import kernel

Rows: TypeAlias = tuple[Ints, Ints, Floats]

ONE = np.uint64(1)
BLOCK = 16  # States between updates of the running mean.
LONG = 200  # In a row this long, small entries are dropped on sight: ordering them is quadratic.
SLOW = 0.8  # Sweeps that each leave more than this share of the error are given up.


@kernel
def relax(matrix: Rows, leak: Floats, b: Floats, x: Floats, goal: float, relative: float) -> bool:
    """Gauss-Seidel sweeps on x = b + M x, in place, until no change exceeds `goal` or `relative` times x.

    In a chain that mixes quickly, the only slow error is a constant. So the sweeps work on y = x - c, with c
    tied to the running mean of y, which takes that error out. `leak` is 1 less each row's sum. Returns False
    on giving up.
    """
    indptr, indices, data = matrix
    n = len(x)
    is_full = len(data) == n * n and indices[0] < indices[n - 1]  # A sparse product reverses its rows.
    total_leak = total = 0.0
    for i in range(n):
        total_leak += leak[i]
        total += x[i]
    gain = 1 / total_leak - 1 / n
    c = gain * total / (1 + gain * n)
    for i in range(n):
        x[i] -= c
    before, sweeps, met = np.inf, 0, False
    while not met:
        largest = 0.0
        for start in range(0, n, BLOCK):
            moved = 0.0
            for s in range(np.uint64(start), np.uint64(min(start + BLOCK, n))):
                value = b[s] - c * leak[s]
                first, last = np.uint64(indptr[s]), np.uint64(indptr[s + ONE])
                if is_full:
                    value += np.dot(data[first:last], x)
                else:
                    for k in range(first, last):
                        value += data[k] * x[indices[k]]
                moved += value - x[s]
                largest = max(largest, abs(value - x[s]))
                x[s] = value
            c += gain * moved
        met = largest <= max(goal, relative * abs(c))
        if sweeps % 5 == 0:
            if not largest < before * SLOW**5:
                break
            before = largest
        sweeps += 1
    for i in range(n):
        x[i] += c
    return met and np.isfinite(c)


@kernel
def steps_left(matrix: Rows, rows_each: int) -> Ints:
    """The most states on a path from each state, or nothing if a path can return. A stay is no return.

    Each state has `rows_each` rows. The search is depth first, so most graphs with a loop show one at once.
    """
    indptr, indices, _ = matrix
    n = (len(indptr) - 1) // rows_each
    steps, path, resume = np.zeros(n, np.int32), np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    for root in range(n):
        depth = 0 if steps[root] == 0 else -1
        path[0], resume[0] = root, indptr[root * rows_each]
        while depth >= 0:
            s, k = path[depth], resume[depth]
            first, last = indptr[s * rows_each], indptr[(s + 1) * rows_each]
            steps[s] = -1  # On the path.
            while k < last and (steps[indices[k]] > 0 or indices[k] == s):
                k += 1
            if k == last:
                longest = 0
                for entry in range(first, last):
                    longest = max(longest, steps[indices[entry]])
                steps[s] = longest + 1
                depth -= 1
            elif steps[indices[k]] < 0:
                return steps[:0]
            else:
                resume[depth] = k
                depth += 1
                path[depth], resume[depth] = indices[k], indptr[indices[k] * rows_each]
    return steps


@kernel
def substitute(matrix: Rows, order: Ints, b: Floats, x: Floats) -> None:
    """Solve x = b + M x in one pass, where each state leads only to itself and those before it in `order`."""
    indptr, indices, data = matrix
    for s in order:
        value, stay = b[s], 0.0
        for k in range(np.uint64(indptr[s]), np.uint64(indptr[s + ONE])):
            if indices[k] == s:
                stay = data[k]
            else:
                value += data[k] * x[indices[k]]
        x[s] = value / (1 - stay)


@kernel
def multiply(matrix: Rows, x: Floats, out: Floats, adds: bool) -> None:
    """Set `out` to M x, or add that to it. Four entries share each pass over a row, which SciPy's do not."""
    indptr, indices, data = matrix
    for s in range(len(out)):
        row, k, last = out[s], np.int64(indptr[s]), np.int64(indptr[s + 1])
        if not adds:
            row[:] = 0.0
        while k + 4 <= last:
            a, b, c, d = x[indices[k]], x[indices[k + 1]], x[indices[k + 2]], x[indices[k + 3]]
            p, q, r, t = data[k], data[k + 1], data[k + 2], data[k + 3]
            for j in range(len(row)):
                row[j] += p * a[j] + q * b[j] + r * c[j] + t * d[j]
            k += 4
        for rest in range(k, last):
            a, p = x[indices[rest]], data[rest]
            for j in range(len(row)):
                row[j] += p * a[j]


@kernel
def factorise(matrix: Rows, drop: float, put_back: float, lower: Rows, upper: Rows, scale: Floats) -> None:
    """Fill in I - M ~ (I - lower) diag(1 / scale) (I - upper), dropping entries below `drop` (Saad's ILUT).

    The share `put_back` of what a row drops goes on its diagonal, which keeps slow, smooth errors right. A
    row takes no more than its share of the space in `lower` and `upper`, which bounds the work as well.
    """
    indptr, indices, data = matrix
    lower_ptr, lower_index, lower_data = lower
    upper_ptr, upper_index, upper_data = upper
    n = len(scale)
    fill = (len(lower_data) - len(data)) // n
    row, seen = np.zeros(n), np.zeros(n, np.uint32)
    left, right = np.zeros(n + 1, np.uint32), np.zeros(n + 1, np.uint32)
    n_lower = n_upper = 0
    for i in range(n):
        n_left = n_right = 0
        room = indptr[i + 1] + fill * (i + 1)
        seen[i], dropped = i + 1, 0.0
        columns, values, first, last, weight = indices, data, indptr[i], indptr[i + 1], 1.0
        while weight:
            for k in range(np.uint64(first), np.uint64(last)):
                if last - first > LONG and abs(weight * values[k]) <= drop:
                    continue
                j = columns[k]
                row[j] += weight * values[k]
                new = seen[j] != i + 1
                seen[j] = i + 1
                left[np.uint64(n_left)] = right[np.uint64(n_right)] = j  # Kept only if counted: no branch.
                n_left += new & (j < i)
                n_right += new & (j > i)
            weight = 0.0
            while n_left and not weight:
                at = 0
                for other in range(1, n_left):
                    if left[other] < left[at]:
                        at = other
                j = left[at]
                n_left -= 1
                left[at] = left[n_left]
                if abs(row[j]) > drop and n_lower < room:
                    weight, first, last = row[j], upper_ptr[j], upper_ptr[j + 1]
                    lower_index[n_lower], lower_data[n_lower] = j, weight * scale[j]
                    n_lower += 1
                else:
                    dropped += row[j]
                row[j] = 0.0
            columns, values = upper_index, upper_data
        pivot = 1 - row[i]
        row[i] = 0.0
        for at in range(n_right):
            j = right[at]
            if abs(row[j]) > drop * pivot and n_upper < room:
                upper_index[n_upper], upper_data[n_upper] = j, row[j]
                n_upper += 1
            else:
                dropped += row[j]
            row[j] = 0.0
        scale[i] = 1 / (pivot - put_back * dropped)
        for at in range(upper_ptr[i], n_upper):
            upper_data[at] *= scale[i]
        lower_ptr[i + 1], upper_ptr[i + 1] = n_lower, n_upper


@kernel
def precondition(
    matrix: Rows, lower: Rows, upper: Rows, scale: Floats, p: Floats, z: Floats, image: Floats
) -> None:
    """Set z to the incomplete factors' solution for p, and `image` to (I - M) z."""
    n = np.uint64(len(p))
    indptr, indices, data = lower
    for s in range(n):
        value = p[s]
        for k in range(np.uint64(indptr[s]), np.uint64(indptr[s + ONE])):
            value += data[k] * z[indices[k]]
        z[s] = value
    indptr, indices, data = upper
    for step in range(n):
        last = n - ONE - step
        value = z[last] * scale[last]
        for k in range(np.uint64(indptr[last]), np.uint64(indptr[last + ONE])):
            value += data[k] * z[indices[k]]
        z[last] = value
    indptr, indices, data = matrix
    for s in range(n):
        value = z[s]
        for k in range(np.uint64(indptr[s]), np.uint64(indptr[s + ONE])):
            value -= data[k] * z[indices[k]]
        image[s] = value


@kernel
def advance(
    step: float, z: Floats, image: Floats, x: Floats, r: Floats, goal: float, relative: float
) -> bool:
    """Move x along z, keeping its residual r. Returns whether r is within `goal`, or `relative` times x."""
    for i in range(0, len(x), 64):
        goal = max(goal, relative * abs(x[i]))
    above = 0
    for i in range(len(x)):
        x[i] += step * z[i]
        r[i] -= step * image[i]
        above += abs(r[i]) > goal
    return above == 0
