import subprocess
import sys

import numpy as np
import pytest

import mdp_lab as ml
from tests.support.gae_variants import right, with_faults

pytestmark = pytest.mark.usefixtures("brief_audits")

ONE_FLAG = ("approximation", ("truncation-as-termination",))


def outcome(fn, **options):
    report = ml.audit(fn, **options)
    return report.verdict, report.faults


def following(values, last_value):
    return np.concatenate([values[1:], np.asarray(last_value)[None]])


def one_flag(rewards, values, dones, last_value, gamma=0.99, gae_lambda=0.95, verbose=False):
    return right(rewards, values, following(values, last_value), dones, dones, gamma, gae_lambda)


def episode_starts(rewards, values, dones, next_value, next_done, gamma, gae_lambda):
    advantages = one_flag(rewards, values, following(dones, next_done), next_value, gamma, gae_lambda)
    return advantages, advantages + values


def masks_and_one_more_value(rewards, values, masks, gamma, tau):
    return right(rewards, values[:-1], values[1:], masks == 0, masks == 0, gamma, tau)


def discounted_returns(rewards, dones, gamma):
    return right(rewards, 0 * rewards, 0 * rewards, dones, dones, gamma, 1)


@pytest.mark.parametrize("fn", [one_flag, episode_starts, masks_and_one_more_value, discounted_returns])
def test_a_usual_signature_with_one_flag_needs_no_glue(fn):
    assert outcome(fn) == ONE_FLAG


def test_code_for_one_path_is_not_blamed_for_flattening_columns():
    def path(rews, vals, last_val, gamma, lam):
        rews, vals, never = np.ravel(rews), np.append(vals, last_val), np.zeros(rews.size, bool)
        return right(rews, vals[: len(rews)], vals[1 : len(rews) + 1], never, never, gamma, lam)

    report = ml.audit(path, one_episode=True)
    assert report.ok
    assert "given shape (10, 3)" in report.notes[0]
    assert outcome(path, layout="TN") == ("undecided", ())


def test_a_lone_result_may_be_targets_unless_advantages_were_promised():
    def compute_gae(next_value, rewards, masks, values, gamma, tau):
        return one_flag(rewards, values, masks == 0, next_value, gamma, tau) + values

    assert outcome(compute_gae) == ONE_FLAG
    compute_gae.__name__ = "advantages"
    assert outcome(compute_gae) == ("undecided", ())


def test_one_step_functions_need_no_n():
    def td_errors(rewards, values, next_values, terminated, truncated, gamma):
        return rewards + gamma * next_values * (1 - terminated) - values

    assert ml.audit(td_errors).ok
    assert not ml.audit(td_errors, n=3).ok


def test_optional_ratios_and_windows_are_probed():
    def unclipped(rewards, values, next_values, terminated, truncated, gamma, lam, ratios=None):
        estimator = ml.VTrace(lam, np.inf, np.inf)
        return ml.estimate(estimator, rewards, values, next_values, terminated, truncated, gamma, ratios)

    def n_step(rewards, values, next_values, terminated, truncated, gamma, lam, n=3):
        return ml.estimate(ml.NStep(n), rewards, values, next_values, terminated, truncated, gamma)

    assert outcome(unclipped) == ("fault", ("unknown",))
    assert ml.audit(unclipped, rho_max=np.inf, c_max=np.inf).ok
    assert outcome(n_step) == ("fault", ("lambda-ignored",))
    assert ml.audit(n_step, lam=1).ok


def test_one_flag_does_not_excuse_a_fault():
    def late(rewards, values, dones, last_value, gamma, lam):
        return with_faults("flags-late")(
            rewards, values, following(values, last_value), dones, dones, gamma, lam
        )

    assert outcome(late) == ("fault", ("flags-late",))


def test_two_flags_without_next_values_cannot_express_truncation():
    def fn(rewards, values, last_value, terminated, truncated, gamma, lam):
        return right(rewards, values, following(values, last_value), terminated, truncated, gamma, lam)

    assert outcome(fn) == ("approximation", ("truncation-bootstraps-from-reset",))


def test_declared_roles_and_built_in_settings():
    def fn(a, b, c, d, e):
        return right(e, d, c, b, a & ~b, 0.97, 0.9) + d

    options = {"arguments": "done terminated next_values values rewards", "returns": "targets", "gamma": 0.97}
    assert ml.audit(fn, lam=0.9, **options).ok
    assert outcome(fn, lam=0.8, **options) == ("fault", ("unknown",))


def test_batch_major_is_found_by_trial():
    def fn(*inputs):
        return right(*(array.T for array in inputs[:5]), *inputs[5:]).T

    assert ml.audit(fn, layout="NT").ok
    assert ml.audit(fn).ok
    assert "[N, T]" in ml.audit(fn).checked
    assert not ml.audit(fn, layout="TN").ok
    assert not ml.audit(right, layout="NT").ok


def test_torch_is_found_by_trial_and_may_have_a_trailing_axis():
    import torch

    def fn(gamma, lmbda, state_value, next_state_value, reward, done, terminated=None):
        arrays = (x.numpy()[..., 0].T for x in (reward, state_value, next_state_value, terminated, done))
        return torch.tensor(right(*arrays, gamma, lmbda).T[..., None], requires_grad=True).bfloat16()

    def scales_in_place(rewards, *rest):
        advantages = right(rewards.numpy(), *(x.numpy() for x in rest[:4]), *rest[4:])
        rewards.mul_(2)
        return list(torch.as_tensor(advantages))

    assert ml.audit(fn, layout="NT1").ok
    assert outcome(scales_in_place, framework="torch") == ("fault", ("changes-inputs",))


def test_jax():
    jax = pytest.importorskip("jax")

    def td_errors(rewards, values, next_values, terminated, truncated, gamma):
        assert isinstance(rewards, jax.Array)
        return jax.device_put(
            np.asarray(rewards) + gamma * np.where(terminated, 0, next_values) - np.asarray(values)
        )

    assert ml.audit(td_errors, n=1, framework="jax").ok
    assert not ml.audit(td_errors, n=2).ok


def n_step_returns(rewards, next_values, terminated, truncated, gamma, n, power=None):
    returns = []
    for start in range(len(rewards)):
        total, t = 0.0, start
        for t in range(start, min(start + n, len(rewards))):
            total += gamma ** (t - start) * rewards[t]
            if terminated[t] or truncated[t]:
                break
        returns.append(total + (0 if terminated[t] else gamma ** (power or t - start + 1) * next_values[t]))
    return returns


def test_n_step_returns():
    def discounts_once(rewards, next_values, terminated, truncated, gamma, n):
        return n_step_returns(rewards, next_values, terminated, truncated, gamma, n, power=1)

    def always_n(rewards, next_values, terminated, truncated, gamma, n):
        return n_step_returns(rewards, next_values, terminated, truncated, gamma, n, power=n)

    assert ml.audit(n_step_returns).ok
    assert outcome(discounts_once) == ("fault", ("bootstrap-discounted-once",))
    assert outcome(always_n) == ("fault", ("short-window-discount",))


def vtrace(rewards, values, next_values, terminated, truncated, log_rhos, gamma, rho_bar, c_bar):
    """The recursion of Espeholt et al. (2018), with their policy-gradient advantages."""
    rho, c = np.minimum(np.exp(log_rhos), rho_bar), np.minimum(np.exp(log_rhos), c_bar)
    targets, advantages, ahead = np.zeros(rewards.shape), np.zeros(rewards.shape), 0.0
    for t in reversed(range(len(rewards))):
        ahead = np.where(terminated[t] | truncated[t], 0, ahead)
        delta = rewards[t] + gamma * np.where(terminated[t], 0, next_values[t]) - values[t]
        advantages[t] = rho[t] * (delta + gamma * ahead)
        ahead = rho[t] * delta + gamma * c[t] * ahead
        targets[t] = values[t] + ahead
    return targets, advantages


def test_vtrace():
    def one_clip(rewards, values, next_values, terminated, truncated, log_rhos, gamma, rho_bar, c_bar):
        return vtrace(rewards, values, next_values, terminated, truncated, log_rhos, gamma, rho_bar, rho_bar)[
            0
        ]

    def one_mask(rewards, values, next_values, terminated, truncated, log_rhos, gamma):
        return vtrace(rewards, values, next_values, terminated | truncated, truncated, log_rhos, gamma, 1, 1)

    def ours(rewards, values, next_values, terminated, truncated, ratios, gamma, lam, rho_max, c_max):
        estimator = ml.VTrace(lam, rho_max, c_max)
        return ml.estimate(estimator, rewards, values, next_values, terminated, truncated, gamma, ratios)

    assert ml.audit(vtrace).ok
    assert ml.audit(ours).ok
    assert outcome(one_clip) == ("fault", ("unknown",))
    assert outcome(one_mask) == ("fault", ("truncation-as-termination",))


def test_a_functions_audit_imports_nothing_heavy(tmp_path):
    (tmp_path / "mine.py").write_text("def gae(r, v, nv, term, trunc, gamma, lam):\n    return r - v\n")
    code = (
        "import sys; from mdp_lab.cli.main import main; status = main(['audit', 'mine:gae']);"
        "print(status, sorted({'torch', 'jax', 'scipy', 'numba', 'gymnasium'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "3 []"
