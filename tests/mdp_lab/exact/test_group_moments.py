import itertools
import json
from dataclasses import astuple

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.groups.linear_groups import linear_group_moments
from mdp_lab.exact.groups.weight_moments import reciprocal_rule
from mdp_lab.exact.terms import Setting
from mdp_lab.zoo.shorthand import from_rows
from tests.support.every_group import by_options, episodes_from, every_group, softmax_scores

VARIANTS = list(itertools.product(["none", "mean", "others"], ["none", "std"], ["none", "episode", "group"]))
EXACT = {"abs": 1e-12, "rel": 1e-12}


def uneven(gamma=1.0):
    """Paths of 1 to 3 steps that meet, rewards on the way, a chance outcome, and starts that share states."""
    rows = [
        (0, 0, 1, 1.0, 0.5, False),
        (0, 1, 2, 0.7, 0.0, False),
        (0, 1, 0, 0.3, 1.0, True),
        (1, 0, 2, 1.0, -0.5, False),
        (1, 1, 1, 1.0, 2.0, True),
        (2, 0, 2, 1.0, 1.0, True),
        (2, 1, 2, 1.0, 0.0, True),
    ]
    return from_rows(rows, gamma=gamma, initial=[0.6, 0.4, 0])


def drawn(mdp, seed=0):
    rng = np.random.default_rng(seed)
    policy = rng.dirichlet(np.full(mdp.n_actions, 4.0), mdp.n_states)
    features = rng.normal(size=(*policy.shape, 3))
    return policy, features - policy[:, None] @ features


def assert_brute_force(mdp, policy, group, rule, scores=None, behaviour=None, ratios=None):
    ratios = ratios or ml.Ratios("none")
    found = ml.group_moments(mdp, policy, group, scores, behaviour=behaviour, ratios=ratios)
    mean, variance, means, silent = every_group(
        mdp, policy, group.size, rule, scores, behaviour, astuple(ratios)
    )
    assert found.mean == pytest.approx(mean, **EXACT)
    assert found.variance == pytest.approx(variance, **EXACT)
    assert found.silent == pytest.approx(silent, **EXACT)
    assert found.truth == pytest.approx(ml.true_gradient(mdp, policy, scores), **EXACT)
    slopes = np.array([ml.true_gradient(mdp.with_initial(s), policy, scores) for s in found.starts])
    assert found.start_weights == pytest.approx(
        np.vecdot(means, slopes) / np.vecdot(slopes, slopes), rel=1e-10
    )


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.parametrize(("size", "gamma", "shared"), [(2, 0.5, False), (3, 1.0, True), (4, 1.0, False)])
def test_every_variant_against_every_group(options, size, gamma, shared):
    policy, scores = drawn(mdp := uneven(gamma))
    assert_brute_force(
        mdp, policy, ml.Group(size, *options), by_options(*options), scores if shared else None
    )


@pytest.mark.parametrize("level", ["token", "sequence", "geometric"])
@pytest.mark.parametrize("clip", ["none", "ppo", "cispo"])
@pytest.mark.parametrize(
    "options", [("others", "none", "none"), ("mean", "std", "episode"), ("mean", "std", "group")]
)
def test_stale_groups_against_every_group(level, clip, options):
    policy, scores = drawn(mdp := uneven())
    behaviour, ratios = drawn(mdp, 1)[0], ml.Ratios(level, clip, 0.1, 0.15)
    for table in None, scores:
        assert_brute_force(mdp, policy, ml.Group(3, *options), by_options(*options), table, behaviour, ratios)


def test_only_sequence_ratios_remove_the_bias_of_stale_data():
    policy, behaviour = drawn(mdp := uneven())[0], drawn(mdp, 1)[0]
    behaviour, policy[1] = behaviour, [1, 0]
    found = ml.compare_groups(mdp, policy, 4, behaviour=behaviour).moments
    assert [label for label, moments in found.items() if moments.bias < 1e-12] == ["RLOO, sequence ratios"]


@pytest.mark.parametrize(
    "rule",
    [
        lambda returns, lengths: returns - np.median(returns),
        lambda returns, lengths: np.arange(len(returns)) == returns.argmax(),
        lambda returns, lengths: (returns - returns.mean()) / np.sqrt(lengths),
        lambda returns, lengths: (np.arange(len(returns)) == returns.argmax()) / lengths,
        lambda returns, lengths: returns - returns[0],
    ],
)
def test_a_users_rule_against_every_group(rule):
    policy, scores = drawn(mdp := uneven())
    assert_brute_force(mdp, policy, ml.Group(3, rule=rule), rule, scores)
    assert_brute_force(
        mdp, policy, ml.Group(3, rule=rule), rule, None, drawn(mdp, 1)[0], ml.Ratios("token", "ppo")
    )


def test_a_rule_that_ignores_lengths_serves_large_groups():
    policy = ml.uniform_policy(mdp := ml.zoo.token_tree(length=6))
    own = ml.group_moments(mdp, policy, ml.Group(64, rule=lambda returns, _: returns - returns.mean()))
    assert own.variance == pytest.approx(ml.group_moments(mdp, policy, ml.Group(64)).variance, rel=1e-11)


@pytest.mark.parametrize("length", ["episode", "group"])
def test_larger_groups_against_the_counts_of_every_return_and_length(length):
    policy = drawn(mdp := ml.zoo.token_tree(2, 2, 3))[0]
    group = ml.Group(9, "mean", "std", length)
    quick, listed = (ml.group_moments(mdp, policy, g) for g in (group, ml.Group(9, rule=group.weights)))
    assert (quick.variance, *quick.mean) == pytest.approx((listed.variance, *listed.mean), **EXACT)


@pytest.mark.parametrize(("least", "most"), [(1, 1), (1, 8), (7, 9), (1, 100_000)])
def test_the_rule_for_a_reciprocal(least, most):
    rates, shares = reciprocal_rule(least, most)
    x = np.geomspace(least, most, 2000)
    terms = shares * np.exp(-np.outer(x, rates))
    assert np.abs([terms.sum(axis=1) * x - 1, terms @ rates * x**2 - 1]).max() < 1e-14


@pytest.mark.parametrize("baseline", ["none", "mean", "others"])
def test_linear_solves_against_every_group(baseline):
    policy, scores = drawn(mdp := uneven(0.9))
    for table in None, scores:
        found = linear_group_moments(as_scores(Setting(mdp, policy), table), ml.Group(3, baseline))
        mean, variance, *_ = every_group(mdp, policy, 3, by_options(baseline, "none", "none"), table)
        assert (found.variance, *found.mean) == pytest.approx((variance, *mean), **EXACT)


def looping(gamma, pay):
    rows = [(0, 0, 1, 0.3, pay, False), (0, 0, 0, 0.7, 1, True), (0, 1, 0, 1, 0, True)]
    return from_rows([*rows, (1, 0, 0, 1, -pay, False), (1, 1, 1, 1, 0.5, True)], gamma=gamma, initial=0)


@pytest.mark.parametrize(
    ("mdp", "group"),
    [
        (looping(1, 0), ml.Group(3, scale="std")),
        (looping(1, 0.1), ml.Group(3, scale="std")),
        (looping(0.9, 1), ml.RLOO(3)),
    ],
)
def test_loops_against_the_same_model_with_a_clock(mdp, group):
    policy, clocked = drawn(mdp)[0], ml.with_clock(mdp, 50)
    scores = np.zeros((2, 2, 2, 2))
    scores[[0, 1], :, [0, 1]] = np.eye(2) - policy[:, None]
    state = np.arange(clocked.n_states) % 2
    found = ml.group_moments(mdp, policy, group)
    expected = ml.group_moments(clocked, policy[state], group, scores.reshape(2, 2, 4)[state])
    assert (found.variance, *found.mean) == pytest.approx((expected.variance, *expected.mean), abs=1e-11)


@pytest.mark.parametrize(
    ("group", "mean", "variance", "cosine"),
    [
        (ml.RLOO(4), (0.045, -0.0625, 0.0625), 0.057560, 1),
        (ml.GRPO(4), (0.065872, -0.066780, 0.044520), 0.073558, 0.963311),
        (ml.Group(4, "mean", "std", "group"), (0.065872, -0.060402, 0.055976), 0.074750, 0.978810),
    ],
)
def test_reference_values(group, mean, variance, cosine):
    paid = [(s, a, s, 1, 1 - a, True) for s in (0, 2) for a in (0, 1)]
    mdp = from_rows([*paid, (1, 0, 1, 1, 0, True), (1, 1, 2, 1, 0, False)], gamma=1, initial=[0.5, 0.5, 0])
    found = ml.group_moments(mdp, [[0.9, 0.1], [0.5, 0.5], [0.5, 0.5]], group)
    assert (*found.mean[::2], found.variance, found.cosine) == pytest.approx(
        (*mean, variance, cosine), abs=1e-6
    )


def test_illegal_actions_take_no_part():
    rows = [(0, 0, 1, 1, 0, False), (0, 2, 0, 1, 0.5, True), (1, 1, 1, 1, 1, True), (1, 2, 1, 1, 0, True)]
    policy = ml.uniform_policy(mdp := from_rows(rows, gamma=1, initial=0, legal="listed"))
    assert_brute_force(mdp, policy, ml.GRPO(3), by_options("mean", "std", "episode"))
    assert not ml.follow(mdp, policy, ml.GRPO(3), 3, natural=True).policies[:, ~mdp.legal].any()


@pytest.mark.parametrize("gamma", [0, 0.7, 1])
def test_the_return_distribution_against_every_episode(gamma):
    policy, expected = drawn(mdp := uneven(gamma))[0], {}
    for start in 0, 1:
        for chance, value, _ in episodes_from(mdp, policy, start):
            expected[round(value, 12)] = expected.get(round(value, 12), 0) + mdp.initial[start] * chance
    found = ml.return_distribution(mdp, policy)
    assert np.column_stack([found.values, found.probabilities]) == pytest.approx(
        np.array(sorted(expected.items()))
    )


def test_the_return_distribution_with_loops():
    policy = ml.uniform_policy(lake := ml.from_gym("FrozenLake-v1", gamma=1))
    found = ml.return_distribution(lake, policy)
    assert (*found.values, found.probabilities[1]) == pytest.approx((0, 1, ml.evaluate(lake, policy).j))
    stuck = ml.return_distribution(ml.zoo.cycle(), [0] * 10)
    assert stuck.to_json() == {"values": [0.0], "probabilities": [1.0]}


def test_sums_in_another_order_are_one_return():
    rows = [
        (0, 0, 1, 1, 0.1, False),
        (0, 1, 0, 1, 0.3, True),
        (1, 0, 1, 1, 0.2, True),
        (1, 1, 1, 1, 0.2, True),
    ]
    mdp = from_rows(rows, gamma=1, initial=0)
    assert ml.group_moments(
        mdp, ml.uniform_policy(mdp), ml.Group(4, scale="std", eps=0)
    ).silent == pytest.approx(1)


@pytest.mark.parametrize(
    ("mdp", "call", "message"),
    [
        (looping(0.9, 1), ml.return_distribution, "cannot be listed.*sample_returns"),
        (ml.zoo.random_model(3, 2, 1, 0.2, gamma=1), ml.return_distribution, "sample_returns"),
        (looping(1, 0), lambda *given: ml.group_moments(*given, ml.GRPO(4)), "length.*sample_group_moments"),
        (
            ml.zoo.token_tree(levels=12),
            lambda *given: ml.group_moments(*given, ml.GRPO(64)),
            r"make [\d,]+ different",
        ),
        (ml.zoo.cycle(), lambda *given: ml.group_moments(*given, ml.RLOO(4)), "diverges|never end"),
        (uneven(), lambda *given: ml.group_moments(*given, ml.GAE(0.9)), "expected a Group"),
        (uneven(), lambda *given: ml.group_moments(*given, ml.Group(2, rule=lambda r, _: r[:1])), "2 finite"),
        (
            uneven(),
            lambda *given: ml.group_moments(
                *given, ml.Group(2, rule=lambda r, _: np.random.default_rng().random(2))
            ),
            "random",
        ),
    ],
)
def test_refusals(mdp, call, message):
    with pytest.raises(ValueError, match=message):
        call(mdp, ml.uniform_policy(mdp))


@pytest.mark.parametrize(("ratios", "shared"), [("ppo", False), ("gspo", True)])
def test_sampled_intervals_cover_the_exact_figures(ratios, shared):
    policy, scores = drawn(mdp := uneven())
    given = mdp, policy, ml.GRPO(4), scores if shared else None
    options = {"behaviour": drawn(mdp, 1)[0], "ratios": ratios}
    exact = ml.group_moments(*given, **options)
    runs = [ml.sample_group_moments(*given, groups=1000, seed=seed, **options) for seed in range(60)]
    for name in "variance", "cosine", "silent":
        covered = sum(vars(run)[name].low <= getattr(exact, name) <= vars(run)[name].high for run in runs)
        assert covered >= 51  # A true 95% falls short of this once in a thousand.
    assert np.mean([run.variance.high - run.variance.low for run in runs]) < 0.5 * exact.variance


def test_sampled_returns_cover_the_exact_ones():
    policy = drawn(mdp := uneven())[0]
    exact, runs = (
        ml.return_distribution(mdp, policy),
        [ml.sample_returns(mdp, policy, 500, seed=s) for s in range(60)],
    )
    assert (
        sum(
            run.at_most(0).low <= exact.probabilities[exact.values <= 0].sum() <= run.at_most(0).high
            for run in runs
        )
        >= 51
    )
    assert sum(run.mean.low <= exact.mean <= run.mean.high for run in runs) >= 51


def test_the_best_size_is_that_of_brute_force():
    policy, alignment = drawn(mdp := uneven())[0], {}
    for size in 2, 3, 4:
        mean, variance, *_ = every_group(mdp, policy, size, by_options("others", "none", "none"))
        alignment[size] = np.sqrt(mean @ mean / (mean @ mean + variance * size / 12))
    found = ml.best_group_size(mdp, policy, ml.RLOO, 12, sizes=alignment)
    assert list(found.alignment.values()) == pytest.approx(list(alignment.values()))
    assert found.best == max(alignment, key=alignment.get)
    assert [m.group.size for m in ml.best_group_size(mdp, policy, ml.GRPO(2), 12).moments.values()] == [
        2,
        3,
        4,
        6,
        12,
    ]


@pytest.mark.parametrize(("name", "worse", "best"), [("long-shot", 0.5, 1), ("rambler", 0.5, 0.6)])
def test_grpo_ends_at_a_worse_policy_than_rloo(name, worse, best):
    policy = ml.uniform_policy(mdp := ml.zoo.make(name))
    ends = [ml.follow(mdp, policy, group, 60, 3.0, natural=True).j[-1] for group in (ml.GRPO(8), ml.RLOO(8))]
    assert ends == pytest.approx([worse, best], abs=1e-4)


def test_unbiased_estimators_follow_one_path():
    policy = drawn(mdp := uneven(0.9))[0]
    end = ml.softmax_ascent(mdp, policy, 5, 0.5)
    for estimator in None, ml.RLOO(3), ml.TD(), lambda policy: ml.reinforce_gradient(mdp, policy):
        assert ml.follow(mdp, policy, estimator, 5, 0.5).policy == pytest.approx(end)


def test_a_natural_step_solves_the_fisher_system():
    policy, scores = drawn(mdp := uneven(0.9))
    values = ml.evaluate(mdp, policy)
    fisher = np.einsum("s,sa,sai,saj->ij", values.occupancy, policy, scores[..., :2], scores[..., :2])
    step = scores[..., :2] @ np.linalg.solve(fisher, ml.true_gradient(mdp, policy, scores[..., :2]))
    for features, change in (None, values.advantage), (scores[..., :2], step):
        odds = policy * np.exp(change)
        found = ml.follow(mdp, policy, updates=1, natural=True, features=features)
        assert found.policy == pytest.approx(odds / odds.sum(axis=1, keepdims=True))


def test_results_print_and_are_json():
    given = (mdp := ml.zoo.token_tree(20)), ml.uniform_policy(mdp)
    results = [call(*given, ml.GRPO(4)) for call in (ml.group_moments, ml.sample_group_moments)]
    results += [ml.return_distribution(*given), ml.sample_returns(*given), ml.compare_groups(*given, 4)]
    for result in *results, ml.follow(*given, updates=2):
        assert json.loads(json.dumps(result.to_json())).keys() == result.to_json().keys()
        assert result.table().header[1] in repr(result)


def test_the_command_puts_the_groups_side_by_side(cli):
    status, out, _ = cli("estimators", "token-tree", "--group", 8, "--json")
    rows = {row["estimator"]: row for row in json.loads(out)["groups"]}
    assert (status, rows["RLOO"]["groups"]) == (0, 4)
    assert rows["Dr. GRPO"]["variance"] == pytest.approx(rows["RLOO"]["variance"] * (7 / 8) ** 2)
    assert [name for name, row in rows.items() if row["bias"] == 0] == ["REINFORCE", "RLOO"]
    assert (
        "no exact form for mean and std, GRPO, DAPO" in cli("estimators", "FrozenLake-v1", "--group", 8).out
    )
    assert cli("estimators", "token-tree", "--group", 8, "--rollout", 4).status == 2


@pytest.mark.parametrize(("first", "second", "whole"), [(0.1, 0.2, 0.3), (1000.1, -1000, 0.1)])
def test_returns_that_differ_by_rounding_are_one_return_on_samples_too(first, second, whole):
    ends = [(1, action, 0, 1, second, True) for action in (0, 1)]
    mdp = from_rows([(0, 0, 1, 1, first, False), (0, 1, 0, 1, whole, True), *ends], gamma=1, initial=[1, 0])
    given, group = (mdp, ml.uniform_policy(mdp)), ml.Group(4, scale="std", eps=0)
    exact, sampled = ml.group_moments(*given, group), ml.sample_group_moments(*given, group, groups=50)
    assert (exact.variance, exact.silent) == (sampled.variance.mean, sampled.silent.mean) == (0, 1)
    assert len(ml.return_distribution(*given).values) == 1
    assert ml.sample_returns(*given, 50).at_most(whole).mean == 1


@pytest.mark.parametrize("is_long", [lambda n: n == 3, lambda n: 1 - (n != 3), lambda n: np.isin(n, [3])])
@pytest.mark.parametrize("size", [1, 2])
def test_a_rule_that_only_compares_the_lengths_still_depends_on_them(is_long, size):
    def overlong(returns, lengths):
        return np.where(is_long(lengths), 0, returns)

    mdp = uneven()
    policy = drawn(mdp)[0]
    found = ml.group_moments(mdp, policy, ml.Group(size, rule=overlong))
    mean, variance, *_ = every_group(mdp, policy, size, lambda r, n: overlong(np.array(r), np.array(n)))
    assert (*found.mean, found.variance) == pytest.approx((*mean, variance), **EXACT)


@pytest.mark.parametrize("cached", [1, 20])
def test_a_softmax_worked_in_small_blocks_agrees_with_its_scores_written_out(monkeypatch, cached):
    monkeypatch.setattr("mdp_lab.exact.groups.score_moments.CACHED", cached)
    tree = ml.zoo.token_tree(3, length=4, levels=3)
    policy, group = drawn(tree)[0], ml.Group(4, "mean", "std", "group")
    for stale in {}, {"behaviour": drawn(tree, 1)[0], "ratios": "ppo"}:
        found, written = (
            ml.group_moments(tree, policy, group, s, **stale) for s in (None, softmax_scores(policy))
        )
        for name in "mean", "truth", "variance", "start_weights":
            assert getattr(found, name) == pytest.approx(getattr(written, name), **EXACT)


def test_a_group_given_for_an_estimator_is_sent_to_the_right_function():
    with pytest.raises(ValueError, match="group_moments"):
        ml.gradient_moments(uneven(), drawn(uneven())[0], ml.GRPO(4))
