"""Environments that keep their state in awkward places."""

import enum
import itertools
import random
import threading
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np


class Toy(gym.Env):
    """Subclasses write `begin` and `pay`. The observation is the step, and an episode has 10."""

    def __init__(self):
        self.observation_space, self.action_space = gym.spaces.Box(0, 10, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.full(1, self.t, np.float32), float(self.pay(int(action))), self.t >= 10, False, {}

    def begin(self, seed):
        pass


class Aliased(Toy):
    def begin(self, seed):
        self.units = [{"hp": 3}, {"hp": 5}]
        self.player = self.units[0]
        self.board = np.zeros((2, 2))
        self.row = self.board[1]

    def pay(self, action):
        self.player["hp"] += action
        self.row += self.np_random.random()
        return self.units[0]["hp"] + self.board.sum()


class Mood(enum.Enum):
    CALM, CROSS = 0, 1


Point = namedtuple("Point", "x y")


@dataclass(slots=True)
class Unit:
    at: Point
    mood: Mood
    trail: deque = field(default_factory=lambda: deque(maxlen=3))
    friend: object = None


START = np.zeros(2)


class Menagerie(Toy):
    def __init__(self):
        super().__init__()
        self.visits, self.seen, self.place = defaultdict(int), set(), START

    def begin(self, seed):
        self.unit, self.counts, self.place = Unit(Point(0, 0), Mood.CALM), Counter(), START
        self.unit.friend = self.unit
        self.dice = random.Random(int(self.np_random.integers(99)))

    def pay(self, action):
        unit = self.unit.friend
        unit.at, unit.mood, self.place = Point(unit.at.x + action, self.t), Mood(action), self.place + 1
        unit.trail.append(self.dice.random())
        self.seen.add(unit.at), self.counts.update([unit.mood])
        self.visits[unit.at] += 1
        tallies = len(self.seen) + self.visits[unit.at] + self.counts[Mood.CROSS]
        return sum(self.unit.trail) + tallies + self.place.sum()


class Closed(Toy):
    def __init__(self):
        super().__init__()
        total, noise = 0, np.random.default_rng(5)

        def pay(action):
            nonlocal total
            total += action + noise.random()
            return total

        self.pay = pay


class RandomMap(Toy):
    """Each copy is made with its own prizes."""

    def __init__(self):
        super().__init__()
        self.prizes = {"at": np.random.default_rng().random(11)}

    def pay(self, action):
        return self.prizes["at"][self.t] * action


class Game:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def flip(self):
        return self.rng.choice([-1, 1])


class Coins(Toy):
    """With no seed, as after the first episode, the game's generator starts from nowhere."""

    def begin(self, seed):
        self.game = Game(seed)

    def pay(self, action):
        return self.game.flip()


class Scripted(Toy):
    """Its state is in a suspended frame, which cannot be copied."""

    def begin(self, seed):
        self.script = (step * self.np_random.random() for step in itertools.count())

    def pay(self, action):
        return next(self.script)


class HiddenCoins(Toy):
    def begin(self, seed):
        rng = random.Random(seed)
        self.flips = (rng.choice([-1, 1]) for _ in itertools.count())

    def pay(self, action):
        return next(self.flips)


class HomeMadeCoins(Toy):
    def begin(self, seed):
        self.x = self.x if seed is None else seed

    def pay(self, action):
        self.x = (1103515245 * self.x + 12345) % 2**31
        return 2 * (self.x >> 16 & 1) - 1


class GlobalCoins(Toy):
    def pay(self, action):
        return np.random.choice([-1, 1])  # noqa: NPY002


DICE = np.random.default_rng(0)


class ModuleCoins(Toy):
    def pay(self, action):
        return DICE.choice([-1, 1])


class Engine:
    def __init__(self):
        self.local = threading.local()


class Declared(Toy):
    """Only it knows how to reach its state."""

    def begin(self, seed):
        self.engine = Engine()
        self.engine.local.total = 0.0

    def pay(self, action):
        self.engine.local.total += action + self.np_random.random()
        return self.engine.local.total

    def get_state(self):
        return {"t": self.t, "total": self.engine.local.total}

    def set_state(self, state):
        self.t, self.engine.local.total = state["t"], state["total"]


class Forgetful(Aliased):
    def get_state(self):
        return self.t

    def set_state(self, state):
        self.t = state


class Gravity(gym.Wrapper):
    def reset(self, **keywords):
        started = super().reset(**keywords)
        self.unwrapped.model.opt.gravity[2] = -self.np_random.uniform(5, 15)
        self.unwrapped.model.body_mass[1] = self.np_random.uniform(3, 4)
        return started
