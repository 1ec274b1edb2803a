"""An MDP as a Gymnasium environment. Importing this registers the zoo as `mdp_lab/<name>-v0`."""

import copy
import math
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from mdp_lab.arrays import Bools, Floats
from mdp_lab.model.grid import WALL
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.reporting.display import printable
from mdp_lab.validation import one_of, shown, whole_number
from mdp_lab.zoo import catalogue

AGENT = "@"
COLOURS = {AGENT: (0, 114, 178), WALL: (128, 128, 128), "G": (0, 158, 115), "H": (0, 0, 0), "C": (0, 0, 0)}
FLOOR_COLOUR = 240, 240, 240
FRAME = 256  # Pixels, about, on a picture's longer side.


class LegalActions(gym.spaces.Discrete):
    """`sample()` keeps to `mask`, which the environment sets, so that random play takes no illegal step."""

    mask: NDArray[np.int8] | None = None

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if probability is not None:
            return super().sample(mask, probability)
        return super().sample(self.mask if mask is None else mask)


class MDPEnv(gym.Env[Any, Any]):
    """Observations are `mdp.observations`. `reset(options={"state": s})` starts anywhere, by index or name.

    An illegal action is an error. A model that has some puts `action_masks()` in `info["action_mask"]` too.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, mdp: MDP, time_limit: int | None = None, render_mode: str | None = None) -> None:
        require_mdp(mdp)
        one_of(render_mode, "render_mode", None, *self.metadata["render_modes"])
        self.mdp = mdp
        self.time_limit = None if time_limit is None else whole_number(time_limit, "time_limit")
        self.render_mode = render_mode
        self.observation_space = copy.deepcopy(mdp.observation_space)  # Sampling from it changes it.
        self.action_space = (gym.spaces.Discrete if mdp.mask is None else LegalActions)(mdp.n_actions)
        self.state: int | None = None
        self.clock = 0
        self._cumulative_initial = mdp.initial.cumsum()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"state"}:
            raise ValueError(f"reset's only option is 'state', not {shown(unknown.pop())}")
        self.state = (
            self.mdp.state_index(options["state"]) if options else self._draw(self._cumulative_initial)
        )
        self.clock = 0
        return self._shown(self.state)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if self.state is None:
            raise gym.error.ResetNeeded("call reset before step")
        if type(action) is not int or not 0 <= action < mdp.n_actions:
            action = mdp.action_index(action.item() if hasattr(action, "item") else action)
        if mdp.mask is not None and not mdp.mask[self.state, action]:
            raise ValueError(
                f"action {mdp.action_label(action)} is illegal in state {mdp.state_label(self.state)}; "
                "action_masks() gives the legal ones"
            )
        pair = self.state * mdp.n_actions + action
        row, end = mdp.offsets[pair : pair + 2].tolist()
        if end - row > 1:
            row += self._draw(mdp.probability[row:end].cumsum())
        self.state = int(mdp.next_state[row])
        self.clock += self.time_limit is not None  # With no limit, it would be a state that grows for ever.
        truncated = self.time_limit is not None and self.clock >= self.time_limit
        observation, info = self._shown(self.state)
        return observation, float(mdp.reward[row]), bool(mdp.terminated[row]), truncated, info

    def action_masks(self) -> Bools:
        """Which actions are legal now, [A], as sb3-contrib's MaskablePPO asks."""
        if self.state is None:
            raise gym.error.ResetNeeded("call reset before action_masks")
        return np.array(self.mdp.legal[self.state])

    def render(self) -> Any:
        """The map with the agent on it. With no map, the state's label, or a picture with a cell each."""
        if self.render_mode is None or self.state is None:
            return None
        mdp, side = self.mdp, math.ceil(math.sqrt(self.mdp.n_states))
        if mdp.grid is None:
            marks = np.where(np.arange(side**2) == self.state, AGENT, ".").reshape(side, side)
        else:
            marks = mdp.grid.marks.copy()
            marks[tuple(mdp.grid.cells[self.state : self.state + 1].T)] = AGENT  # A death state has no cell.
        if self.render_mode == "rgb_array":
            return _picture(marks)
        if mdp.grid is None or self.state >= len(mdp.grid.cells):
            return f"state {mdp.state_label(self.state)}\n"
        return "".join(printable("".join(row)) + "\n" for row in marks)

    @property
    def initial_state_distrib(self) -> Floats:
        return self.mdp.initial

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """A copy of the table in the toy-text layout, for code that expects one. Illegal pairs are absent."""
        mdp = self.mdp
        columns = mdp.probability, mdp.next_state, mdp.reward, mdp.terminated
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        is_legal = mdp.legal.ravel()
        spans = map(slice, mdp.offsets[:-1][is_legal], mdp.offsets[1:][is_legal])
        return {
            state: {action: rows[next(spans)] for action in np.flatnonzero(legal).tolist()}
            for state, legal in enumerate(mdp.legal)
        }

    def _shown(self, state: int) -> tuple[Any, dict[str, Any]]:
        """The observation and the info."""
        mdp = self.mdp
        info = {} if mdp.mask is None else {"action_mask": mdp.mask[state].astype(np.int8)}
        if isinstance(self.action_space, LegalActions):
            self.action_space.mask = info["action_mask"].copy()
        return state if mdp.observed is None else mdp.observed[state], info

    def _draw(self, cumulative: Floats) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))


def to_gym(mdp: MDP, time_limit: int | None = None, render_mode: str | None = None) -> MDPEnv:
    """An environment that steps through `mdp`, and truncates after `time_limit` steps if that is given.

    It can be pickled, and renders as `ansi` or `rgb_array`. `action_masks()` and `info["action_mask"]` give
    the legal actions, and a step with another is an error. `action_space.sample()` keeps to them. Gymnasium's
    checker draws one action before it resets, so it passes where all starts allow the same actions.
    """
    env = MDPEnv(mdp, time_limit, render_mode)
    arguments = {"mdp": mdp, "render_mode": render_mode}
    env.spec = EnvSpec(
        "mdp_lab/model-v0", f"{__name__}:MDPEnv", max_episode_steps=env.time_limit, kwargs=arguments
    )
    return env


def zoo_env(name: str, render_mode: str | None = None, **options: Any) -> MDPEnv:
    """What `gym.make` calls for a zoo id."""
    return MDPEnv(catalogue.make(name, **options), render_mode=render_mode)


def _picture(marks: NDArray[np.str_]) -> NDArray[np.uint8]:
    cells = np.full((*marks.shape, 3), FLOOR_COLOUR, dtype=np.uint8)
    for mark, colour in COLOURS.items():
        cells[marks == mark] = colour
    pixels = max(FRAME // max(marks.shape), 1)
    return cells.repeat(pixels, axis=0).repeat(pixels, axis=1)


for _name in catalogue.names():
    gym.register(catalogue.gym_id(_name), f"{__name__}:zoo_env", kwargs={"name": _name})
