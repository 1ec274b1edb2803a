"""What stands in for the script's environment. Its observations all differ, and its episodes are short."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import gymnasium as gym
import numpy as np

from mdp_lab.auditing.scripts.child.probe_observations import Observations, scrambled
from mdp_lab.auditing.scripts.record import SIGNATURE, Array, Emitted, Ending, Journal, Spaces

MOST_PROBES = 16_384
GOES_ON, TERMINATES, TRUNCATES, BOTH = range(4)
LENGTHS = (6, 4, 9, 3, 7, 3, 12, 5, 2, 8, 4)
ENDINGS = (TERMINATES, TRUNCATES, TERMINATES, BOTH, TRUNCATES)
USUAL_ROLLOUT = 128
PROBE_STRIDE = 32_771
RECENT = 4096


class Stage:
    """What the probes share with the taps, and with the workers that the script forks."""

    current: ClassVar["Stage"]  # A probe that is pickled for a worker must not take a stage with it.

    def __init__(
        self, journal: Journal, stop: Callable[[Ending], NoReturn], at_limit: bool, digit: int
    ) -> None:
        self.journal, self.stop, self.at_limit, self.digit = journal, stop, at_limit, digit
        self.spaces: Spaces | None = None
        self.stepped: list[float] = []  # The rewards given since a wrapper's step began.
        self._probes = multiprocessing.Value("i", 0)
        # For each probe: its steps and its calls, then both as they stood at the first update.
        self.counts = np.frombuffer(multiprocessing.RawArray("q", 4 * MOST_PROBES), np.int64).reshape(-1, 4)
        self._serial = multiprocessing.Value("q", 0)
        self._recent = np.frombuffer(multiprocessing.RawArray("f", RECENT * SIGNATURE), np.float32).reshape(
            RECENT, -1
        )

    def install(self) -> None:
        Stage.current = self
        make, make_vec = gym.make, gym.make_vec

        def make_probe(id: Any, *args: Any, **options: Any) -> Any:
            if options.get("render_mode") == "human":
                options["render_mode"] = None
            env = make(id, *args, **options)
            if self.spaces is None:
                self.spaces = self._describe(env)
                self.journal.write(self.spaces)
            probe, limit = ProbeEnv(env), env.spec and env.spec.max_episode_steps
            return gym.wrappers.TimeLimit(probe, limit) if limit else gym.wrappers.OrderEnforcing(probe)

        def make_probes(id: Any, num_envs: int = 1, vectorization_mode: Any = None, *a: Any, **k: Any) -> Any:
            is_async = vectorization_mode in ("async", gym.VectorizeMode.ASYNC)
            return make_vec(id, num_envs, "async" if is_async else "sync", *a, **k)

        for module in (gym, gym.envs, gym.envs.registration):
            vars(module).update(make=make_probe, make_vec=make_probes)

    def enrol(self) -> int:
        with self._probes.get_lock():
            self._probes.value += 1
            return int(self._probes.value - 1) % MOST_PROBES

    def observe(self, observations: Observations, rng: np.random.Generator) -> tuple[Any, Array]:
        with self._serial.get_lock():
            serial = self._serial.value
            observation, signature = observations.draw(rng, serial, self.digit)
            self._recent[serial % RECENT, : len(signature)] = signature
            self._serial.value = serial + 1
        return observation, signature

    def recent_signatures(self) -> dict[bytes, int]:
        """Each with its observation's serial number."""
        assert self.spaces is not None
        count, recent = self._serial.value, self._recent[:, : self.spaces.mark.size]
        return {recent[serial % RECENT].tobytes(): serial for serial in range(max(0, count - RECENT), count)}

    @property
    def probes(self) -> int:
        return int(self._probes.value)

    @property
    def steps(self) -> int:
        return int(self.counts[: self.probes, 0].sum())

    @property
    def active_probes(self) -> int:
        return int(np.count_nonzero(self.counts[: self.probes, 0]))

    def mark_rollout(self) -> None:
        """The first rollout has just ended, so each probe knows where the next ones will."""
        self.counts[:, 2:] = self.counts[:, :2]

    def known_spaces(self) -> Spaces | None:
        """The environments may all have been made in workers."""
        if self.spaces is None and self.probes:
            self.spaces = next(iter(self.journal.read_back().all(Spaces)), None)
        return self.spaces

    def _describe(self, env: gym.Env[Any, Any]) -> Spaces:
        seen, acts = Observations(env.observation_space), env.action_space
        name, limit = (env.spec.id, env.spec.max_episode_steps) if env.spec else ("the environment", None)
        if seen.mark is None or not isinstance(acts, gym.spaces.Box | gym.spaces.Discrete):
            reason = (
                f"{name} has {type(env.observation_space).__name__} observations and {type(acts).__name__} "
                "actions. An audit needs Box or Discrete ones, though observations may be in a Dict or a "
                "Tuple. Run the script on such an environment, as CartPole-v1 or Pendulum-v1."
            )
            self.stop(Ending("unreadable", reason))
        if isinstance(acts, gym.spaces.Discrete):
            return Spaces(name, seen.size, seen.mark, int(acts.n), None, None, limit)
        return Spaces(name, seen.size, seen.mark, acts.low.size, acts.low.ravel(), acts.high.ravel(), limit)


class ProbeEnv(gym.Env[Any, Any]):
    """It has the real one's spaces and attributes. Its rewards are random, and actions change nothing."""

    def __init__(self, real: gym.Env[Any, Any]) -> None:
        self._real = real
        self.observation_space, self.action_space = real.observation_space, real.action_space
        self.metadata, self.render_mode, self.spec = real.metadata, real.render_mode, real.spec
        self._observations = Observations(real.observation_space)
        self._owner = 0

    def __getattr__(self, name: str) -> Any:
        if name in ("_real", "env") or name.startswith("__"):
            raise AttributeError(name)
        return self._real.get_wrapper_attr(name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        stage = Stage.current
        if self._owner != id(self):  # A copy is a new probe.
            self._owner, self._index = id(self), stage.enrol()
            self._rng = np.random.default_rng(self._index)
            self._episode = self._index
        else:
            stage.counts[self._index, 1] += 1
        self._episode, self._age = self._episode + 1, 0
        return self._emit(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        stage = Stage.current
        stage.counts[self._index, :2] += 1
        self._age += 1
        ending = self._ending(stage)
        # A wrapper's work is looked up by the reward, so they must differ.
        serial = int(stage.counts[self._index, 0]) + self._index * PROBE_STRIDE
        reward = (scrambled(serial) + 0.5) / 2**23 - 0.5
        stage.stepped.append(reward)
        flags = ending in (TERMINATES, BOTH), ending in (TRUNCATES, BOTH)
        taken = np.array(action.tolist() if hasattr(action, "tolist") else action, float).ravel()
        return self._emit(taken, reward, *flags), reward, *flags, {}

    def render(self) -> Any:
        return np.zeros((16, 16, 3), np.uint8) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._real.close()

    def _ending(self, stage: Stage) -> int:
        length = LENGTHS[self._episode % len(LENGTHS)]
        if self.spec and self._age == self.spec.max_episode_steps:
            return TRUNCATES
        if stage.at_limit:
            return TERMINATES * (self._age >= length and self._episode % 4 > 0)
        # No episode has one step only: a sound script may divide by the deviation of an episode's returns.
        if (forced := self._at_rollout_end(stage, 0)) is not None:
            return forced * (self._age > 1)
        if self._at_rollout_end(stage, 1):
            return GOES_ON
        return ENDINGS[self._episode % len(ENDINGS)] * (self._age >= length)

    def _at_rollout_end(self, stage: Stage, ahead: int) -> int | None:
        """Rollouts end on each kind of step in turn. Some vector environments count a reset as a step."""
        steps, calls, first_steps, first_calls = stage.counts[self._index].tolist()
        for count, period in (steps + ahead, first_steps), (calls + ahead, first_calls):
            if first_steps >= 2 * max(LENGTHS) and count % period == 0:
                return int(count // period - 1 + self._index) % 3
            if not first_steps and count % USUAL_ROLLOUT == 0:
                return self._index % 3
        return None

    def _emit(self, *step: Any) -> Any:
        observation, signature = Stage.current.observe(self._observations, self._rng)
        Stage.current.journal.write(Emitted(time.monotonic_ns(), self._index, signature, *step))
        return observation
