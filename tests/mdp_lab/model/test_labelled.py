"""Shuffled pandas input gives what the plain array gives, or is refused."""

import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import mdp_lab as ml
import proofs
from mdp_lab import plots
from mdp_lab.model.policies import as_critic, as_policy

pd = pytest.importorskip("pandas")

STATES, ACTIONS = ["a", "b", "c"], ["x", "y"]
NAMES = {"state_names": STATES, "action_names": ACTIONS}
rng = np.random.default_rng(0)
P, R = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
MDP = ml.MDP.from_arrays(P, R, 0.9, **NAMES)
POLICY, OTHER = rng.dirichlet(np.ones(2), (2, 3))
V, START = np.array([1.0, -2.0, 4.0]), np.array([0.5, 0.2, 0.3])
FEATURES, BY_PAIR = rng.normal(size=(3, 2)), rng.normal(size=(3, 2, 2))
BY_PAIR -= (POLICY[..., None] * BY_PAIR).sum(1, keepdims=True)  # Scores average 0 under their policy.
ENDING = ml.MDP.from_outcomes(["a", "a"], ACTIONS, ["end", "end"], 1, [2, 0], True)


def shuffled(array, states=STATES, actions=ACTIONS):
    if array.ndim == 1:
        return pd.Series(array, states).iloc[[2, 0, 1]]
    if array.ndim == 3:
        return pd.DataFrame(array.reshape(6, -1), pd.MultiIndex.from_product([states, actions])).iloc[::-1]
    if array is FEATURES:
        return pd.DataFrame(array, states, ["height", "width"]).iloc[[2, 0, 1]]
    return pd.DataFrame(array, states, actions).iloc[[2, 0, 1], ::-1]


USES = {
    "policy": lambda t: ml.evaluate(MDP, t(POLICY)).v,
    "actions": lambda t: ml.evaluate(MDP, t(np.array([0, 1, 1]))).v,
    "action names": lambda t: ml.evaluate(MDP, t(np.array(["x", "y", "y"]))).v,
    "schedule": lambda t: ml.evaluate(MDP, [t(POLICY), t(OTHER)], horizon=2).j,
    "critic": lambda t: ml.moments(MDP, POLICY, ml.GAE(0.5), t(V)).bias,
    "Q and behaviour": lambda t: ml.moments(MDP, POLICY, ml.Retrace(0.5), t(R), behaviour=t(OTHER)).variance,
    "baseline": lambda t: ml.reinforce_gradient(MDP, POLICY, baseline=t(V)).variance,
    "scores": lambda t: ml.true_gradient(MDP, POLICY, scores=t(BY_PAIR)),
    "features": lambda t: ml.fixed_point(MDP, POLICY, features=t(FEATURES), states=t(START)).coefficients,
    "Q features": lambda t: ml.fixed_point(MDP, POLICY, ml.Retrace(0), features=t(BY_PAIR)).values,
    "initial": lambda t: MDP.with_initial(t(START)).initial,
    "rewards": lambda t: ml.MDP.from_arrays(P, t(R), **NAMES).reward,
    "rewards by outcome": lambda t: ml.MDP.from_arrays(P, t(P), **NAMES).reward,
    "terminated": lambda t: ml.MDP.from_arrays(P, R, terminated=t(V > 2), **NAMES).terminated,
    "samples": lambda t: ml.sample_rollout(MDP, t(POLICY), 50, seed=0, state=t(START)).rewards,
    "closed form": lambda t: float(proofs.closed_form(MDP, t(POLICY), gamma=0.5).j),
}


@pytest.mark.parametrize("labels", [(STATES, ACTIONS), (range(3), range(2))], ids=["names", "indices"])
@pytest.mark.parametrize("use", USES)
def test_labels_decide(use, labels):
    given = USES[use](lambda array: shuffled(array, *labels))
    np.testing.assert_array_equal(given, USES[use](lambda array: array))


def test_columns_in_another_order():
    assert ml.evaluate(ENDING, pd.DataFrame([[0, 1]], ["a"], ["y", "x"])).j == 2


def test_other_layouts():
    frame = shuffled(POLICY)
    rows = [frame.loc[state] for state in STATES]
    for policy in frame.stack(), frame.stack().to_frame("p"), rows, dict(zip(STATES, rows, strict=True)):
        np.testing.assert_array_equal(as_policy(MDP, policy), POLICY)
    assert ml.check(MDP, policy=lambda state: rows[state]).j == pytest.approx(ml.evaluate(MDP, POLICY).j)
    assert as_policy(MDP, pd.DataFrame({"choice": {"c": "y", "a": "x", "b": "x"}}))[:, 1].tolist() == [
        0,
        0,
        1,
    ]
    for critic in shuffled(V).to_frame(), shuffled(V).to_frame("value"):
        np.testing.assert_array_equal(as_critic(MDP, critic), V)
    by_state = [pd.DataFrame(p, ACTIONS, STATES).iloc[::-1, ::-1] for p in P]
    assert ml.MDP.from_arrays(by_state, R, 0.9, **NAMES).same_as(MDP)


def test_what_may_be_left_out():
    assert as_critic(ENDING, pd.Series({"a": 3})).tolist() == [3, 0]
    assert as_policy(ENDING, pd.DataFrame({"y": {"a": 1}}))[0].tolist() == [0, 1]
    for gappy in pd.Series({"end": None, "a": "y"}), pd.DataFrame({"y": {"a": 1}, "x": {"end": 1}}):
        assert as_policy(ENDING, gappy)[0].tolist() == [0, 1]
    assert MDP.with_initial(pd.Series({"b": 1.0})).initial.tolist() == [0, 1, 0]


def test_symbols_and_pictures():
    p = sp.Symbol("p")
    policy = pd.DataFrame([[0.5, 0.5], [1 - p, p]], ["end", "a"], ["y", "x"])
    assert sp.expand(proofs.closed_form(ENDING, policy).j) == 2 * p
    world, values = ml.zoo.gridworld("S.G"), pd.Series([7.0, 5.0, 6.0], [2, 0, 1])
    assert plots.plot_values(world, values).axes[0].images[0].get_array().tolist() == [[5, 6, 7]]


def test_numbers_that_are_names():
    def model(*names):
        return ml.MDP.from_outcomes(names, [0, 0], names, 1, state_names=names)

    assert as_critic(model("10", "20"), pd.Series({20: 2, 10: 1})).tolist() == [1, 2]
    with pytest.raises(ValueError, match="names or their indices"):
        as_critic(model("1", "0"), pd.Series({0: 2, 1: 1}))


def test_features_for_a_batch():
    batch = ml.sample_rollout(MDP, POLICY, 50, seed=0)
    given = ml.fit_values(batch, shuffled(FEATURES, range(3)), ml.TD(), 0.9)
    np.testing.assert_array_equal(given, ml.fit_values(batch, FEATURES, ml.TD(), 0.9))


def test_the_columns_of_outcomes_are_matched_by_index():
    keys = "state", "action", "next_state", "probability", "reward", "terminated"
    table = pd.DataFrame({key: getattr(MDP, key) for key in keys})
    columns = [table.state, *(table[key].sample(frac=1, random_state=k) for k, key in enumerate(keys[1:]))]
    assert ml.MDP.from_outcomes(*columns, 0.9, **NAMES).same_as(MDP)
    with pytest.raises(ValueError, match="index of reward does not match"):
        ml.MDP.from_outcomes(*columns[:4], table.reward.set_axis(table.index + 1))


def test_steps_in_two_orders_are_refused():
    rewards, flags = pd.Series([1.0, 2.0, 3.0]), [0, 0, 1]
    assert ml.gae(rewards, shuffled(V), V, flags, flags, 0.9, 0)[2] == 3 - V[1]
    with pytest.raises(ValueError, match="values has the labels of rewards in another order"):
        ml.gae(rewards, rewards[::-1], V, flags, flags, 0.9, 0)


@pytest.mark.parametrize(
    ("read", "table", "message"),
    [
        (as_policy, shuffled(POLICY, actions=["x", "z"]), "no action 'z'"),
        (as_policy, shuffled(POLICY).T, "no state 'y'"),
        (as_policy, shuffled(POLICY).drop("b"), "state b sum to 0"),
        (as_policy, pd.DataFrame([1, 1, 1]), "actions or probabilities"),
        (as_policy, pd.DataFrame(POLICY).rename_axis("action"), "'action' where the states belong"),
        (as_critic, shuffled(V, [1, 2, 3]), "no state 3"),
        (as_critic, shuffled(V, ["a", "b", "a"]), "more than one entry for state a"),
        (as_critic, shuffled(V).drop("b"), "no entry for state b"),
        (as_critic, shuffled(R)[["y"]], "no entry for state a, action x"),
    ],
)
def test_labels_that_do_not_fit_are_refused(read, table, message):
    with pytest.raises(ValueError, match=message):
        read(MDP, table)


def test_pandas_is_not_imported_for_plain_input():
    code = "import sys, mdp_lab as ml; ml.evaluate(ml.zoo.forest(), [[1, 0]] * 3)"
    code += "; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
