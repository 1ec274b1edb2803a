"""Tables made through `step` alone, against tables and values that are known another way."""

from collections import Counter
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import check_env

import mdp_lab as ml
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.model_env import MDPEnv
from mdp_lab.envs.simulation.trial import Contradicted, Trial
from tests.support.own_simulators import Bet, CountingWalk, TimedWalk, Walk, walk_value


def uniform_j(mdp):
    return ml.evaluate(mdp, ml.uniform_policy(mdp)).j


def assert_same_values(found, known):
    """In every state in which the agent acts. Its observation is the known state."""
    acts = np.unique(np.concatenate([found.next_state[~found.terminated], np.flatnonzero(found.initial)]))
    index = np.array(list(found.observations))
    policy = np.random.default_rng(0).dirichlet(np.ones(known.n_actions), known.n_states)
    assert ml.optimal(found).j == pytest.approx(ml.optimal(known).j)
    assert ml.evaluate(found, policy[index]).q[acts] == pytest.approx(
        ml.evaluate(known, policy).q[index[acts]]
    )
    variances = ml.return_moments(found, policy[index]), ml.return_moments(known, policy)
    assert variances[0].variance[acts] == pytest.approx(variances[1].variance[index[acts]])


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi", "CliffWalkingSlippery-v1"])
def test_toy_text_through_step_alone(name):
    found, known = ml.from_simulator(name), ml.from_gym(name)
    assert_same_values(found, known)
    assert (found.time_limit, found.has_clock, found.j_over) == (known.time_limit, False, None)
    assert found.n_states <= known.n_states


@pytest.mark.parametrize("seed", range(4))
def test_a_random_simulator_agrees_with_the_table_that_it_was_made_from(seed):
    known = ml.zoo.random_model(4 + 3 * seed, termination=0.1, seed=seed)
    assert_same_values(ml.from_simulator(ml.to_gym(known), known.gamma), known)


@pytest.mark.parametrize(("size", "best"), [(5, 0.955), (8, 0.96132812)])
def test_minigrid(size, best):
    pytest.importorskip("minigrid")
    mdp = ml.from_simulator(f"MiniGrid-Empty-{size}x{size}-v0", gamma=1)
    assert ml.optimal(mdp).j == pytest.approx(best, abs=1e-8)
    assert (mdp.has_clock, mdp.time_limit, mdp.has_hidden_state) == (True, None, True)
    assert mdp.observations[mdp.n_states - 1]["image"].shape == (7, 7, 3)


def test_door_key_has_48_starts_though_reset_draws_until_a_cell_is_free():
    pytest.importorskip("minigrid")
    mdp = ml.from_simulator("MiniGrid-DoorKey-5x5-v0", max_steps=12)
    assert mdp.initial[mdp.initial > 0] == pytest.approx([1 / 48] * 48)


def timed_walk_value(limit, prize):
    """Always going right, the third success comes at step n with a negative binomial probability."""
    return sum((n - 1) * (n - 2) / 2 * 0.8**3 * 0.2 ** (n - 3) * prize(n) for n in range(3, limit + 1))


@pytest.mark.parametrize(
    "prize",
    [
        lambda t: 1 - t / 50,
        lambda t: float(0.9**t),
        lambda t: np.exp(-t),
        lambda t: 5 if t == 7 else t % 3,
        lambda t: [1, 2, 4][t % 3],
        lambda t: 1 / (t - 1),
        lambda t: max(0, 6 - t) * np.float32(0.5),
    ],
)
@pytest.mark.parametrize("limit", [5, 30])
def test_a_reward_may_depend_on_the_clock_in_any_way(limit, prize):
    mdp = ml.from_simulator(TimedWalk(limit, prize), gamma=1)
    assert mdp.has_clock
    assert ml.evaluate(mdp, np.tile([0, 1], (mdp.n_states, 1))).j == pytest.approx(
        timed_walk_value(limit, prize)
    )


def test_a_clock_does_not_multiply_the_steps(monkeypatch):
    monkeypatch.setattr(Trial, "play", lambda *_: None)
    calls, step = [], Walk.step
    monkeypatch.setattr(Walk, "step", lambda *arguments: calls.append(None) or step(*arguments))
    monkeypatch.setattr("mdp_lab.envs.simulation.surroundings._variables", lambda _: [])
    assert ml.from_simulator(TimedWalk(limit=10_000)).n_states > 29_000
    assert len(calls) < 3_000


class WindyWalk(TimedWalk):
    def step(self, action):
        return super().step(0 if self.steps % 4 == 3 or self.steps == 17 else action)


class StampedWalk(TimedWalk):
    def step(self, action):
        if action:
            self.stamp = self.steps
        return super().step(action if self.steps - getattr(self, "stamp", 0) < 5 else 1)

    def reset(self, **options):
        self.stamp = 0
        return super().reset(**options)


@pytest.mark.parametrize(
    "make", [WindyWalk, StampedWalk, lambda: wrappers.TimeAwareObservation(wrappers.TimeLimit(Walk(), 20))]
)
def test_a_clock_gives_the_table_that_stepping_at_every_time_gives(make, monkeypatch):
    found = ml.from_simulator(make)
    monkeypatch.setattr("mdp_lab.envs.simulation.tabulation.find_clock", lambda *_: None)
    plain = ml.from_simulator(make)
    assert (found.n_states, found.n_outcomes, found.has_clock) == (plain.n_states, plain.n_outcomes, True)
    assert (ml.optimal(found).j, uniform_j(found)) == pytest.approx((ml.optimal(plain).j, uniform_j(plain)))


def test_wrappers_count_and_the_environment_is_left_as_it_was():
    env = wrappers.TransformReward(wrappers.TimeLimit(Walk(), 40), lambda reward: 3 * reward)
    env = wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(env, 2))
    env.reset(seed=5)
    env.step(1)
    core = env.unwrapped
    before = dict(vars(core)), core.np_random.bit_generator.state, set(vars(Walk))
    mdp = ml.from_simulator(env, gamma=0.9)
    assert ml.optimal(mdp).j == pytest.approx(3 * walk_value(0.9))
    assert (mdp.time_limit, mdp.has_clock, mdp.observations[0].shape) == (40, False, (2,))
    assert (vars(core), core.np_random.bit_generator.state, set(vars(Walk))) == before
    assert (env.episode_lengths, env.get_wrapper_attr("_elapsed_steps")) == (1, 1)


def test_a_wrapper_that_acts_on_a_truncation_makes_the_limit_part_of_the_task():
    class Fined(gym.Wrapper):
        def step(self, action):
            x, reward, terminated, truncated, info = self.env.step(action)
            return x, reward - (truncated and not terminated), terminated, truncated, info

    mdp = ml.from_simulator(Fined(wrappers.TimeLimit(Walk(), 3)), gamma=1)
    assert (ml.optimal(mdp).j, mdp.has_clock) == (pytest.approx(2 * 0.8**3 - 1), True)


@dataclass
class Hero:
    cell: np.ndarray
    bag: set


class Picture(Walk):
    """The walk again, kept in objects and in a board that changes in place, and shown as a dict."""

    def __init__(self):
        super().__init__()
        self.board = np.zeros((1, 4, 3), np.uint8)
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (1, 4, 3), np.uint8), far=spaces.Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hero = Hero(np.zeros(1, int), set())
        return self.look(), {}

    def step(self, action):
        self.x = int(self.hero.cell[0])
        self.hero.cell[0], *rest = super().step(action)
        self.hero.bag |= {"far"} if self.x > 1 else set()
        return self.look(), *rest

    def look(self):
        self.board[:] = 0
        self.board[0, self.hero.cell[0]] = 255
        return {"image": self.board, "far": len(self.hero.bag)}


def test_objects_and_pictures():
    mdp = ml.from_simulator(Picture, gamma=0.9)
    assert ml.optimal(mdp).j == pytest.approx(walk_value(0.9))
    assert (mdp.n_states, mdp.observations[mdp.n_states - 1]["image"].any()) == (6, True)


def test_noisy_observations_are_states_of_their_own():
    class Foggy(gym.ObservationWrapper):
        def observation(self, x):
            return x if self.np_random.random() < 0.5 else 0

    mdp = ml.from_simulator(Foggy(Walk()), gamma=0.9)
    assert (ml.optimal(mdp).j, mdp.has_hidden_state) == (pytest.approx(walk_value(0.9)), True)


def test_a_change_deep_in_a_large_table_is_noticed():
    class Trap(Walk):
        def __init__(self):
            super().__init__()
            self.prizes = [[1] * 50 for _ in range(100)]

        def reset(self, **options):
            self.prizes[99][49] = 1
            return super().reset(**options)

        def step(self, action):
            if self.x == 2 and not action:
                self.prizes[99][49] = 2
            x, reward, *rest = super().step(action)
            return x, reward * self.prizes[99][49], *rest

    assert ml.optimal(ml.from_simulator(Trap, gamma=1)).j == pytest.approx(2)


def test_random_play_keeps_to_the_legal_actions():
    env = ml.to_gym(ml.zoo.gambler(masked=True).with_initial(2))
    check_env(env, skip_render_check=True)
    env.reset()
    assert {env.action_space.sample() for _ in range(200)} == {*np.flatnonzero(env.action_masks())}


def test_legal_actions():
    class Masked(Walk):
        def action_masks(self):
            return [self.x == 1, True]

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    assert ml.from_simulator(wrappers.TimeLimit(Masked(), 9)).legal[:3, 0].tolist() == [False, True, False]
    taxi, masked = gym.make("Taxi").unwrapped, ml.from_simulator("Taxi", mask_actions=True)
    for state in np.flatnonzero(masked.initial):
        assert (masked.legal[state] == taxi.action_mask(masked.observations[state])).all()


def test_a_counter_that_grows_for_ever_is_named_and_state_leaves_it_out():
    class Telling(CountingWalk):
        def step(self, action):
            return *super().step(action)[:4], {"steps": int(self.steps)}

    with pytest.raises(NoTableError, match=r"Telling\.steps can grow for ever.*state="):
        ml.from_simulator(wrappers.TimeLimit(Telling(), 50))
    mdp = ml.from_simulator(wrappers.TimeLimit(Telling(), 50), 0.9, state=lambda env: env.x)
    assert (mdp.n_states, ml.optimal(mdp).j) == (4, pytest.approx(walk_value(0.9)))


class Ticking(Walk):
    """Its time is kept in `make([0])`, and shows in the reward. At `end` exactly, the episode is over."""

    def __init__(self, make, end=None):
        super().__init__()
        self.make, self.end = make, end

    def reset(self, **options):
        self.time = self.make([0])
        return super().reset(**options)

    def step(self, action):
        self.time = self.make([self.time[0] + 1])
        self.x = action
        return self.x, float(self.time[0] % 2), bool(self.time[0] == self.end), False, {}


@pytest.mark.parametrize("make", [tuple, list, np.array, lambda items: dict(enumerate(items))])
def test_a_counter_inside_another_value_is_named_unless_it_ends_the_episode(make, monkeypatch):
    monkeypatch.setattr("mdp_lab.envs.simulation.growth.FIRST_LOOK", 64)
    monkeypatch.setattr("mdp_lab.envs.simulation.growth.DEEPEST", 1000)
    with pytest.raises(NoTableError, match=r"Ticking\.time can grow for ever"):
        ml.from_simulator(Ticking(make))
    assert ml.optimal(ml.from_simulator(Ticking(make, end=300), gamma=1)).j == pytest.approx(150)


def test_a_position_that_is_bounded_by_a_comparison_is_no_counter(monkeypatch):
    monkeypatch.setattr("mdp_lab.envs.simulation.growth.FIRST_LOOK", 64)

    class Corridor(Walk):
        def step(self, action):
            self.x += int(self.x < self.length - 1) if action else -int(self.x > 0)
            return self.x, 0.0, False, False, {}

    assert ml.from_simulator(Corridor(200)).n_states == 200


def test_a_reset_with_far_too_many_ways_is_soon_left_for_seeds(monkeypatch):
    class Scattered(Walk):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = int(sum(self.np_random.integers([50, 51, 52])) % 3)
            return self.x, {}

    resets, reset = [], Scattered.reset
    monkeypatch.setattr("mdp_lab.envs.simulation.surroundings._variables", lambda _: [])
    monkeypatch.setattr(Scattered, "reset", lambda env, **named: resets.append(0) or reset(env, **named))
    assert ml.from_simulator(Scattered).j_over == "200 sampled starts"
    assert len(resets) < 5000  # Listing them would give up after 30,000.


def test_a_log_that_grows_for_ever_is_named():
    class Logged(Walk):
        def reset(self, **options):
            self.log = []
            return super().reset(**options)

        def step(self, action):
            self.log.append(action)
            return *super().step(action)[:4], {"length": len(self.log)}

    with pytest.raises(NoTableError, match=r"Logged\.log can grow"):
        ml.from_simulator(Logged)


def test_a_bonus_for_new_pairs_is_refused_long_before_the_limit(monkeypatch):
    monkeypatch.setattr("mdp_lab.envs.simulation.growth.MOST_STATES", 20_000)

    steps, step = [], MDPEnv.step
    monkeypatch.setattr(MDPEnv, "step", lambda *arguments: steps.append(None) or step(*arguments))
    monkeypatch.setattr("mdp_lab.envs.simulation.surroundings._variables", lambda _: [])

    class Curious(gym.Wrapper):
        def __init__(self):
            super().__init__(ml.to_gym(ml.zoo.random_model(12, seed=0)))
            self.counts = Counter()

        def step(self, action):
            self.counts[pair := (self.env.state, action)] += 1
            return self.env.step(action)[0], 1 / self.counts[pair], False, False, {}

    with pytest.raises(NoTableError, match=r"more than 20,000 states. Curious\.counts"):
        ml.from_simulator(Curious)
    assert len(steps) < 20_000


def test_states_that_would_not_fit_beside_their_clock_are_refused_during_the_search():
    with pytest.raises(NoTableError, match=r"at 10,000 times.*seeds=\[0\]"):
        ml.from_simulator(Wide)


class Wide(Bet):
    """Waiting or walking among 30,000 cells, from any of the first 3,000."""

    def __init__(self):
        super().__init__(None)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.x, self.steps = int(self.np_random.integers(3000)), 0
        return 0, {}

    def step(self, action):
        self.x, self.steps = (self.x + 3000 * action) % 30_000, self.steps + 1
        return 0, 0, self.x == 29_999, self.steps >= 10_000, {}


def test_an_observation_is_the_same_in_any_type_and_the_model_can_be_saved(tmp_path):
    class Countdown(Walk):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Box(0, 3, (1,), np.float32)

        def reset(self, **options):
            return np.array([super().reset(**options)[0]]), {}

        def step(self, action):
            x, *rest = super().step(action)
            return np.float32([x]), *rest

    backwards = wrappers.TransformObservation(Walk(), lambda x: 3 - x if x else np.int64(3), None)
    for env in Countdown(), backwards:
        ml.save(mdp := ml.from_simulator(env), tmp_path / "model.json")
        assert (mdp.n_states, mdp.has_hidden_state) == (4, False)
        assert ml.load(tmp_path / "model.json").same_as(mdp)


@pytest.mark.parametrize(
    ("env", "state", "missing"),
    [
        (Walk(), lambda env: env.x // 2, "Walk.x"),
        (TimedWalk(limit=400, prize=lambda _: 1), lambda env: env.x, "TimedWalk.steps"),
        (
            Bet(lambda env: env.card, lambda env, _: setattr(env, "card", env.np_random.integers(2))),
            lambda _: 0,
            "card",
        ),
    ],
)
def test_a_state_that_leaves_something_out_is_refused(env, state, missing):
    with pytest.raises(NoTableError, match=f"leaves out.*{missing}"):
        ml.from_simulator(env, state=state)


def test_starts_that_cannot_be_listed_come_from_seeds():
    env = Bet(lambda env: env.x, begin=lambda env, _: setattr(env, "x", env.np_random.random()))
    for seeds, words in ([3, 3, 8], "3 seeds"), (None, "200 sampled starts"):
        mdp = ml.from_simulator(env, seeds=seeds)
        mean = np.mean([np.random.default_rng(seed).random() for seed in seeds or range(200)])
        assert (uniform_j(mdp), mdp.j_over) == (pytest.approx(mean), words)


def test_real_play_catches_a_wrong_table():
    lake = ml.from_gym("FrozenLake-v1")
    slips = np.diff(lake.offsets)[lake.pair] == 3
    is_straight = np.arange(lake.n_outcomes) - lake.offsets[lake.pair] == 1
    wrong = replace(lake, probability=np.where(slips, np.where(is_straight, 0.45, 0.275), 1.0))
    with pytest.raises(Contradicted, match="expects"):
        Trial(gym.make("FrozenLake-v1"), wrong, np.arange(16)).play(10_000, None)


def test_copies_that_differ_are_refused():
    lengths = iter(range(4, 9))
    with pytest.raises(NoTableError, match="copies differ"):
        ml.from_simulator(lambda: Walk(next(lengths)))


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("CartPole-v1", {}, "continuous"),
        (wrappers.NormalizeReward(Walk()), {}, "NormalizeReward"),
        ("Pendulum-v1", {}, "discrete actions"),
        (Walk(50), {"max_states": 20}, "more than 20 states. Walk.x"),
        (Walk(), {"seeds": 5}, "seeds must list"),
        (Walk(), {"state": lambda env: env.y}, "state= failed"),
        (Walk(), {"mask_actions": True}, "action_mask"),
        (3, {}, "not int"),
    ],
)
def test_refusals_name_the_cause(env, options, cause):
    with pytest.raises(ValueError, match=cause):
        ml.from_simulator(env, **options)
