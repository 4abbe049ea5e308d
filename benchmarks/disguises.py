"""Disguises tasks at random, keeping their signal and their best policy, and trains on them with the defaults.

A disguise passes if it reaches the plain task's mark with twice the budget that the plain task needs.
"""

import argparse
import multiprocessing
import os
from dataclasses import dataclass

import numpy as np
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space
from surefoot._registration import PlanarVectorEnv

GRID = 6


@dataclass(frozen=True)
class Task:
    name: str
    options: dict
    episode_steps: int
    mark: float
    #: What `--plain` finds: the least budget with which each of 30 seeds reaches the mark.
    budgets: dict


TASKS = {
    "CartPole": Task("CartPole-v1", {}, 500, 475, {"PPO": 10_000, "TRPO": 160_000}),
    "Pendulum": Task("Pendulum-v1", {}, 200, -200, {"PPO": 160_000, "TRPO": 80_000}),
    "GridWorld": Task("mdp/GridWorld", {"size": GRID}, 100, 0.85, {"PPO": 5_000, "TRPO": 10_000}),
}


def any_scale(rng, size=None):
    return 10.0 ** rng.uniform(-6, 9, size)


class Numbers:
    """Each feature in its own unit, type and offset, with its bounds declared loosely or not at all."""

    def __init__(self, rng, width):
        self.dtype = np.dtype(rng.choice(["float32", "float64", "int32", "int64"]))
        self.scale = any_scale(rng, width) * rng.choice([-1, 1], width)
        if self.dtype.kind == "i":
            self.scale = 10.0 ** rng.uniform(3, 5 if self.dtype == np.int32 else 9, width)
        # As far out as the type can go and still tell a thousandth of a unit.
        digits = {"float32": 3, "float64": 11, "int32": 3, "int64": 9}[self.dtype.name]
        offset = self.scale * 10.0 ** rng.uniform(0, digits, width) * rng.choice([-1, 0, 1], width)
        self.offset = offset.astype(self.dtype)
        info = np.iinfo(self.dtype) if self.dtype.kind == "i" else np.finfo(self.dtype)
        low, high = (info.min, info.max) if self.dtype.kind == "i" or rng.random() < 0.5 else (-np.inf, np.inf)
        self.space = spaces.Box(low, high, (width,), self.dtype)

    def __call__(self, values):
        scaled = values * self.scale
        return (scaled.round() if self.dtype.kind == "i" else scaled).astype(self.dtype) + self.offset

    def __repr__(self):
        return f"{self.dtype}(scale {np.abs(self.scale).max():.0e}, offset {np.abs(self.offset).max():.0e})"


class Nested:
    """The features in a random order, dealt out among the arrays of a Box, a Tuple, a Dict or a Dict in a Dict."""

    def __init__(self, rng, width):
        self.form = rng.choice(["box", "tuple", "dict", "deep"])
        order = rng.permutation(width)
        self.columns = [order] if self.form == "box" else np.split(order, [rng.integers(1, width)])
        self.parts = [Numbers(rng, len(columns)) for columns in self.columns]
        self.space = self.nest([part.space for part in self.parts], spaces.Tuple, spaces.Dict)

    def nest(self, parts, as_tuple, as_dict):
        if self.form == "deep":
            return as_dict({"inner": as_dict({"a": parts[0]}), "rest": as_tuple(parts[1:])})
        if self.form == "dict":
            return as_dict({"z": parts[0], "a": parts[1]})
        return as_tuple(parts) if self.form == "tuple" else parts[0]

    def __call__(self, values):
        parts = [part(values[:, columns]) for part, columns in zip(self.parts, self.columns, strict=True)]
        return self.nest(parts, tuple, dict)

    def __repr__(self):
        return f"{self.form} of {self.parts}"


class Picture:
    """A position as one pixel of a board, which lies in a corner of an image of any size, in any two colours."""

    def __init__(self, rng):
        sides, self.is_colour = rng.integers(8, 41, 2), rng.random() < 0.3
        self.corner = (sides - GRID) * (rng.random(2) < 0.75)
        self.off, self.on = [(0, 1), (0, 255), (200, 197), (7, 40)][rng.integers(4)]
        self.space = spaces.Box(0, 255, (*map(int, sides), *[3] * self.is_colour), np.uint8)

    def __call__(self, positions):
        images = np.full((len(positions), *self.space.shape), self.off, np.uint8)
        rows, columns = (positions.astype(int) + self.corner).T
        images[np.arange(len(positions)), rows, columns] = self.on
        return images

    def __repr__(self):
        return f"image {self.space.shape} of {self.off} and {self.on}, board at {self.corner}"


class Plain:
    def __init__(self, width):
        self.space = spaces.Box(-np.inf, np.inf, (width,), np.float32)

    def __call__(self, values):
        return values.astype(np.float32)


class Disguised(VectorWrapper):
    """A task in the disguise that `seed` picks, or as it is for `None`."""

    def __init__(self, task, seed):
        super().__init__(PlanarVectorEnv(task.name, 8, task.episode_steps, **task.options))
        self.is_grid = isinstance(self.env.single_observation_space, spaces.Discrete)
        width = 2 if self.is_grid else self.env.single_observation_space.shape[0]
        self.view, self.reward_scale, self.reward_offset, self.action_scale = Plain(width), 1.0, 0.0, None
        if seed is not None:
            self.disguise(np.random.default_rng(seed), width)
        self.single_observation_space = self.view.space
        self.observation_space = batch_space(self.view.space, self.num_envs)

    def disguise(self, rng, width):
        self.view = Picture(rng) if self.is_grid and rng.random() < 0.5 else Nested(rng, width)
        self.reward_scale = any_scale(rng)
        if isinstance(self.env.single_action_space, spaces.Box):
            # Only where no episode ends early does an offset keep the best policy.
            self.reward_offset = 10.0 ** rng.uniform(0, 6) * rng.choice([-1, 0, 1])
            bounds = rng.choice(["exact", "shifted", "loose", "none"])
            self.action_scale = any_scale(rng) if bounds in ("exact", "shifted") else 10.0 ** rng.uniform(-2, 3)
            self.action_offset = self.action_scale * rng.uniform(-20, 20) * (bounds == "shifted")
            limit = 2 * self.action_scale
            if bounds in ("loose", "none"):
                limit = max(100.0, limit * 10.0 ** rng.uniform(1, 6)) if bounds == "loose" else np.inf
            low, high = (np.full(1, self.action_offset + side * limit, np.float32) for side in (-1, 1))
            self.single_action_space = spaces.Box(low, high)
            self.action_space = batch_space(self.single_action_space, self.num_envs)

    def observe(self, observations):
        return self.view(np.stack(np.divmod(observations, GRID), 1) if self.is_grid else observations.astype(float))

    def reset(self, **options):
        return self.observe(self.env.reset(**options)[0]), {}

    def step(self, actions):
        if self.action_scale:
            actions = np.clip((actions - self.action_offset) / self.action_scale, -2, 2).astype(np.float32)
        observations, rewards, *rest = self.env.step(actions)
        return self.observe(observations), (rewards + self.reward_offset) * self.reward_scale, *rest

    def __repr__(self):
        actions = f", actions {self.single_action_space} of unit {self.action_scale:.0e}" if self.action_scale else ""
        return f"{self.view}, rewards {self.reward_scale:.0e} × (r + {self.reward_offset:.0e}){actions}"


def score(algorithm, task, disguise, steps, seed):
    """The return in the plain task's units."""
    env = Disguised(TASKS[task], disguise)
    agent = getattr(sf, algorithm)(env, seed=seed, threads=1).learn(steps, progress_bar=False)
    result = sf.evaluate(agent, Disguised(TASKS[task], disguise), episodes=96, seed=1)
    return result.mean / env.reward_scale - env.reward_offset * np.mean(result.lengths)


def trial(algorithm, disguise):
    """The task that a disguise is of, and its score."""
    task = list(TASKS)[disguise % len(TASKS)]
    return task, score(algorithm, task, disguise, 2 * TASKS[task].budgets[algorithm], disguise)


def find_budgets(pool, algorithm):
    for name, task in TASKS.items():
        steps = 5_000
        while min(pool.starmap(score, [(algorithm, name, None, steps, seed) for seed in range(30)])) < task.mark:
            steps *= 2
        print(f"{algorithm} needs {steps:,} steps for {name}", flush=True)


def study(pool, algorithm, disguises):
    results = pool.starmap(trial, [(algorithm, disguise) for disguise in disguises], 1)
    for disguise, (task, result) in zip(disguises, results, strict=True):
        if result < TASKS[task].mark:
            print(f"  {disguise}: {task} scores {result:.4g} as {Disguised(TASKS[task], disguise)}")
    passed = sum(result >= TASKS[task].mark for task, result in results)
    means = ", ".join(f"{name} {np.mean([r for task, r in results if task == name]):.4g}" for name in TASKS)
    print(f"{algorithm} passes {passed} of {len(disguises)} disguises; mean returns: {means}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain", action="store_true", help="find the plain tasks' budgets instead")
    parser.add_argument("--first", type=int, default=40000, help="the first disguise's seed")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    with multiprocessing.Pool(os.cpu_count()) as workers:
        for name in ("PPO", "TRPO"):
            if arguments.plain:
                find_budgets(workers, name)
            else:
                study(workers, name, range(arguments.first, arguments.first + arguments.count))
