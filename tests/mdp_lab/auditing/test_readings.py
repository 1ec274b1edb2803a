"""No accusation on a guess, and no clearing of what was not tested."""

import threading
import time

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.auditing import assert_correct, audit_collector, patience
from tests.support.gae_variants import right

pytestmark = pytest.mark.usefixtures("brief_audits")

CORRECT, UNDECIDED = ("correct", ()), ("undecided", ())
ONE_FLAG = ("approximation", ("truncation-as-termination",))


def outcome(fn, **options):
    report = ml.audit(fn, **options)
    return report.verdict, report.faults


def ahead(array, last=0):
    return np.concatenate([array[1:], np.zeros_like(array[:1]) + last])


ONE_STEP = [
    lambda reward, next_value, terminated, gamma: reward if terminated else reward + gamma * next_value,
    lambda rewards, next_q, terminated, gamma: rewards + gamma * ~terminated * next_q.max(1, keepdims=True),
    lambda rewards, next_values, terminated, gamma: rewards + gamma * (1 - terminated) * next_values,
    lambda reward, next_q, terminal: reward + 0.97 * np.where(terminal, 0, next_q),
    lambda r, q, next_q, not_terminal, discount: r + discount * not_terminal * next_q - q,
    lambda v_tm1, r_t, discount_t, v_t: r_t + discount_t * v_t - v_tm1,
    lambda rewards, next_q_values, terminated, gamma: rewards + gamma * ~terminated * next_q_values.max(1),
    lambda rewards, next_q, terminated, gamma: rewards + gamma * ~terminated * next_q.max(-1),
    lambda rewards, q1_next, q2_next, terminated, gamma: (
        rewards + gamma * ~terminated * np.minimum(q1_next, q2_next)
    ),
    lambda rewards, next_q, next_log_probs, terminated, gamma, alpha: (
        rewards + gamma * ~terminated * (next_q - alpha * next_log_probs)
    ),
    lambda rewards, next_q, log_pi, terminated, gamma, alpha=0.2: (
        rewards + gamma * ~terminated * (next_q - alpha * log_pi)
    ),
    lambda rewards, next_values, entropy, terminated: (
        rewards + 0.9 * ~terminated * (next_values + entropy / 5)
    ),
]


@pytest.mark.parametrize("fn", ONE_STEP)
def test_sound_one_step_and_soft_targets(fn):
    report = ml.audit(fn)
    assert report.ok, report
    assert "one-step" in report.checked
    assert "truncation-as-termination" not in report.cautions or "discount" in str(report)


def test_a_one_step_flag_that_could_be_either_gets_a_caution():
    def td(rewards, next_values, dones, gamma):
        return rewards + gamma * (1 - dones) * next_values

    assert ml.audit(td).ok
    assert "truncation-as-termination" in ml.audit(td).cautions
    assert outcome(td, arguments="rewards next_values done gamma") == ONE_FLAG


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (lambda r, alive, q, bonus: r + alive * q, "entropy-missing"),
        (lambda r, alive, q, bonus: r + alive * (q - bonus), "entropy-subtracted"),
        (lambda r, alive, q, bonus: r + alive * q + bonus, "unknown"),
        (lambda r, alive, q, bonus: (r + alive * (q + bonus)) * (alive > 0), "unknown"),
    ],
)
def test_faulty_soft_targets(target, name):
    def fn(rewards, next_q, next_log_probs, terminated, gamma, alpha):
        return target(rewards, gamma * ~terminated, next_q, -alpha * next_log_probs)

    assert outcome(fn) == ("fault", (name,))


def test_faulty_one_step_targets():
    def unmasked(rewards, next_values, terminated, gamma):
        return rewards + gamma * next_values

    def optimistic(rewards, next_q1, next_q2, terminated, gamma):
        return rewards + gamma * ~terminated * np.maximum(next_q1, next_q2)

    def one_twin(rewards, next_q1, next_q2, terminated, gamma):
        return rewards + gamma * ~terminated * next_q1

    assert outcome(unmasked) == ("fault", ("termination-ignored",))
    assert not ml.audit(optimistic).ok
    assert not ml.audit(one_twin).ok


def backwards(rewards, q, expected_next, terminated, truncated, traces, gamma):
    """Retrace's recursion, as in Munos et al. (2016). `traces[t]` weighs what step t + 1 hands back."""
    targets, correction = np.zeros(rewards.shape), 0.0
    for t in reversed(range(len(rewards))):
        later = np.where(truncated[t], 0, traces[t] * correction)
        targets[t] = rewards[t] + gamma * np.where(terminated[t], 0, expected_next[t] + later)
        correction = targets[t] - q[t]
    return targets


def test_retrace():
    def off_policy_targets(rewards, values, next_values, terminated, truncated, ratios, gamma, lam):
        return backwards(
            rewards, values, next_values, terminated, truncated, lam * ahead(ratios.clip(0, 1)), gamma
        )

    def acer(rewards, q_taken, values, next_values, terminated, truncated, log_rhos, gamma, c_bar):
        traces = ahead(np.minimum(np.exp(log_rhos), c_bar))
        return backwards(rewards, q_taken, next_values, terminated, truncated, traces, gamma)

    def ours(rewards, q_values, next_values, terminated, truncated, ratios, gamma, lam):
        return ml.estimate(
            ml.Retrace(lam), rewards, q_values, next_values, terminated, truncated, gamma, ratios
        )

    for fn in (off_policy_targets, acer, ours):
        report = ml.audit(fn)
        assert report.ok, report
        assert "Retrace" in report.checked
    off_policy_targets.__name__ = "vtrace"
    assert outcome(off_policy_targets) == ("fault", ("unknown",))


@pytest.mark.parametrize("traces", [lambda ratios: ratios.clip(0, 1), ahead, np.ones_like])
def test_retrace_with_the_wrong_traces(traces):
    def retrace(rewards, values, next_values, terminated, truncated, ratios, gamma, lam):
        return backwards(rewards, values, next_values, terminated, truncated, lam * traces(ratios), gamma)

    assert outcome(retrace) == ("fault", ("unknown",))


def test_no_flags_is_not_cleared_for_episodes_that_end():
    def gae(rewards, values, gamma, lam):
        never = np.zeros(rewards.shape, bool)
        return right(rewards, values[:-1], values[1:], never, never, gamma, lam)

    def target(rewards, next_values, gamma):
        return rewards + gamma * next_values

    for fn in (gae, target):
        (finding,) = ml.audit(fn).findings
        assert (finding.name, finding.verdict) == ("no-flags", "approximation")
        assert finding.example.actual != pytest.approx(finding.example.expected)
        assert ml.audit(fn, one_episode=True).ok


def test_each_default_is_named():
    def gae(r, v, nv, term, trunc, gamma, lam, action_mask=None, *, normalise=False):
        return right(r, v, nv, term, trunc, gamma, lam)

    def returns(rewards, dones, gamma=0.99, start=0, bootstrap=True):
        return right(rewards, 0 * rewards, 0 * rewards, dones, dones, gamma, 1)

    assert "action_mask=None, normalise=False" in ml.audit(gae).notes[-1]
    assert ml.audit(returns).notes[-1].endswith(": start=0, bootstrap=True.")
    assert outcome(returns) == ONE_FLAG
    assert not ml.audit(right).notes


def test_optional_parameters_with_familiar_names_do_not_change_the_estimator():
    def gae(
        gamma, lam, r, v, nv, term, trunc, index=None, log_probs=None, entropy=None, scores=None, valid=None
    ):
        return right(r, v, nv, term, trunc, gamma, lam)

    report = ml.audit(gae)
    assert report.ok, report
    assert "index=None, log_probs=None, entropy=None, scores=None, valid=None" in report.notes[-1]


@pytest.mark.parametrize(
    ("estimator", "measured"),
    [
        (ml.GAE(0.95), "gamma = 0.997, lam = 0.95"),
        (ml.NStep(20), "gamma = 0.997, n = 20"),
        (ml.MonteCarlo(), "gamma = 0.997"),
        (ml.VTrace(0.9, 2, 1.5), "gamma = 0.997, lam = 0.9, rho_max = 2, c_max = 1.5"),
    ],
)
def test_built_in_settings_are_measured(estimator, measured):
    def on_policy(rewards, values, next_values, terminated, truncated):
        return ml.estimate(estimator, rewards, values, next_values, terminated, truncated, 0.997)

    def off_policy(rewards, values, next_values, terminated, truncated, ratios):
        return ml.estimate(estimator, rewards, values, next_values, terminated, truncated, 0.997, ratios)

    fn = off_policy if "rho" in measured else on_policy
    report = ml.audit(fn)
    assert report.ok, report
    assert f"{measured}. " in str(report.notes)
    assert ml.audit(fn, gamma=0.99).verdict == "fault"


def test_code_for_lists():
    def joins(rewards, values, dones, last_value, gamma, lam):
        values, dones = np.array(values + [last_value]), np.array(dones)  # noqa: RUF005
        return right(np.array(rewards), values[:-1], values[1:], dones, dones, gamma, lam)

    def appends(rewards, values, dones, last_value, gamma, lam):
        values.append(last_value)
        return joins(rewards, values[:-1], dones, last_value, gamma, lam)

    assert outcome(joins) == ONE_FLAG
    assert "changes-inputs" in ml.audit(appends).faults


def test_other_readings_of_the_flags():
    def timeouts(rewards, values, next_values, dones, timeouts, gamma, lam):
        return right(rewards, values, next_values, dones & ~timeouts, dones, gamma, lam)

    def one_more_mask(rewards, values, masks, gamma, lam):
        rewards + masks[np.arange(len(rewards)) + 1]
        return right(rewards, values[:-1], values[1:], masks[1:] == 0, masks[1:] == 0, gamma, lam)

    def unnamed(a, b, c, cut, end, d, e):
        return right(a, b, c, end, cut, d, e)

    assert [outcome(fn) for fn in (timeouts, one_more_mask, unnamed)] == [CORRECT, ONE_FLAG, CORRECT]


def test_what_matches_nothing_is_undecided():
    def upgo(rewards, values, next_values, terminated, truncated, gamma):
        delta = rewards + gamma * next_values * ~terminated - values
        out = delta.copy()
        for t in reversed(range(len(out) - 1)):
            out[t] += gamma * ~(terminated[t] | truncated[t]) * (delta[t + 1] >= 0) * out[t + 1]
        return out

    def one_column(rewards, gamma):
        return np.array(
            [
                sum(gamma**k * r.sum() for k, r in enumerate(rewards[t:])) + 0 * rewards[t]
                for t in range(len(rewards))
            ]
        )

    def with_errors(r, v, *rest):
        return right(r, v, *rest), right(r, v, *rest[:-1], 0)

    for fn in (upgo, with_errors, lambda rewards, dones: rewards):
        assert outcome(fn) == UNDECIDED
    with pytest.raises(AssertionError, match="no known estimator"):
        assert_correct(upgo, allow=["unknown"])
    assert outcome(one_column, one_episode=True) == UNDECIDED
    assert outcome(one_column, one_episode=True, layout="T") == CORRECT


def test_targets_from_normalised_advantages_are_a_fault():
    def gae(r, v, *rest):
        advantages = right(r, v, *rest)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return advantages, advantages + v

    assert outcome(gae) == ("fault", ("normalised", "wrong-targets"))


def zeroed(r, v, nv, term, trunc, gamma, lam):
    live = v * ~term
    return right(r, live, np.where(trunc, nv, ahead(live, nv[-1])), term, trunc, gamma, lam), live


def masked_twice(r, v, nv, term, trunc, gamma, lam):
    out, carried = np.zeros(r.shape), 0.0
    for t in reversed(range(len(r))):
        goes_on = ~(term[t] | trunc[t])
        out[t] = r[t] + gamma * nv[t] * ~term[t] - v[t] + gamma * lam * goes_on * carried
        carried = out[t] * goes_on
    return out


def n_step(late=False, stops=lambda term, trunc: term or trunc):
    def returns(rewards, next_values, terminated, truncated, gamma, n):
        out, steps = [], len(rewards)
        for start in range(steps):
            ends = [
                t for t in range(start, steps) if t == start + n - 1 or stops(terminated[t], truncated[t])
            ]
            end = min([*ends, steps - 1])
            read = min(end + 1, steps - 1) if late else end
            terms = [*rewards[start : end + 1], 0 if terminated[end] else next_values[read]]
            out.append(sum(gamma**k * term for k, term in enumerate(terms)))
        return out

    return returns


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda *inputs: zeroed(*inputs)[0], "last-live-value-zeroed"),
        (lambda *inputs: (zeroed(*inputs)[0], sum(zeroed(*inputs))), "last-live-value-zeroed"),
        (masked_twice, "carry-masked-twice"),
        (lambda *inputs: right(*inputs[:-1], 1), "lambda-ignored"),
        (lambda *inputs: right(*inputs[:-1], 0), "lambda-ignored"),
        (lambda *inputs: right(*inputs[:-1], 0.97), "lambda-ignored"),
        (lambda r, v, nv, *rest: right(r, v, ahead(nv, nv[-1]), *rest), "bootstrap-one-step-late"),
        (n_step(late=True), "bootstrap-one-step-late"),
        (n_step(stops=lambda term, trunc: term), "window-crosses-truncation"),
        (n_step(stops=lambda term, trunc: trunc), "window-crosses-termination"),
    ],
)
def test_more_faults_have_names(fn, name):
    assert outcome(fn) == ("fault", (name,))


def test_the_last_live_value_counts():
    rewards, values, ends = np.array([0.0, 1]), np.array([0, 0.8]), np.array([False, True])
    inputs = rewards, values, ahead(values), ends, ends & False, 0.5, 0
    assert (right(*inputs)[0], zeroed(*inputs)[0][0]) == (0.4, 0)


def test_a_flaw_that_needs_a_batch_of_one_is_a_caution():
    def whitened(*inputs):
        advantages = right(*inputs)
        return (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)

    squeezed = ml.audit(lambda *inputs: right(*inputs).squeeze())
    assert (squeezed.verdict, squeezed.cautions) == ("correct", ("batch-of-one",))
    assert outcome(whitened) == ("approximation", ("normalised",))
    assert "batch-of-one" in ml.audit(whitened).cautions


def test_a_gradient_to_the_critic_is_a_caution():
    torch = pytest.importorskip("torch")

    def errors(rewards, values, next_values, terminated, gamma):
        return rewards + gamma * torch.where(terminated, 0, next_values) - values

    assert ml.audit(errors).cautions == ("carries-gradient",)
    assert ml.audit(torch.no_grad()(errors)).cautions == ()


def spins(*inputs):
    while inputs[-1] == 1:
        try:
            sum(range(100))
        except Exception:
            continue
    return right(*inputs)


@pytest.mark.parametrize(
    "fn", [spins, lambda *inputs: time.sleep(600), lambda *inputs: threading.Event().wait()]
)
def test_code_that_never_returns_gets_progress_and_an_end(fn, monkeypatch, capsys):
    monkeypatch.setattr(patience, "PROGRESS_EVERY", 0.05)
    report = ml.audit(fn, timeout=0.3)
    assert (report.verdict, report.faults) == UNDECIDED
    assert "`timeout`" in report.undecided[0]
    assert "Auditing" in capsys.readouterr().err


def test_a_collector_that_never_returns_is_stopped_in_any_thread():
    reports = []
    thread = threading.Thread(
        target=lambda: reports.append(audit_collector(lambda make_env: spins(1), timeout=0.1)), daemon=True
    )
    thread.start()
    thread.join(30)
    assert "may never return" in reports[0].undecided[0]
