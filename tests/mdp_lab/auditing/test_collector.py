from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from mdp_lab.auditing import Scenario, ScriptedEnv, audit_batch, audit_collector


def single_loop(make_env, fault=None, steps=60):
    env, rng, batch = make_env(), np.random.default_rng(0), defaultdict(list)
    observation, _ = env.reset()
    for _ in range(steps):
        action = rng.integers(4)
        led_to, reward, terminated, truncated, _ = env.step(action)
        carry_on = led_to
        if terminated or (truncated and fault != "no-reset"):
            first, _ = env.reset()
            carry_on = led_to if fault == "stale-observation" else first
        stored = {
            "observations": carry_on if fault == "observations-shifted" else observation,
            "actions": action,
            "rewards": reward,
            "next_observations": carry_on if fault == "reset-as-next-observation" else led_to,
            "terminated": terminated,
            "truncated": truncated,
        }
        for name, value in stored.items():
            batch[name].append(value)
        observation = carry_on
    return {name: np.array(values) for name, values in batch.items()}


def vector_loop(make_env, mode=AutoresetMode.NEXT_STEP, final=False, masked=False):
    envs, batch = SyncVectorEnv([make_env] * 3, autoreset_mode=mode), defaultdict(list)
    observations, _ = envs.reset()
    ended = np.zeros(3, bool)
    for t in range(30):
        actions = (np.arange(3) + t) % 4
        led_to, rewards, terminated, truncated, info = envs.step(actions)
        real = led_to.copy()
        for n in np.flatnonzero(terminated | truncated) if final else []:
            real[n] = info["final_obs"][n]
        stored = {"obs": observations, "actions": actions, "rewards": rewards, "next_obs": real}
        stored |= {"terminations": terminated, "truncations": truncated, "valid": ~(ended & masked)}
        for name, value in stored.items():
            batch[name].append(value)
        observations, ended = led_to, terminated | truncated
    return batch


def outcome(batch, **options):
    report = audit_batch(batch, **options)
    return report.verdict, report.faults


@pytest.fixture
def batch():
    return single_loop(ScriptedEnv)


def test_the_environment_keeps_gymnasiums_contract():
    env = ScriptedEnv()
    assert env.observation_space.contains(env.reset(seed=0)[0])
    assert env.observation_space.contains(env.step(3)[0])
    with pytest.raises(gym.error.ResetNeeded):
        ScriptedEnv().step(0)


@pytest.mark.parametrize(
    ("options", "faults"),
    [
        ({}, ("filler-steps",)),
        ({"masked": True}, ()),
        ({"mode": AutoresetMode.SAME_STEP}, ("reset-as-next-observation",)),
        ({"mode": AutoresetMode.SAME_STEP, "final": True}, ()),
    ],
)
def test_gymnasiums_vector_environments(options, faults):
    assert audit_collector(lambda make_env: vector_loop(make_env, **options)).faults == faults


@pytest.mark.parametrize(
    "fault", ["no-reset", "stale-observation", "observations-shifted", "reset-as-next-observation"]
)
def test_faults_of_the_loop(fault):
    report = audit_collector(lambda make_env: single_loop(make_env, fault))
    assert (report.verdict, report.faults) == ("fault", (fault,))


def shift(by, *names):
    return lambda b: {name: np.roll(b[name], by) for name in names}


EDITS = {
    "flags-late": shift(1, "terminated", "truncated"),
    "flags-early": shift(-1, "terminated", "truncated"),
    "rewards-shifted": shift(1, "rewards"),
    "actions-shifted": shift(-1, "actions"),
    "flags-swapped": lambda b: {"terminated": b["truncated"], "truncated": b["terminated"]},
    "truncation-as-termination": lambda b: {"terminated": b["terminated"] | b["truncated"]},
    "truncation-overrides-termination": lambda b: {"terminated": b["terminated"] & ~b["truncated"]},
    "truncation-ignored": lambda b: {"truncated": 0 * b["truncated"]},
    "broken-sequence": lambda b: {name: np.delete(b[name], 1, axis=0) for name in b},
    "unknown": lambda b: {"rewards": b["rewards"] * ~b["terminated"]},
}


@pytest.mark.parametrize("fault", EDITS)
def test_faults_of_storage(batch, fault):
    assert outcome(batch | EDITS[fault](batch)) == ("fault", (fault,))


def test_a_list_of_transitions(batch):
    def transitions(table):
        names = ["state", "action", "reward", "next_state", "terminated", "truncated"]
        return [dict(zip(names, row, strict=True)) for row in zip(*table.values(), strict=True)]

    assert outcome(transitions(batch)) == ("correct", ())
    assert outcome(transitions(batch | EDITS["flags-late"](batch))) == ("fault", ("flags-late",))
    assert not audit_batch(transitions(batch | {"truncated": np.ones(60, bool)})).ok


def test_a_fault_with_no_exact_bias_says_so():
    assert "No exact bias" in str(audit_collector(vector_loop, model="forest"))


def test_two_faults_at_once():
    batch = {name: np.array(rows) for name, rows in vector_loop(ScriptedEnv).items()}
    batch["terminations"] |= batch["truncations"]
    assert outcome(batch) == ("fault", ("filler-steps", "truncation-as-termination"))
    batch = {name: np.array(rows) for name, rows in vector_loop(ScriptedEnv).items()}
    for name in ("terminations", "truncations"):
        batch[name] = np.roll(batch[name], 1, axis=0)
    assert outcome(batch) == ("fault", ("filler-steps", "flags-late"))


def test_batches_that_cannot_express_truncation(batch):
    done = batch.pop("terminated") | batch["truncated"]
    one_flag = {name: batch[name] for name in ("observations", "rewards")} | {"dones": done}
    assert outcome(one_flag) == ("approximation", ("truncation-as-termination",))
    two_flags = single_loop(ScriptedEnv) | {"next_observations": None}
    assert outcome(two_flags) == ("approximation", ("reset-as-next-observation",))


def test_harmless_differences_are_correct(batch):
    assert audit_batch(batch).ok
    after_termination = np.where(batch["terminated"][:, None], np.nan, batch["next_observations"])
    assert audit_batch(batch | {"next_observations": after_termination}).ok
    assert audit_batch(batch | {"rewards": batch["rewards"][:, None].astype(np.float16)}).ok
    rollouts = [{name: rows[t : t + 7].copy() for name, rows in batch.items()} for t in range(0, 56, 7)]
    for rollout in rollouts:
        rollout["truncated"][-1] = True  # The end of a rollout, marked as a cut.
    assert audit_batch(rollouts).ok
    order = np.random.default_rng(0).integers(60, size=200)
    assert audit_batch({name: rows[order] for name, rows in batch.items()}, ordered=False).ok
    masked = vector_loop(ScriptedEnv, masked=True) | {"next_obs": None}
    assert audit_batch(masked).ok
    by_env = {name: np.swapaxes(rows, 0, 1) for name, rows in masked.items() if rows}
    assert audit_batch(by_env, batch_major=True).ok
    assert audit_collector(single_loop, action_space=gym.spaces.Box(-9, 9, ())).ok


@pytest.mark.parametrize(
    ("source", "faults"),
    [
        (lambda b: b["next_observations"], ()),
        (lambda b: np.roll(b["observations"], -1, axis=0), ("reset-as-next-observation",)),
        (lambda b: b["observations"], ("truncation-bootstraps-from-current",)),
        (lambda b: 2 * b["next_observations"], ("unknown",)),
    ],
)
def test_a_bootstrap_that_is_added_to_the_reward(batch, source, faults):
    def bootstrap(observation):
        return 0.9 * observation @ [0.1, 0.7, -0.3, 0.2, 0.5]

    added = bootstrap(source(batch)) * (batch["truncated"] & ~batch["terminated"])
    starts = np.roll(batch["terminated"] | batch["truncated"], 1)
    folded = {"obs": batch["observations"], "rewards": batch["rewards"] + added, "episode_starts": starts}
    assert audit_batch(folded, bootstrap=bootstrap).faults == faults
    with pytest.raises(ValueError, match="pass `bootstrap`"):
        audit_batch(folded)


def test_the_report_shows_the_row_and_the_bias():
    model = Scenario("forest", time_limit=5)
    report = audit_collector(lambda make_env: single_loop(make_env, "reset-as-next-observation"), model=model)
    (finding,) = report.findings
    assert finding.example.inputs["at"] == "row 4"
    assert (finding.example.expected, finding.example.actual) == ((0, 1, 2), (0, 2, 0))
    assert finding.bias.rms > 0


def test_a_collector_that_raises_gives_a_report():
    report = audit_collector(lambda make_env: make_env().step(0))
    assert report.verdict == "undecided"
    assert "ResetNeeded" in str(report)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b: {name: rows[:4] for name, rows in b.items()}, "prove nothing"),
        (lambda b: b | {"observations": b["observations"] / 3}, "no observation of a ScriptedEnv"),
        (lambda b: b | {"rewards": b["rewards"][1:]}, "rewards have shape"),
        (lambda b: b | {"rewards": ["a"] * 60}, "array of numbers"),
        (lambda b: None, "a batch needs"),
        (lambda b: [], "expected one batch"),
    ],
)
def test_a_batch_that_cannot_be_judged_is_refused(batch, spoil, message):
    with pytest.raises(ValueError, match=message):
        audit_batch(spoil(batch))


def rows_of(batch, index):
    return {name: np.asarray(rows)[index] for name, rows in batch.items() if rows is not None}


SAMPLE = np.random.default_rng(0).integers(60, size=200)


@pytest.mark.parametrize("flag", ["terminated", "dones"])
@pytest.mark.parametrize("index", [SAMPLE, np.arange(60), np.roll(np.arange(60), 9)])
@pytest.mark.parametrize("options", [{}, {"ordered": False}])
def test_a_replay_buffer_needs_only_the_flag_of_termination(batch, flag, index, options):
    terminated, truncated = batch.pop("terminated"), batch.pop("truncated")
    assert outcome(rows_of(batch | {flag: terminated}, index), **options) == ("correct", ())
    for wrong in (terminated | truncated, terminated & ~truncated, 0 * terminated, np.roll(terminated, 1)):
        assert not audit_batch(rows_of(batch | {flag: wrong}, index), **options).ok
    reset = {flag: terminated, "next_observations": np.roll(batch["observations"], -1, axis=0)}
    assert "reset-as-next-observation" in audit_batch(rows_of(batch | reset, index), **options).faults


def test_a_rollout_needs_both_flags(batch):
    del batch["truncated"]
    assert "declare ordered=True" in audit_batch(batch).notes[0]
    assert outcome(batch, ordered=True) == ("fault", ("truncation-ignored",))


def test_the_order_and_the_axes_are_read_from_the_rows(batch):
    assert audit_batch(rows_of(batch, SAMPLE)).ok
    assert outcome(rows_of(batch, SAMPLE), ordered=True) == ("fault", ("broken-sequence",))
    envs = iter(range(9))
    vector = vector_loop(lambda: ScriptedEnv(next(envs)), AutoresetMode.SAME_STEP, final=True)
    assert audit_batch({name: np.swapaxes(rows, 0, 1) for name, rows in vector.items()}).ok
    interleaved = {name: np.concatenate(rows) for name, rows in vector.items()}
    assert outcome(interleaved) == ("undecided", ())
    assert audit_batch(interleaved, ordered=False).ok
    assert outcome(interleaved, ordered=True) == ("fault", ("broken-sequence",))


@pytest.mark.parametrize(
    "change",
    [
        lambda b: {"rewards": b["rewards"].clip(-1, 1)},
        lambda b: {"rewards": b["rewards"].clip(-4, 4)},
        lambda b: {"rewards": b["rewards"] / 10},
        lambda b: {name: np.concatenate([rows, np.zeros_like(rows)]) for name, rows in b.items()},
    ],
)
def test_reshaped_rewards_and_unfilled_rows_are_not_accused(batch, change):
    assert outcome(batch | change(batch)) == ("undecided", ())


@pytest.mark.parametrize("new_at_reset", [False, True])
def test_an_environment_that_reuses_its_observation(new_at_reset):
    class Reuses(gym.ObservationWrapper):
        array = np.zeros(5, np.float32)

        def observation(self, observation):
            if new_at_reset and observation[2] == 0:
                self.array = observation
            self.array[:] = observation
            return self.array

    report = audit_collector(lambda make_env: single_loop(lambda: Reuses(make_env())))
    assert report.faults == ("observations-aliased",)
