"""`from_simulator`: find the state, follow every draw from every state, and test the table by real play."""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from rich.progress import Progress

from mdp_lab.arrays import Ints
from mdp_lab.envs.births import Birth
from mdp_lab.envs.blackjack import blackjack_table, is_blackjack
from mdp_lab.envs.by_id import make_env
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.gym_internals import meddler, normaliser, rewrapped, time_limit_of
from mdp_lab.envs.keepers import Keeper
from mdp_lab.envs.model_env import MDPEnv
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.envs.simulation.assembly import assemble
from mdp_lab.envs.simulation.branching import Script, Unfollowable
from mdp_lab.envs.simulation.clock_finding import find_clock, wander
from mdp_lab.envs.simulation.growth import Endless, GrowthWatch
from mdp_lab.envs.simulation.many_times import NoClock
from mdp_lab.envs.simulation.search import Search
from mdp_lab.envs.simulation.stepper import Outcome, Stepper
from mdp_lab.envs.simulation.surroundings import Surroundings
from mdp_lab.envs.simulation.trial import Contradicted, Trial
from mdp_lab.envs.simulation.tripwires import Revised
from mdp_lab.envs.special_kinds import CHANCE
from mdp_lab.model.mdp import DEFAULT_GAMMA, MDP
from mdp_lab.reporting.progress import progress_bar
from mdp_lab.validation import fraction, shown, whole_number

Env: TypeAlias = gym.Env[Any, Any]

SAMPLED_STARTS = 200
TRIAL_STEPS = 4_000, 20_000  # Between these, ten for each pair.
QUIET_SECONDS = 3
DRAW_ADVICE = (
    "A table needs finitely many outcomes, drawn from self.np_random or another of NumPy's or Python's "
    "generators. deep.check can sample the environment instead"
)


@dataclass(frozen=True)
class _Request:
    describe: Callable[[Any], Any] | None
    seeds: Sequence[int] | None
    use_info: bool
    max_states: int | None
    keep_limits: bool = False


def from_simulator(
    env: str | Env | Callable[[], Env],
    /,
    gamma: float = DEFAULT_GAMMA,
    state: Callable[[Any], Any] | None = None,
    seeds: Iterable[int] | None = None,
    mask_actions: bool = False,
    max_states: int | None = None,
    **options: Any,
) -> MDP:
    """The exact model of an environment with discrete actions and finitely many reachable states.

    `env` is an id, an environment, which is left as it was, or a function that makes one; `options` go to
    `gym.make` or to the function. `state(env)` gives the state, if the environment holds more than matters.
    With `seeds`, episodes start as `reset(seed=...)` starts them. `mask_actions` takes the legal actions from
    `info["action_mask"]`. `max_states` is 200,000 by default, not counting the copies that a clock makes.
    Raises `NoTableError`, with the cause, if no table can be vouched for.

    >>> from_simulator("FrozenLake-v1")
    FrozenLake-v1: 16 states, 4 actions, 148 outcomes, 16 observations, gamma 0.99
    """
    gamma = fraction(gamma, "gamma")
    if state is not None and not callable(state):
        raise ValueError(f"state must be a function of the environment, not {shown(state)}")
    limit = None if max_states is None else whole_number(max_states, "max_states")
    request = _Request(state, _checked_seeds(seeds), mask_actions, limit)
    with ExitStack() as stack:
        first, second = _two_copies(env, options, stack)
        name = first.spec.id if first.spec else type(first.unwrapped).__name__
        try:
            return replace(_tested_model(first, second, request, name), gamma=gamma)
        except Unfollowable as error:
            problem = f"{error}{_line(error)}. {DRAW_ADVICE}"
        except Unsaveable as error:
            problem = (
                f"its state cannot be saved: {error}. Keep the state in numbers, lists, arrays and objects"
            )
        except Contradicted as error:
            copies = "; or its copies differ, and you can pass one itself" * (first is not second)
            problem = (
                f"real play contradicts the table: {error}. It may draw from a generator that cannot "
                f"be reached, or seed one with a constant, or carry something between episodes{copies}"
            )
        except NoTableError as error:
            raise NoTableError(f"cannot tabulate {name}: {error}") from error.__cause__
    raise NoTableError(f"cannot tabulate {name}: {problem}")


def _tested_model(env: Env, other: Env, request: _Request, name: str) -> MDP:
    if (wrapper := normaliser(env)) is not None:
        raise NoTableError(f"the statistics of {type(wrapper).__name__} change for ever; leave it off")
    limit = None if request.keep_limits else time_limit_of(env)
    try:
        mdp, groups, seeds = _model(env, request, name=name, time_limit=limit)
        steps = int(np.clip(10 * mdp.n_actions * groups.max(), *TRIAL_STEPS))
        with _left_as_it_was(other):
            Trial(other, mdp, groups, request.use_info).play(steps, seeds)
    except (Endless, Contradicted) as error:
        # A wrapper that shows the time, or acts on a truncation, makes the limit part of the task.
        if limit and (error.shows if isinstance(error, Endless) else meddler(env) is not None):
            return _tested_model(env, other, replace(request, keep_limits=True), name)
        raise
    return mdp


def _model(env: Env, request: _Request, **labels: Any) -> tuple[MDP, Ints, Sequence[int] | None]:
    """The model, its states' groups, and the seeds that it starts from, if reset was not enumerated."""
    space = env.observation_space
    with ExitStack() as stack:
        core = env.unwrapped
        if is_blackjack(core) and request.describe is None and request.seeds is None:
            core = MDPEnv(blackjack_table(core))  # The same game, with no hidden card in its state.
        bare = stack.enter_context(rewrapped(env, core, request.keep_limits))
        stepper = Stepper(bare, request.describe, request.use_info, stack)
        explorer = _Explorer(stepper, request, stack.enter_context(_progress(labels["name"])))
        try:
            search = explorer.search()
        except (NoTableError, Unsaveable):
            raise
        except Exception as error:
            raise NoTableError(
                f"it raised {type(error).__name__}: {error}{_line(error)}. If some actions are illegal, give "
                "it action_masks(), or pass mask_actions=True"
            ) from error
    seeds, j_over = explorer.seeds, None
    if seeds is not None:
        kind = "sampled starts" if request.seeds is None else "seeds"
        j_over = f"the start from seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds):,} {kind}"
    return *assemble(search, space, j_over=j_over, **labels), seeds


class _Explorer:
    """Searches, and begins again whenever a guess about the state, the clock or the starts proves wrong."""

    def __init__(self, stepper: Stepper, request: _Request, show: Callable[[Search], None]) -> None:
        self.stepper, self.request, self.show = stepper, request, show
        self.seeds, self.may_have_clock = request.seeds, True

    def search(self) -> Search:
        while True:
            with suppress(Revised):
                return self._attempt()

    def _attempt(self) -> Search:
        stepper, watch = self.stepper, GrowthWatch(self.request.max_states)
        stepper.clock = None
        stepper.live.begin()
        few = [one.then for one in stepper.seeded_starts((self.seeds or range(4))[:4]) if one.then]
        with stepper.outside.scripted():
            moves = wander(stepper, few)
        stepper.live.suspect_tallies([state for move in moves for state in move])
        starts = self._starts()

        def report(search: Search) -> None:
            watch(search)
            self.show(search)

        with stepper.outside.scripted():
            if self.may_have_clock:
                try:
                    stepper.clock = find_clock(stepper, [one.then for one in starts if one.then], moves)
                    if stepper.clock:
                        (search := Search(stepper, starts)).run(report)
                        return search
                except NoTableError:
                    raise
                except (NoClock, Unfollowable, Exception):  # It may be at a time that no episode reaches.
                    self.may_have_clock = False
                    with suppress(Revised):
                        stepper.live.check()
                    raise Revised from None
            (search := Search(stepper, starts)).run(report)
        return search

    def _starts(self) -> dict[Outcome, float]:
        if self.seeds is None:
            try:
                with self.stepper.outside.scripted():
                    return self.stepper.starts()
            except (Unfollowable, Exception):  # A fault of its own comes again with a real generator.
                self.seeds = range(SAMPLED_STARTS)
        return self.stepper.seeded_starts(self.seeds)


def _checked_seeds(seeds: Iterable[int] | None) -> list[int] | None:
    if seeds is None:
        return None
    listed = [whole_number(seed, "a seed", least=0) for seed in seeds] if isinstance(seeds, Iterable) else []
    if not listed:
        raise ValueError(f"seeds must list at least one, such as range(20), not {shown(seeds)}")
    return listed


def _two_copies(env: Any, options: dict[str, Any], stack: ExitStack) -> tuple[Env, Env]:
    """One to search and one to play in. An environment that is already made serves as both."""
    if isinstance(env, gym.Env) and options:
        raise ValueError(f"options go with an id, not with an environment already made: {', '.join(options)}")
    copies = []
    for _ in range(2):
        try:
            made = (
                make_env(env, options) if isinstance(env, str) else env(**options) if callable(env) else env
            )
        except TypeError as error:
            raise ValueError(f"cannot make the environment: {error}") from error
        if not isinstance(made, gym.Env):
            raise NoTableError(f"expected a Gymnasium id or a single environment, not {type(made).__name__}")
        copies.append(made if made is env else stack.enter_context(closing(made)))
    stack.enter_context(_left_as_it_was(copies[0]))
    return copies[0], copies[1]


@contextmanager
def _left_as_it_was(env: Env) -> Iterator[None]:
    positions = [(one, CHANCE.position(one)) for one in Surroundings(env, Script()).generators]
    keeper = Keeper(Birth(env), own=False)
    snapshot = keeper.save()
    try:
        yield
    finally:
        with suppress(Unsaveable):  # Then the search has refused it too.
            keeper.restore(snapshot)
        for generator, position in positions:
            CHANCE.move(generator, position)


@contextmanager
def _progress(name: str) -> Iterator[Callable[[Search], None]]:
    """A bar of the states that have been stepped out of those found, once the search has run for a while."""
    begun, bars = time.monotonic(), list[Progress]()
    with ExitStack() as stack:

        def show(search: Search) -> None:
            if time.monotonic() - begun < QUIET_SECONDS:
                return
            if not bars:
                bars.append(stack.enter_context(progress_bar()))
                bars[0].add_task(f"States of {name}")
            bars[0].update(bars[0].task_ids[0], completed=len(search.rows), total=len(search.situations))

        yield show


def _line(error: BaseException) -> str:
    """Where in the simulator's own code it happened."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("mdp_lab", "numpy", "random", "contextlib", "functools", "copy"):
            return f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return ""
