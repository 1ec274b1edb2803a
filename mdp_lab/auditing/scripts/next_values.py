"""Every way in which a Q target might value the next state, from the calls that came before an update."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.auditing.scripts.record import Call
from mdp_lab.auditing.scripts.timeline import Timeline
from mdp_lab.auditing.scripts.updates_seen import Output, Training

RECENT_CALLS, CALLS_OF_A_NET = 64, 3
SATURATED = 0.995  # Beyond it, float32 cannot tell what a squashed action was drawn as.
Key = tuple[str, int]  # A network, and how many of its calls came later.
Read = Callable[[Key], Floats]
Terms = Callable[[list[Floats], Floats], list[Floats]]  # Of some calls' outputs, and the actions taken.


class Rule(NamedTuple):
    """A way to value a state, from what the calls `keys` gave for it."""

    text: str
    keys: tuple[Key, ...]
    combine: Terms
    fault: str = ""

    def terms(self, read: Read, taken: Floats) -> list[Floats]:
        """A value, and then what a soft value may add multiples of."""
        return self.combine([read(key) for key in self.keys], taken)


class Lookup:
    """What the recent calls gave, for each row of some regressions."""

    def __init__(self, training: Training, outputs: Sequence[Output], is_normalised: bool) -> None:
        self.training, self.outputs, self.is_normalised = training, outputs, is_normalised
        times = np.sort(training.timeline.times)
        self.windows = []
        self.sources: list[dict[Key, tuple[Ints, Floats]]] = []
        for output in outputs:
            time = output.backward.time
            window = training.calls_between(int(times[np.searchsorted(times, time) - 1]), time)[
                -RECENT_CALLS:
            ]
            self.windows.append(window)
            self.sources.append(self._sources(window))
        self.widths = {key: table.shape[1] for sources in self.sources for key, (_, table) in sources.items()}

    def _sources(self, window: list[Call]) -> dict[Key, tuple[Ints, Floats]]:
        timeline, later = self.training.timeline, Counter[str]()
        sources = {}
        for index, call in reversed(list(enumerate(window))):
            width = call.outputs.shape[1]
            is_q = width == timeline.spaces.action_size if timeline.is_discrete else call.actions is not None
            if is_q and later[call.net] < CALLS_OF_A_NET and (timeline.is_discrete or width == 1):
                table = call.outputs.astype(float)
                if call.actions is not None:
                    table = np.column_stack([table, *self._density(window[:index], call), call.actions])
                sources[call.net, later[call.net]] = self.training.matcher.rows(call), table
                later[call.net] += 1
        return sources

    def _density(self, earlier: list[Call], critic: Call) -> tuple[Floats, Floats]:
        """The two parts of the log density of a critic's actions: the Gaussian's, and the squashing's."""
        assert critic.actions is not None
        timeline = self.training.timeline
        actors = [call for call in earlier if np.array_equal(call.observations, critic.observations)]
        actor = gaussian_among(actors, timeline)
        if not actor:
            return np.zeros(len(critic.actions)), np.zeros(len(critic.actions))
        squashed, noise, deviations = unsquash(timeline, actor, critic.actions, self.is_normalised)
        return (-(noise**2) / 2 - np.log(deviations)).sum(1), -np.log1p(-(squashed**2)).sum(1)

    def reader(self, wanted: Ints) -> Read:
        """Read a source at one observation for each row: NaN if it was not given that one.

        A state can recur in a batch with other noise, so a row's own position counts first.
        """
        parts = np.split(wanted, np.cumsum([len(output.rows) for output in self.outputs])[:-1])
        cache: dict[Key, Floats] = {}

        def read(key: Key) -> Floats:
            if key not in cache:
                cache[key] = np.vstack(
                    [look(s, key, part) for s, part in zip(self.sources, parts, strict=True)]
                )
            return cache[key]

        def look(sources: dict[Key, tuple[Ints, Floats]], key: Key, part: Ints) -> Floats:
            if key not in sources:
                return np.full((len(part), self.widths[key]), np.nan)
            rows, table = sources[key]
            where = np.full(self.training.timeline.size + 1, -1)
            where[rows] = np.arange(len(rows))
            found = where[part]
            if len(rows) == len(part):
                found = np.where(rows == part, np.arange(len(rows)), found)
            return np.where(((found >= 0) & (part >= 0))[:, None], table[found], np.nan)

        return read


def gaussian_among(calls: Sequence[Call], timeline: Timeline) -> list[Call]:
    """The latest Gaussian or, for one that is written by hand, the layers of its means and log deviations."""
    size, calls = timeline.spaces.action_size, [call for call in calls if call.actions is None]
    if wide := [call for call in calls if call.outputs.shape[1] == 2 * size]:
        return [max(reversed(wide), key=lambda call: call.kind == "gaussian")]
    pair = [call for call in calls if call.outputs.shape[1] == size][-2:]
    return pair if len({call.net for call in pair}) == 2 else []


def unsquash(
    timeline: Timeline, actor: Sequence[Call], actions: Floats, is_normalised: bool
) -> tuple[Floats, Floats, Floats]:
    """For a = tanh(mean + deviation x noise): a, the noise and the deviation. NaN where a is saturated."""
    means, spreads = np.hsplit(np.hstack([call.outputs for call in actor]).astype(float), 2)
    deviations = spreads if actor[0].kind == "gaussian" else np.exp(spreads)
    squashed = actions.astype(float) if is_normalised else timeline.normalised(actions.astype(float))
    squashed = np.where(np.abs(squashed) < SATURATED, squashed, np.nan)
    return squashed, (np.arctanh(squashed) - means) / deviations, deviations


def rules(keys: Sequence[Key], is_discrete: bool) -> Iterator[Rule]:
    """The sound ones come first."""
    singles = [(key,) for key in keys]
    several = [*combinations(keys, 2), *([tuple(keys)] if len(keys) > 2 else [])]
    if not is_discrete:
        for text, pool, fault in ("lower", np.min, ""), ("mean", np.mean, ""), ("higher", np.max, "unknown"):
            yield from (
                Rule(f"the {text} of {len(g)} critics", g, partial(_pooled, pool), fault) for g in several
            )
            if pool is np.min:
                yield from (Rule("one critic", g, partial(_pooled, pool)) for g in singles)
        return
    yield from (Rule("the greatest Q", g, _greatest) for g in singles)
    yield from (Rule("the greatest Q of the lower critic", g, _greatest) for g in several)
    double = "one network's Q of another's best action (double DQN)"
    yield from (Rule(double, pair, partial(_chosen, np.argmax)) for pair in permutations(keys, 2))
    for g in (*singles, *several):
        yield from (Rule("the policy's mean of Q", (*g, key), _expected) for key in keys if key not in g)
    wrong: dict[str, Terms] = {
        "the least Q": lambda tables, _: [tables[0].min(1)],
        "the mean of Q over actions": lambda tables, _: [tables[0].mean(1)],
        "Q of the action that was just taken": lambda tables, taken: [_at(tables[0], taken[:, 0])],
        "Q of the action that was taken next": lambda tables, taken: [_at(tables[0], taken[:, 1])],
        "Q of the action that is best at the state before": lambda tables, taken: [
            _at(tables[0], taken[:, 2])
        ],
        "Q of the first action": lambda tables, _: [tables[0][:, 0]],
    }
    yield from (Rule(text, g, terms, "wrong-next-action") for text, terms in wrong.items() for g in singles)
    for pair in permutations(keys, 2):
        yield Rule(
            "one network's Q of another's worst action",
            pair,
            partial(_chosen, np.argmin),
            "wrong-next-action",
        )


def _pooled(pool: Callable[..., Floats], tables: list[Floats], _: Floats) -> list[Floats]:
    return [pool([table[:, 0] for table in tables], axis=0), *tables[0][:, 1:3].T]


def _greatest(tables: list[Floats], _: Floats) -> list[Floats]:
    return [np.min(tables, axis=0).max(1)]


def _chosen(choose: Callable[..., Ints], tables: list[Floats], _: Floats) -> list[Floats]:
    return [_at(tables[0], np.where(np.isnan(tables[1][:, 0]), np.nan, choose(tables[1], axis=1)))]


def _expected(tables: list[Floats], _: Floats) -> list[Floats]:
    logs = tables[-1] - np.logaddexp.reduce(tables[-1], axis=1, keepdims=True)
    return [(np.exp(logs) * np.min(tables[:-1], axis=0)).sum(1), (np.exp(logs) * logs).sum(1)]


def _at(table: Floats, columns: Floats) -> Floats:
    picked = table[np.arange(len(table)), np.nan_to_num(columns).astype(int)]
    return np.where(np.isnan(columns), np.nan, picked)
