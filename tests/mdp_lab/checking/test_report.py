"""Each figure of a report, against enumeration of paths or a closed form."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import mdp_lab as ml
from mdp_lab.checking.critic import Target
from tests.support.paths import (
    enumerate_paths,
    episode_gradients,
    forward_estimates,
    returns_to_go,
    small_case,
    softmax_scores,
    true_q,
)


@pytest.fixture(scope="module", params=["acyclic", "tangle"])
def case(request):
    return small_case(3, request.param)


def visits_of(paths, gamma):
    weights = paths.probability[:, None] * paths.real * paths.discounts(gamma)
    visits = np.bincount(paths.state.ravel(), weights.ravel())
    return visits / visits.sum()


def mean_return(paths):
    return paths.probability @ returns_to_go(paths)[:, 0]


def test_policy_figures(case):
    mdp, policy = case.mdp, case.policy
    report = ml.check(mdp, policy, case.critic, time_limit=2)
    js = {a: mean_return(enumerate_paths(mdp, np.eye(2)[list(a)])) for a in np.ndindex(2, 2, 2)}
    assert report.j == pytest.approx(mean_return(enumerate_paths(mdp, policy)))
    assert report.greedy_j == pytest.approx(js[tuple(policy.argmax(1))])
    assert report.optimal_j == pytest.approx(max(js.values()))
    cut = enumerate_paths(mdp, policy, limit=2)
    assert report.episode.cut_share == pytest.approx(cut.probability @ cut.live[:, 1])
    assert report.episode.reward == pytest.approx(cut.probability @ cut.reward.sum(1))


def test_critic_error_is_weighted_by_discounted_visits(case):
    mdp, policy = case.mdp, case.policy
    visits, q = visits_of(enumerate_paths(mdp, policy), mdp.gamma), true_q(mdp, policy)
    error = case.critic - (policy * q).sum(1)
    report = ml.check(mdp, policy, case.critic)
    assert report.rmse == pytest.approx(np.sqrt(visits @ error**2))
    assert report.rmse != pytest.approx(np.sqrt(np.mean(error**2)))
    assert report.critic_error.worst_state == np.abs(error).argmax()
    q_report = ml.check(mdp, policy, case.q_critic)
    assert q_report.rmse == pytest.approx(np.sqrt(visits @ (policy * (case.q_critic - q) ** 2).sum(1)))
    worst = q_report.critic_error
    assert abs(worst.worst_value - worst.worst_truth) == pytest.approx(np.abs(case.q_critic - q).max())


def test_explained_variance_is_what_a_log_would_show(case):
    mdp, policy = case.mdp, case.policy
    paths = enumerate_paths(mdp, policy)
    weights = (paths.probability[:, None] * paths.real).ravel()

    def logged(critic):
        errors = forward_estimates(paths, ml.GAE(0.95), critic, policy).ravel()
        targets = errors + paths.at(critic).ravel()
        return 1 - np.cov(errors, aweights=weights, ddof=0) / np.cov(targets, aweights=weights, ddof=0)

    found = ml.check(mdp, policy, case.critic, time_limit=100).explained_variance
    assert found.critic == pytest.approx(logged(case.critic))
    assert found.perfect_critic == pytest.approx(logged((policy * true_q(mdp, policy)).sum(1)))


@pytest.mark.parametrize("tabular", [True, False])
def test_advantage_and_gradient_errors(case, tabular):
    mdp, policy = case.mdp, case.policy
    paths, scores = enumerate_paths(mdp, policy), softmax_scores(policy) if tabular else case.scores
    truth = paths.probability @ episode_gradients(paths, returns_to_go(paths), scores, mdp.gamma)

    def gradient(lam, kappa=mdp.gamma):
        estimates = forward_estimates(paths, ml.GAE(lam), case.critic, policy)
        return paths.moments(episode_gradients(paths, estimates, scores, kappa))

    def error(lam):
        mean, variance = gradient(lam)
        return np.sqrt((np.sum((mean - truth) ** 2) + variance / 50) / (truth @ truth))

    def alignment(lam):
        mean, variance = gradient(lam)
        return mean @ truth / np.sqrt(mean @ mean + variance / 50)

    def cosine(mean):
        return mean @ truth / np.linalg.norm(mean) / np.linalg.norm(truth)

    options = {"estimator": ml.GAE(0.3), "episodes": 50, "scores": None if tabular else scores}
    report = ml.check(mdp, policy, case.critic, **options)
    assert report.gradient_cosine == pytest.approx(cosine(gradient(0.3)[0]))
    assert report.undiscounted_cosine == pytest.approx(cosine(gradient(0.3, 1)[0]))
    assert report.gradient_error.error == pytest.approx(error(0.3))
    assert report.gradient_error.best_lambda == max((k / 20 for k in range(21)), key=alignment)

    mean, variance = paths.given_start(forward_estimates(paths, ml.GAE(0.3), case.critic, policy, start=0))
    weights, gap = visits_of(paths, mdp.gamma)[:, None] * policy, mean - true_q(mdp, policy)
    bias = gap - (policy * gap).sum(1, keepdims=True)
    assert report.advantage_error.std == pytest.approx(np.sqrt(np.sum(weights * variance)))
    assert report.advantage_error.action_bias == pytest.approx(np.sqrt(np.sum(weights * bias**2)))


def test_a_q_critic_gives_the_true_gradient_up_to_a_baseline(case):
    shifted = true_q(case.mdp, case.policy) + case.critic[:, None]
    assert ml.check(case.mdp, case.policy, shifted).gradient_cosine == pytest.approx(1)
    assert ml.check(case.mdp, case.policy, -shifted).gradient_cosine == pytest.approx(-1)


def test_a_target_replaces_the_policys_own_values(case):
    report = ml.check(case.mdp, case.policy, case.q_critic, target=Target(case.q_critic + 2, "Q*"))
    assert report.rmse == pytest.approx(2)
    assert "compared with Q*; mean error -2" in str(report)


def test_the_lake_reads_with_every_number_labelled():
    lake = ml.from_gym("FrozenLake-v1")
    policy = 0.8 * ml.optimal(lake).policy + 0.05
    report = ml.check(lake, policy, ml.evaluate(lake, policy).v + 0.01)
    text = str(report)
    assert "\nFrozenLake-v1   gamma 0.99   stochastic policy   no time limit (" in text
    for words in (
        "greedy 0.542   optimal 0.542",
        "RMSE 0.01 (weighted by visits)",
        "a perfect critic would score",
    ):
        assert words in text
    assert "with this critic, lambda" in text
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert data["optimal_j"] == pytest.approx(0.54202593)
    assert data["critic_error"]["mean_error"] == pytest.approx(0.01)


@pytest.mark.parametrize(("offset", "words"), [(0.1, "0.1 too high"), (-0.1, "0.1 too low"), (0.001, "")])
def test_an_offset_that_explained_variance_misses_is_pointed_out(offset, words):
    forest = ml.zoo.forest(gamma=0.2)  # It never ends, so every target moves alike.
    policy = ml.uniform_policy(forest)
    report = ml.check(forest, policy, ml.evaluate(forest, policy).v + offset)
    assert report.explained_variance.critic == pytest.approx(report.explained_variance.perfect_critic)
    assert words in str(report)
    assert ("does not count" in str(report)) == bool(words)


def test_gamma_one_with_a_greedy_policy_that_never_ends():
    stay_or_exit = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1.0, -1, [False, True], gamma=1)
    report = ml.check(stay_or_exit, [[0.75, 0.25]], [-3])
    assert (report.j, report.rmse, report.optimal_j) == pytest.approx((-4, 1, -1))
    assert report.greedy_j is None
    assert "greedy J: the value diverges at state 0" in str(report)
    with pytest.raises(ValueError, match="diverges at state 0"):
        ml.check(stay_or_exit, [0], [0])


def test_gamma_one_with_a_loop_that_pays_nothing():
    mdp = ml.MDP.from_outcomes([0, 1], [0, 0], [1, 1], 1.0, [5, 0], gamma=1, initial=0)
    report = ml.check(mdp, [0, 0], [5, 2])
    assert report.rmse == pytest.approx(np.sqrt(2**2 / 2))
    assert "worst: state 1, 2 for a true 0" in str(report)


def test_a_large_model_leaves_out_only_what_cannot_be_had():
    mdp = ml.zoo.random_model(states=10_000, actions=2, outcomes=3, termination=0.05, gamma=0.9)
    policy = ml.uniform_policy(mdp)
    report = ml.check(mdp, policy, ml.evaluate(mdp.with_gamma(0.8), policy).v)
    assert report.faults == ("wrong-gamma",)
    assert 0 < report.gradient_cosine < 1
    assert "from random projections" in str(report)


def test_functions_stand_for_tables(case):
    expected = ml.check(case.mdp, case.policy, case.q_critic)
    buffer = np.zeros((1, 2))

    def reusing_its_output(state):
        buffer[0] = case.policy[state]
        return buffer

    for critic in (lambda s: case.q_critic[s]), (lambda s, a: [case.q_critic[s, a]]):
        assert ml.check(case.mdp, reusing_its_output, critic).rmse == expected.rmse
    report = ml.check(case.mdp, lambda s: s % 2, lambda s: np.array([[case.critic[s]]]))
    np.testing.assert_array_equal(report.policy, [[1, 0], [0, 1], [1, 0]])
    np.testing.assert_array_equal(report.critic, case.critic)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mdp": "FrozenLake-v1"}, "must be an MDP"),
        ({"policy": lambda s, rng=np.random.default_rng(0): rng.integers(2)}, "not a sample"),  # noqa: B008
        ({"policy": lambda s: [0.5, 0.2, 0.3]}, r"policy\(0\) has shape \(3,\)"),
        ({"policy": lambda s: [2.0, 1.0]}, "sum to 3"),
        ({"critic": lambda s: np.nan if s == 2 else 0}, "state 2 has value nan"),
        ({"critic": lambda s: None}, r"critic\(0\) must be a number"),
        ({"critic": np.zeros((3, 3))}, r"shape \(3, 3\)"),
        ({"estimator": ml.Retrace()}, "must estimate advantages"),
        ({"episodes": 0}, "episodes must be"),
        ({"scores": np.zeros((3, 2))}, "scores has shape"),
    ],
)
def test_bad_input_is_refused_at_once(change, message):
    case = small_case(0)
    with pytest.raises(ValueError, match=message):
        ml.check(**{"mdp": case.mdp, "policy": case.policy, "critic": case.critic} | change)


def test_names_stay_text(tmp_path):
    mdp = ml.MDP.from_outcomes(["$\\bad$\x1b[2J"], ["<b>"], ["end"], 1.0, 1, True, name="$\\bad$\n<i>")
    report = ml.check(mdp, [0, 0], [[3], [0]])
    assert "\x1b" not in str(report)
    assert "<b>" not in report._repr_html_()
    report.plot(tmp_path / "check.png")
    assert (tmp_path / "check.png").read_bytes().startswith(b"\x89PNG")


def test_the_picture_shows_truth_critic_and_error():
    lake = ml.from_gym("FrozenLake-v1")
    policy = ml.uniform_policy(lake)
    v = ml.evaluate(lake, policy).v
    axes = Figure().subplots(1, 3)
    ml.check(lake, policy, v + 0.25).draw(axes)
    shown = [ax.images[0].get_array()[3, 2] for ax in axes]
    assert shown == pytest.approx([v[14], v[14] + 0.25, 0.25])


def test_a_q_critics_advantages_are_set_against_its_own_target():
    forest = ml.zoo.forest()
    policy = [[0.9, 0.1], [0.5, 0.5], [1, 0]]
    soft = ml.evaluate(forest, policy, temperature=1).q
    assert ml.check(forest, policy, soft).advantage_error.action_bias > 0.01
    assert ml.check(forest, policy, soft, target=Target(soft, "soft Q")).advantage_error.action_bias == 0


def test_a_deterministic_policy_is_told_why_it_has_no_gradient():
    assert "left out gradient: the policy never chooses" in str(
        ml.check(ml.zoo.forest(), [0, 0, 0], [1, 2, 3])
    )


def test_a_lambda_for_each_state_is_reported_like_the_one_that_they_share():
    lake = ml.from_gym("FrozenLake-v1", gamma=0.9)
    given = lake, ml.uniform_policy(lake), np.zeros(16)
    each, one = (ml.check(*given, estimator=ml.GAE(lam)) for lam in (np.full(16, 0.5), 0.5))
    assert "a lambda for each state" in str(each)
    assert each.gradient_cosine == pytest.approx(one.gradient_cosine)
    assert json.dumps(each.to_json())
