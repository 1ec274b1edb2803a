"""Response masks, whitening and groups, in the signatures that language-model trainers use."""

import numpy as np
import pytest
import torch

import mdp_lab as ml
from tests.support.gae_variants import right

pytestmark = pytest.mark.usefixtures("brief_audits")

CORRECT, UNDECIDED = ("correct", ()), ("undecided", ())


def outcome(fn, **options):
    report = ml.audit(fn, **options)
    return report.verdict, report.faults


def over_tokens(rewards, values, gamma, lam, goes_on=None):
    """GAE along axis 1, which takes 0 after the last token."""
    out = torch.zeros(rewards.size(0), rewards.size(1) + 1, dtype=values.dtype)
    following = torch.nn.functional.pad(values[:, 1:], (0, 1))
    for t in range(rewards.size(1) - 1, -1, -1):
        later = gamma * (following[:, t] + lam * out[:, t + 1])
        out[:, t] = rewards[:, t] - values[:, t] + (later if goes_on is None else later * goes_on[:, t])
    return out[:, :-1]


def dropping(rewards, values, mask, gamma, lam):
    """Move the real tokens to the front, and their results back."""
    order = torch.argsort(1 - mask, dim=1, stable=True)
    packed = over_tokens((rewards * mask).gather(1, order), (values * mask).gather(1, order), gamma, lam)
    return packed.gather(1, order.argsort(dim=1))


def zeroing(rewards, values, mask, gamma, lam):
    return over_tokens(rewards * mask, values * mask, gamma, lam)


def ignoring(rewards, values, mask, gamma, lam):
    return over_tokens(rewards, values, gamma, lam)


def cutting(rewards, values, mask, gamma, lam):
    return over_tokens(rewards, values, gamma, lam, torch.nn.functional.pad(mask[:, 1:], (0, 1)))


def whiten(x, mask):
    real = x[mask > 0].double()
    if len(real) < 2:
        raise ValueError("one token has no variance")
    return ((x - real.mean()) / (real.var() + 1e-8).sqrt()).to(x.dtype)


def as_verl(gae, whiten=whiten):
    @torch.no_grad()
    def compute_gae_advantage_return(token_level_rewards, values, response_mask, gamma, lam):
        advantages = gae(token_level_rewards, values, response_mask, gamma, lam)
        return whiten(advantages, response_mask), advantages + values

    return compute_gae_advantage_return


def test_verl_with_masked_whitening():
    report = ml.audit(as_verl(dropping))
    assert report.ok, report
    assert "normalised" in report.cautions
    assert "token-level GAE" in report.checked


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (as_verl(cutting), "mask-cuts-trace"),
        (as_verl(ignoring), "masked-tokens-take-part"),
        (as_verl(zeroing), "masked-tokens-take-part"),
        (as_verl(dropping, lambda x, mask: whiten(x, mask + 1)), "whitening-counts-masked"),
        (
            lambda rewards, values, response_mask, gamma, lam: cutting(
                rewards, values, response_mask, gamma, lam
            ),
            "mask-cuts-trace",
        ),
    ],
)
def test_faults_of_a_response_mask(fn, name):
    assert outcome(fn) == ("fault", (name,))


def test_trl_with_settings_in_the_trainer_and_the_values_returned():
    class Trainer:
        def compute_advantages(self, values, rewards, mask):
            advantages = zeroing(rewards, values, mask, 1.0, 0.95)
            return values * mask, whiten(advantages, mask).detach(), advantages + values * mask

    report = ml.audit(Trainer().compute_advantages)
    assert report.ok, report
    assert "gamma = 1, lam = 0.95" in str(report.notes)


def test_openrlhf_where_the_mask_marks_padding():
    class Maker:
        def get_advantages_and_returns(self, values, rewards, action_mask, gamma, lambd):
            advantages = zeroing(rewards, values, action_mask, gamma, lambd)
            return advantages.detach(), advantages + values

        def get_cumulative_returns(self, rewards, action_mask, gamma):
            return zeroing(rewards, 0.0 * rewards, action_mask, gamma, 1)

    for fn in (Maker.get_advantages_and_returns, Maker().get_cumulative_returns):
        report = ml.audit(fn)
        assert report.ok, report
        assert "masked-tokens-take-part" in report.cautions
    strict = "values rewards response_mask gamma lam"
    assert outcome(Maker().get_advantages_and_returns, arguments=strict)[0] == "fault"


def test_padding_in_numpy_and_time_major():
    def gae(rewards, values, mask, gamma, lam):
        values, never = values * mask, np.zeros(rewards.shape, bool)
        following = np.concatenate([values[1:], 0 * values[:1]])
        return right(rewards * mask, values, following, never, never, gamma, lam)

    def by_length(rewards, values, lengths, gamma, lam):
        return zeroing(rewards, values, torch.arange(rewards.size(1)) < lengths[:, None], gamma, lam)

    def by_padding(rewards, values, padding_mask, gamma, lam):
        return zeroing(rewards, values, ~padding_mask, gamma, lam)

    assert [outcome(fn) for fn in (gae, by_length, by_padding)] == [CORRECT] * 3
    assert (
        outcome(lambda rewards, values, mask, gamma, lam: ignoring(rewards, values, mask, gamma, lam))[0]
        == "fault"
    )


def test_an_optional_mask_is_tested():
    def inverted(rewards, values, gamma, lam, action_mask=None):
        return zeroing(rewards, values, 1 if action_mask is None else 1 - action_mask, gamma, lam)

    assert outcome(inverted)[0] == "fault"


def test_a_mask_beside_flags_is_not_cleared():
    def gae(rewards, values, next_values, terminated, truncated, loss_mask, gamma, lam):
        return right(rewards, values, next_values, terminated, truncated, gamma, lam) * loss_mask

    assert outcome(gae) == UNDECIDED


def test_padding_beside_a_bootstrap_is_not_taken_for_a_flag():
    def padded(rewards, values, mask, last_value, gamma, lam):
        values, never = values * mask, np.zeros(rewards.shape, bool)
        return right(
            rewards * mask, values, np.concatenate([values[1:], [last_value]]), never, never, gamma, lam
        )

    def early(rewards, values, masks, last_value, gamma, lam):
        ends = np.concatenate([masks[1:] == 0, masks[:1] < 0])
        return right(rewards, values, np.concatenate([values[1:], [last_value]]), ends, ends, gamma, lam)

    assert outcome(padded) == UNDECIDED
    assert outcome(early) == ("fault", ("flags-early",))


def by_index(weigh):
    def outcome_advantage(token_level_rewards, response_mask, index, epsilon=1e-6, config=None):
        scores = token_level_rewards.sum(dim=-1)
        for label in set(index.tolist()):
            members = torch.tensor(np.flatnonzero(index == label))
            scores[members] = weigh(scores[members])
        return (scores[:, None] * response_mask,) * 2

    return outcome_advantage


def standardise(x):
    return (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-6)


def leave_one_out(rewards):
    return rewards - (rewards.sum(-1, keepdims=True) - rewards) / (rewards.shape[-1] - 1)


def strided(rlhf_reward, rloo_k):
    return leave_one_out(rlhf_reward.reshape(rloo_k, -1).T).T.flatten()


MEAN, OTHERS, STD = 'baseline="mean", scale="none"', 'baseline="others", scale="none"', '"mean", scale="std"'


@pytest.mark.parametrize(
    ("fn", "named"),
    [
        (leave_one_out, OTHERS),
        (strided, OTHERS),
        (lambda rewards: leave_one_out(rewards.T).T, "[episodes, groups]"),
        (lambda rewards: [r - (sum(rewards) - r) / (len(rewards) - 1) for r in rewards], OTHERS),
        (lambda rewards: (rewards - rewards.mean()) / (rewards.std() + 1e-8), STD),
        (lambda rewards: standardise(rewards.view(-1, 8)).flatten(), "groups of 8"),
        (lambda rewards, num_generations: standardise(rewards.view(-1, num_generations)).view(-1), STD),
        (
            lambda rewards, n_samples_per_prompt: leave_one_out(rewards.reshape(-1, n_samples_per_prompt)),
            OTHERS,
        ),
        (lambda returns, lengths: ml.GRPO(returns.shape[1]).weights(returns, lengths), 'length="episode"'),
        (lambda rewards, gamma: leave_one_out(rewards @ gamma ** np.arange(rewards.shape[-1])), OTHERS),
        (by_index(standardise), STD),
        (by_index(leave_one_out), OTHERS),
        (by_index(lambda x: x - x.mean()), MEAN),
    ],
)
def test_sound_group_advantages(fn, named):
    report = ml.audit(fn)
    assert report.ok, report
    assert named in report.checked


def by_others(rewards):
    others = [np.delete(rewards, i) for i in range(len(rewards))]
    return np.array(
        [
            (r - rest.mean()) / (rest.std(ddof=len(rest) > 1) + 1e-6)
            for r, rest in zip(rewards, others, strict=True)
        ]
    )


def rloo(rewards):
    return rewards - rewards.mean(-1, keepdims=True)


def tiled(rewards, group_size):
    return rewards - np.tile(rewards.reshape(-1, group_size).mean(1), group_size)


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (by_others, "spread-of-others"),
        (rloo, "baseline-includes-self"),
        (tiled, "unknown"),
        (lambda rewards, index: rewards - rewards.mean(), "unknown"),
        (lambda rewards, index: rloo(rewards.reshape(index.max() + 1, -1)).ravel(), "unknown"),
        (by_index(lambda x: (x - x.mean()) / x.std()), "not-finite"),
        (by_index(lambda x: (x - x.mean()).clip(-1000, 1000)), "unknown"),
        (by_index(lambda x: x - x.sum() / 4), "unknown"),
    ],
)
def test_faulty_group_advantages(fn, name):
    report = ml.audit(fn)
    assert (report.verdict, report.faults[0]) == ("fault", name), report


def test_the_spread_of_the_others_gives_a_million():
    example = ml.audit(by_others).findings[0].example
    assert example.inputs["rewards"].tolist() == [1, 0, 0, 0]
    assert example.actual[0] == pytest.approx(1e6)
    assert example.expected == pytest.approx([1, -1 / 3, -1 / 3, -1 / 3])


def test_a_declared_group_is_insisted_on():
    assert outcome(leave_one_out, group=ml.RLOO(4)) == CORRECT
    assert outcome(leave_one_out, group=ml.GRPO(4)) == ("fault", ("unknown",))
    assert "does not divide by the length" in str(ml.audit(by_index(standardise), group=ml.GRPO(8)))


def test_other_group_estimators_are_not_accused():
    def by_batch(rewards, group_size):
        return rloo(rewards.reshape(-1, group_size)).ravel() / (rewards.std() + 1e-4)

    def at_a_stride(rewards, num_generations):
        return strided(rewards, num_generations)

    def whitened(token_level_rewards, response_mask, index):
        centred = by_index(lambda x: x - x.mean())(token_level_rewards, response_mask, index)[0]
        return whiten(centred, response_mask)

    assert (outcome(whitened), ml.audit(whitened).cautions) == (CORRECT, ("normalised",))
    assert outcome(by_batch) == ("approximation", ("normalised",))
    assert outcome(by_index(lambda x: x - x.median())) == UNDECIDED
    assert (outcome(at_a_stride), outcome(at_a_stride, layout="GN")) == (UNDECIDED, CORRECT)
