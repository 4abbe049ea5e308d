"""Copies that get in each other's way, and scoring in the object that trains."""

import itertools
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from helpers import Counter, Match
from surefoot import _sharing

SMALL = {"n_steps": 8, "n_epochs": 1, "workers": 0}
CLOCK = 0


class OnGlobalClock(Counter):
    def reset(self, *, seed=None, options=None):
        global CLOCK
        CLOCK = 0
        return super().reset(seed=seed)

    def step(self, action):
        global CLOCK
        CLOCK += 1
        return np.float32([CLOCK]), np.random.default_rng().random(), *super().step(action)[2:]


class Client(gym.Env):
    def __init__(self, world):
        self.world, self.observation_space, self.action_space = world, world.observation_space, world.action_space

    def reset(self, *, seed=None, options=None):
        return self.world.reset()

    def step(self, action):
        return self.world.step(action)


def test_copies_that_share_a_simulator_are_refused():
    world = gym.make("Pendulum-v1")
    for env, settings in [
        (OnGlobalClock, {}),
        (OnGlobalClock, {"n_envs": 3, "workers": 2}),
        (OnGlobalClock, {"n_envs": 1, "eval_freq": 8}),
        (Client, {"env_kwargs": {"world": world}}),
        ([lambda: Client(world), lambda: Client(world), lambda: gym.make("Pendulum-v1")], {}),
        (SyncVectorEnv([OnGlobalClock] * 2), {}),
        (SyncVectorEnv([lambda: world] * 2), {}),
    ]:
        with pytest.raises(ValueError, match="share"):
            sf.PPO(env, **SMALL | settings)
    with pytest.raises(ValueError, match="same environment object"):
        sf.PPO(lambda: world, n_envs=1, eval_freq=8, **SMALL).learn(8)


@pytest.mark.parametrize("settings", [{"n_envs": 1}, {"n_envs": 2, "workers": 2}])
def test_the_ways_out_of_sharing_work(settings):
    assert sf.PPO(OnGlobalClock, **SMALL | settings).collect().observations.max() == 4


def test_copies_that_share_something_harmless_are_not_refused():
    table, counts, levels, lock = np.arange(3.0), {"steps": 0}, itertools.cycle([0, 1]), threading.Lock()
    shared = {"noise": np.random.default_rng(0)}

    class Harmless(Match):
        def __init__(self, pay):
            super().__init__()
            self.pay = pay

        def reset(self, *, seed=None, options=None):
            self.level, shared["noise"] = next(levels), np.random.default_rng(seed)
            return super().reset(seed=seed)

        def step(self, action):
            with lock:
                counts["steps"] += 1
            observation, _, *rest = super().step(action)
            return observation, self.pay(self, action), *rest

    for pay in [
        lambda env, action: table[action],
        lambda env, action: counts["steps"],
        lambda env, action: env.level,
        lambda env, action: shared["noise"].random(),
        lambda env, action: time.perf_counter_ns() % 2,
    ]:
        sf.PPO(Harmless, env_kwargs={"pay": pay}, n_envs=2, **SMALL).learn(1)


@pytest.mark.parametrize("method", ["__init__", "reset"])
def test_a_second_copy_that_fails_points_to_one_copy(method):
    port = threading.Lock()

    def connect(self, **arguments):
        if self.__dict__.setdefault("is_connected", port.acquire(blocking=False)):
            return getattr(Match, method)(self, **arguments)
        raise OSError("Address already in use")

    with pytest.raises(sf.SurefootError, match=r"(?s)already in use.*n_envs=1"):
        sf.PPO(type("Connected", (Match,), {method: connect}), n_envs=2, **SMALL).learn(1)
    with pytest.raises(sf.SurefootError) as first:
        sf.PPO(lambda: 1 / 0)
    assert "n_envs" not in str(first.value)


def test_a_second_copy_that_waits_is_pointed_out_and_a_slow_start_is_not(monkeypatch, recwarn):
    monkeypatch.setattr(_sharing, "WAIT_SECONDS", 0.05)

    def after(*seconds):
        waits = iter(seconds)
        return lambda: time.sleep(next(waits)) or Match()

    sf.PPO(after(0.2, 0.2), n_envs=2, **SMALL).learn(1)
    assert not recwarn.list
    with pytest.warns(UserWarning, match=r"environment 1 has not started.*n_envs=1"):
        sf.PPO(after(0, 0.7), n_envs=2, **SMALL).learn(1)


class Strict(Counter):
    def step(self, action):
        assert self.steps < self.length
        return super().step(action)


def play_by_hand(env):
    env.reset()
    for _ in range(5):
        env.step(env.action_space.sample())


@pytest.mark.parametrize("make", [Strict, lambda: SyncVectorEnv([Strict] * 2), lambda: AsyncVectorEnv([Strict] * 2)])
def test_scoring_in_the_training_object_leaves_no_broken_episode(make):
    with sf.PPO(env := make(), n_steps=7) as agent:
        for score in (lambda: sf.evaluate(agent.policy, env, 2), lambda: play_by_hand(env)):
            agent.learn(28, lambda _, score=score: score())
            batch = agent.collect()
            assert np.array_equal(batch.observations[:, 0], batch.episode_steps)
        assert {episode["length"] for episode in agent.episodes} == {5}


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: lambda: env])
def test_scoring_in_an_object_with_snapshots_changes_no_bit(wrap):
    def train(scores):
        env = wrap(gym.make("CartPole-v1"))
        agent = sf.PPO(env, n_envs=1, n_steps=16, workers=0)
        return agent.learn(64, lambda _: sf.evaluate(agent, env, 1) if scores else None).parameters()

    assert np.array_equal(train(True), train(False))


def test_setting_an_attribute_of_the_training_object_ends_no_episode():
    env = Counter(20)
    agent = sf.PPO(env, n_steps=8).learn(48, lambda record: setattr(env, "level", record["steps"]))
    assert [episode["length"] for episode in agent.episodes] == [20, 20]
