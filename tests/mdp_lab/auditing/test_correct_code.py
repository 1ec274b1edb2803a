"""Unusual ways to be right. None may be accused."""

import numpy as np
import pytest
from scipy.signal import fftconvolve, lfilter

import mdp_lab as ml
from tests.support.gae_variants import by_definition, right


def td_errors(r, v, nv, term, gamma):
    return r + gamma * nv * (1 - term) - v


def by_episode(discounted_sums):
    def fn(r, v, nv, term, trunc, gamma, lam):
        if r.ndim > 1:
            raise ValueError("one environment at a time")
        episodes = np.split(td_errors(r, v, nv, term, gamma), np.flatnonzero(term | trunc) + 1)
        return np.concatenate([discounted_sums(delta, gamma * lam) for delta in episodes if len(delta)])

    return fn


def by_fft(delta, decay):
    weights = (decay ** np.arange(len(delta))).astype(np.float32)
    return fftconvolve(delta[::-1].astype(np.float32), weights)[: len(delta)][::-1]


def dropping_small_terms(delta, decay):
    weights = decay ** np.arange(len(delta))
    return np.convolve(delta[::-1], weights[weights >= 1e-7])[: len(delta)][::-1]


def recursive(delta, decay):
    rest = recursive(delta[1:], decay) if len(delta) > 1 else []
    return [delta[0] + decay * (rest[0] if rest else 0), *rest]


def doubling(r, v, nv, term, trunc, gamma, lam):
    total, decay, reach = td_errors(r, v, nv, term, gamma), gamma * lam * ~(term | trunc), 1
    while reach < len(r):
        total[:-reach] += decay[:-reach] * total[reach:]
        decay[:-reach] *= decay[reach:].copy()
        reach *= 2
    return total


def lambda_returns_less_values(r, v, nv, term, trunc, gamma, lam):
    returns, later = [], nv[-1]
    for t in reversed(range(len(r))):
        mixed = np.where(trunc[t], nv[t], (1 - lam) * nv[t] + lam * later)
        later = r[t] + gamma * np.where(term[t], 0, mixed)
        returns.insert(0, later)
    return np.array(returns) - v


def bootstrap_in_the_reward(r, v, nv, term, trunc, gamma, lam):
    following = np.concatenate([v[1:], nv[-1:]])
    return right(r + gamma * nv * (trunc & ~term), v, following, term | trunc, trunc, gamma, lam)


def float32_throughout(*inputs):
    r, v, nv, term, trunc, gamma, lam = (np.asarray(x, np.float32) for x in inputs)
    out, carried = np.zeros_like(r), np.float32(0)
    for t in reversed(range(len(r))):
        carried = out[t] = (
            r[t]
            + gamma * nv[t] * (1 - term[t])
            - v[t]
            + gamma * lam * (1 - term[t]) * (1 - trunc[t]) * carried
        )
    return out


def reusing_its_buffer():
    buffers = {}

    def fn(*inputs):
        out = buffers.setdefault(inputs[0].shape, np.empty(inputs[0].shape))
        out[:] = right(*inputs)
        return out

    return fn


def columns_only(r, *rest):
    _, _ = r.shape
    return right(r, *rest)


def floats_only(r, v, nv, term, trunc, gamma, lam):
    assert r.dtype == term.dtype == np.float32
    return right(r, v, nv, term > 0, trunc > 0, gamma, lam)


CORRECT = {
    "textbook": right,
    "mixture of n-step returns": lambda *inputs: (
        by_definition(*inputs) if len(inputs[0]) < 40 else right(*inputs)
    ),
    "filter": by_episode(lambda delta, decay: lfilter([1], [1, -decay], delta[::-1])[::-1]),
    "float32 fft": by_episode(by_fft),
    "drops small terms": by_episode(dropping_small_terms),
    "recursive": by_episode(recursive),
    "doubling": doubling,
    "lambda returns": lambda_returns_less_values,
    "bootstrap in the reward": bootstrap_in_the_reward,
    "float32": float32_throughout,
    "float32, widened": lambda *inputs: float32_throughout(*inputs).astype(np.float64),
    "float16 output": lambda *inputs: right(*inputs).astype(np.float16),
    "list": lambda *inputs: right(*inputs).tolist(),
    "tuple of rows": lambda *inputs: tuple(right(*inputs)),
    "reused buffer": reusing_its_buffer(),
    "columns only": columns_only,
    "float32 flags only": floats_only,
    "targets first, with extras": lambda r, v, *rest: (right(r, v, *rest) + v, right(r, v, *rest), {"k": 1}),
    "misleading names": lambda rewards, values, bootstrap, masks, ended, gamma, tau: right(
        rewards, values, bootstrap, masks, ended, gamma, tau
    ),
    "ours": lambda *inputs: ml.gae(*inputs),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_is_correct(name):
    report = ml.audit(CORRECT[name])
    assert (report.verdict, report.faults) == ("correct", ()), str(report)
    assert report.ok


def test_what_was_refused_is_not_passed_off_as_audited():
    assert "Not audited on [T, N] arrays" in str(ml.audit(CORRECT["filter"]))
    assert "steps or more: RecursionError" in str(ml.audit(CORRECT["recursive"]))
    assert "Not audited on int64 rewards" in str(ml.audit(floats_only))
