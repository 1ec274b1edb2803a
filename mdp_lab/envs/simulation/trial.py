"""Test a model against real play, which uses no stand-in and no saved state.

Only observations, rewards, endings and masks are read. A belief over the model's states gives each of them a
probability. What happens must be possible, and must happen about as often as those probabilities add up to.
"""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.envs.births import named_layers, walk
from mdp_lab.envs.fidelity import SURPRISE, NoTableError
from mdp_lab.envs.keepers import reseed
from mdp_lab.envs.simulation.action_menu import ActionMenu
from mdp_lab.envs.simulation.branching import Script
from mdp_lab.envs.simulation.stepper import seed_all
from mdp_lab.envs.simulation.surroundings import Surroundings
from mdp_lab.model.mdp import MDP
from mdp_lab.model.observation_spaces import fitted
from mdp_lab.model.observations import key_of

Belief: TypeAlias = dict[int, float]
# Observation, reward, and legal actions: none at the end.
Sight: TypeAlias = tuple[int, float, tuple[int, ...]]

MOST_ROWS = 150_000  # Read by all beliefs together.
MOST_WALKED = 100_000  # Objects looked through for generators, in all episodes from seeds.


class Contradicted(NoTableError):
    """Real play did what the table does not."""


class Trial:
    """States with the same `group` count as one when play seeks the pairs that it has tried least."""

    def __init__(self, env: gym.Env[Any, Any], mdp: MDP, group: Ints, use_info: bool = False) -> None:
        self.env, self.mdp, self.group, self.menu = env, mdp, group, ActionMenu(env, use_info)
        self.numbers = {key_of(one): number for number, one in enumerate(mdp.observations.distinct)}
        self.tries: Counter[tuple[int, int]] = Counter()
        self.seen: Counter[Hashable] = Counter()
        self.expected: defaultdict[Hashable, float] = defaultdict(float)
        self.rng, self.rows_read = random.Random(0), 0
        first = np.flatnonzero(mdp.initial).tolist()
        self.starts = self._forecast((state, mdp.initial[state], 0.0, False) for state in first)

    def play(self, steps: int, seeds: Sequence[int] | None) -> None:
        longest, left = steps // 2, steps
        for observation, info in self._episodes(seeds):
            left -= self._episode(observation, info, min(longest, left))
            if left <= 0 or self.rows_read > MOST_ROWS:
                break
        self._judge()

    def _episodes(self, seeds: Sequence[int] | None) -> Iterator[tuple[Any, dict[str, Any]]]:
        generators = Surroundings(self.env, Script()).generators
        for seed in seeds or [0]:
            seed_all(generators, seed)
            yield self.env.reset(seed=seed)
        while seeds is None:
            yield self.env.reset()
        self._judge()  # Before new seeds could hide that it always seeds itself alike.
        rng, size = np.random.default_rng(0), sum(1 for _ in walk(named_layers(self.env)))
        for seed in itertools.islice(itertools.cycle(seeds), MOST_WALKED // size):
            seed_all(generators, seed)
            start = self.env.reset(seed=seed)
            seed_all(generators, int(rng.integers(2**32)))
            reseed(self.env, rng)
            yield start

    def _episode(self, observation: Any, info: dict[str, Any], longest: int) -> int:
        mdp, sight = self.mdp, (self._number(observation), 0.0, self.menu.legal(info))
        if sight not in self.starts:
            raise Contradicted(f"reset gave {observation!r:.200}, which is no start of the table")
        belief = self._update(self.starts, sight, ("reset",))
        for step in range(1, longest + 1):
            before, group = sight[0], int(self.group[max(belief, key=belief.__getitem__)])
            action = min(sight[2], key=lambda one: self.tries[group, one] + 2 * self.rng.random())
            self.tries[group, action] += 1
            forecast = self._forecast(self._rows(belief, action))
            observation, reward, terminated, truncated, info = self.env.step(self.menu[action])
            legal = () if terminated or truncated else self.menu.legal(info)
            sight = self._number(observation), float(np.asarray(reward).item()), legal
            if step == mdp.time_limit and not terminated:
                if truncated and any(one[:2] == sight[:2] for one in forecast):
                    return step
                forecast = {}
            if sight not in forecast:
                raise Contradicted(
                    f"at step {step}, action {action} gave reward {sight[1]!r}, "
                    f"terminated {bool(terminated)}, truncated {bool(truncated)} and "
                    f"observation {observation!r:.200}, which the table rules out"
                )
            belief = self._update(forecast, sight, (f"action {action}", before))
            if not legal:
                return step
        return longest

    def _rows(self, belief: Belief, action: int) -> Iterator[tuple[int, float, float, bool]]:
        mdp = self.mdp
        for state, weight in belief.items():
            pair = state * mdp.n_actions + action
            span = slice(*mdp.offsets[pair : pair + 2].tolist())
            columns = (
                mdp.next_state[span],
                weight * mdp.probability[span],
                mdp.reward[span],
                mdp.terminated[span],
            )
            yield from zip(*(column.tolist() for column in columns), strict=True)

    def _forecast(self, rows: Iterable[tuple[int, float, float, bool]]) -> dict[Sight, Belief]:
        """For each thing that may be seen next, the probability of seeing it and of being in each state."""
        mdp, forecast = self.mdp, dict[Sight, Belief]()
        for state, probability, reward, is_over in rows:
            self.rows_read += 1
            legal = self.menu.all if mdp.mask is None else tuple(np.flatnonzero(mdp.mask[state]).tolist())
            belief = forecast.setdefault(
                (mdp.observations.ids.item(state), reward, () if is_over else legal), {}
            )
            belief[state] = belief.get(state, 0.0) + probability
        return forecast

    def _update(self, forecast: dict[Sight, Belief], sight: Sight, context: tuple[Any, ...]) -> Belief:
        if len(forecast) > 1:
            self.rows_read += len(forecast)
            for rank, (one, belief) in enumerate(forecast.items()):
                probability = sum(belief.values())
                # The second key pools all states, and so shows a small error that they share.
                for key in (*context, one), (context[0], rank, round(probability, 2)):
                    self.expected[key] += probability
                    self.seen[key] += one == sight
        total = sum(forecast[sight].values())
        return {state: weight / total for state, weight in forecast[sight].items() if weight}

    def _judge(self) -> None:
        for key, expected in self.expected.items():
            count = self.seen[key]
            if (count and count * math.log(count / max(expected, 1e-300))) - count + expected > SURPRISE:
                raise Contradicted(
                    f"an outcome of {key[0]} came {count:,} times where the table expects {expected:,.1f}"  # type: ignore[index]
                )

    def _number(self, observation: Any) -> int:
        if (key := key_of(observation)) not in self.numbers:
            try:
                self.numbers[key] = self.numbers[key_of(fitted(observation, self.mdp.observation_space))]
            except (ValueError, TypeError, LookupError):
                return -1
        return self.numbers[key]
