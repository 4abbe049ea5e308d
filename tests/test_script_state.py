"""Workers see the script as this process does, and global random streams belong to each environment."""

import functools
import importlib
import itertools
import random
import subprocess
import sys
import time
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Match

MILL = """
import time, gymnasium as gym, prices
TAX, LOG = 0.0, []

class Mill(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    bonus = 0.0

    def __init__(self, extra=None):
        self.extra = extra

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(2e-4)
        return 0, prices.TABLE["flour"] - TAX + self.bonus + (self.extra.pay if self.extra else 0), True, False, {}
"""
SMALL = {"n_envs": 2, "n_steps": 64, "threads": 2, "n_epochs": 1}


def last_return(agent):
    return agent.learn(1).episodes[-1]["return"]


@pytest.fixture
def mill(monkeypatch, tmp_path):
    Path("mill.py").write_text(MILL)
    Path("prices.py").write_text("TABLE = {'flour': 0.0}")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("mill")
    del sys.modules["mill"], sys.modules["prices"]


def test_automatic_workers_follow_globals_class_attributes_and_arguments(mill):
    extra = types.SimpleNamespace(pay=1000.0)
    mill.prices.TABLE["flour"], mill.TAX, mill.Mill.bonus = 10.0, 1.0, 100.0
    with sf.PPO(mill.Mill, env_kwargs={"extra": extra}, **SMALL) as agent:
        assert (agent.config["workers"], last_return(agent)) == (2, 1109)
        mill.prices.TABLE["flour"], mill.TAX, mill.Mill.bonus, extra.pay = 20.0, 2.0, 200.0, 2000.0
        assert last_return(agent) == 2218
        mill.prices.TABLE = {"flour": 30.0}
        agent.learn(256, lambda _: mill.prices.TABLE.update(flour=40.0))
        assert [episode["return"] for episode in agent.episodes[-256::128]] == [2228, 2238]


SCRIPT = """
import gymnasium as gym, surefoot as sf, mill
from random import random
SCALE = 2.0

class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        self.drawn = random()
        return SCALE * reward

gym.register("Mill-v3", "mill:Mill")
mill.TAX, version = -1.0, 3
agent = sf.PPO(lambda: Scaled(gym.make(f"Mill-v{version}")), workers=2, n_envs=2, n_steps=4)
print(agent.learn(1).episodes[-1]["return"], len(set(agent.get_attr("drawn"))))
SCALE = 3.0
print(agent.learn(1).episodes[-1]["return"])
"""


def test_workers_know_the_ids_and_the_globals_of_the_main_script(mill):
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("2.0 2\n3.0\n", "")


def test_environments_that_write_what_all_copies_see_stay_in_this_process(mill):
    log, numbers, noise = [], itertools.count(), np.random.default_rng(0)

    class Logging(mill.Mill):
        def close(self):
            log.append("closed")

    class Numbered(mill.Mill):
        def __init__(self):
            super().__init__()
            self.number = next(numbers)

    class Counting(mill.Mill):
        def __init__(self, counts):
            super().__init__()
            self.counts = counts

        def step(self, action):
            self.counts["steps"] += 1
            return super().step(action)

    counts = {"steps": 0}
    makers = [Logging, lambda: noise and mill.Mill(), functools.partial(Counting, counts)]
    assert [sf.PPO(make, **SMALL).config["workers"] for make in makers] == [0, 0, 0]
    automatic, counts["steps"] = counts["steps"], 0
    sf.PPO(makers[-1], workers=0, **SMALL)
    assert counts["steps"] == automatic
    assert sf.PPO(Numbered, **SMALL).get_attr("number") == [0, 1]


class Careless(Match):
    """Pays noise from a global stream, once it has taken `after` steps."""

    def __init__(self, draw, after=0):
        super().__init__()
        self.draw, self.after, self.life = draw, after, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.life += 1
        return observation, reward + (self.draw() if self.life > self.after else 0), *rest

    def snapshot(self):
        return self.cue, self.steps, self.life

    def restore(self, state):
        self.cue, self.steps, self.life = state


def unnamed():
    return getattr(sys.modules["numpy.ran" + "dom"], "ra" + "nd")()


NOISY = [
    lambda: Careless(lambda: np.random.normal() + random.gauss(0, 1), after=30),
    lambda: Careless(unnamed),
    functools.partial(Careless, random.random),
]


def returns(env, **settings):
    with sf.PPO(env, **{"n_envs": 3, "n_steps": 24, "n_epochs": 1, "workers": 0} | settings) as agent:
        return [episode["return"] for episode in agent.learn(144).episodes]


def test_global_streams_are_seeded_separate_and_the_same_for_any_workers():
    np.random.seed(1), random.seed(1), np.random.normal()
    expected = np.random.normal(size=3).tolist(), random.random()
    np.random.seed(1), random.seed(1), np.random.normal()
    first = returns(NOISY)
    sf.evaluate(sf.PPO(Match, workers=0), NOISY)
    assert (np.random.normal(size=3).tolist(), random.random()) == expected
    assert first == returns(NOISY) == returns(NOISY, workers=2) != returns(NOISY, seed=1)
    noise = [value % 1 for value in returns(NOISY[2])]
    assert len(set(noise)) == len(noise)


def test_global_streams_resume_exactly():
    settings = {"n_steps": 21, "schedule_steps": 252, "workers": 0}
    sf.PPO(NOISY, out="run", **settings).learn(126).close()
    resumed, whole = sf.resume("run", NOISY).learn(126), sf.PPO(NOISY, **settings).learn(252)
    assert np.array_equal(resumed.parameters(), whole.parameters())


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_a_vector_environments_global_streams_are_seeded_and_separate(kind):
    first, second = (returns(kind([lambda: Careless(np.random.rand)] * 3)) for _ in range(2))
    assert first == second
    assert len({round(value % 1, 9) for value in first}) == len(first)


def test_an_environment_that_uses_no_global_stream_is_stepped_directly():
    class Looking(Match):
        def step(self, action):
            self.caller = sys._getframe(1).f_code.co_filename
            return super().step(action)

    assert "_streams" not in sf.PPO(Looking(), n_steps=32).learn(1).get_attr("caller")[0]


def test_seeds_that_would_differ_in_workers_run_in_this_process(mill):
    log = []

    class Logging(mill.Mill):
        def step(self, action):
            log.append(time.monotonic())
            return super().step(action)

    sf.train("ppo", Logging, seeds=2, steps=8, n_envs=1, n_steps=8, normalize_observations=False, out="group")
    assert len(log) >= 16
