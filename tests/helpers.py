"""Environments with known answers, shared by the tests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Match(gym.Env):
    """Shows one of three cues and pays 1 for the action of the same number."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=8):
        self.length = length

    def observe(self):
        self.cue = int(self.np_random.integers(3))
        return np.eye(3, dtype=np.float32)[self.cue]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = float(action == self.cue), self.steps + 1
        return self.observe(), reward, self.steps >= self.length, False, {}


class Spot(Match):
    """The same from pixels: the cue is the third of an image, along `axis`, that holds a bright band."""

    def __init__(self, shape=(16, 16), dtype=np.uint8, axis=-1):
        super().__init__()
        self.observation_space = self.image_space = spaces.Box(0, 255, shape, dtype)
        self.axis = axis

    def observe(self):
        super().observe()
        image = np.full(self.image_space.shape, 40, self.image_space.dtype)
        third = image.shape[self.axis] // 3
        np.moveaxis(image, self.axis, 0)[self.cue * third + self.np_random.integers(third - 1)] = 255
        return image

    def snapshot(self):
        return self.cue, self.steps

    def restore(self, state):
        self.cue, self.steps = state


class Counter(gym.Env):
    """Shows its step count and pays 1 a step. Episodes of `length` steps end by termination or by truncation."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminates=True):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        info = {"height": 2.0 * self.steps, "is_success": over}
        return (
            np.full(1, self.steps, np.float32),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            info,
        )


class Faulty(Match):
    """Calls `fault` at step `at` of its life, and lets it replace the step's result."""

    def __init__(self, fault, at=20):
        super().__init__()
        self.fault, self.at, self.life = fault, at, 0

    def step(self, action):
        self.life += 1
        result = super().step(action)
        return self.fault(*result) if self.life == self.at else result


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        os.kill(pid, 0)
        return not stat.exists() or stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def untimed(history):
    return [{key: value for key, value in record.items() if "seconds" not in key} for record in history]


def command(*words, code=0):
    """What `surefoot WORDS --json` prints."""
    line = [sys.executable, "-m", "surefoot", *map(str, words), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)
