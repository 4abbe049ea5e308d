"""Time limits and normalisers inside what the user passes."""

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from helpers import Counter


def limited():
    return wrappers.TimeLimit(wrappers.TimeLimit(Counter(1000), 7), 5)


class Twice(gym.Wrapper):
    def step(self, action):
        for _ in range(2):
            result = self.env.step(action)
        return result


@pytest.mark.parametrize(
    "make",
    [
        lambda: limited,
        lambda: [limited, lambda: Twice(limited())],
        limited,
        lambda: SyncVectorEnv([limited] * 2),
        lambda: AsyncVectorEnv([lambda: wrappers.TimeLimit(Counter(1000), 5)] * 2),
        lambda: gym.make_vec("planar/HalfCheetah", 2, max_episode_steps=5),
    ],
)
def test_a_longer_time_limit_replaces_the_environments_own(make):
    with sf.PPO(env := make(), max_episode_steps=12, n_steps=30, workers=0) as agent:
        assert {episode["length"] for episode in agent.learn(1).episodes} == {12}
        assert set(sf.evaluate(agent, env, 2, max_episode_steps=20).lengths) == {20}
        assert {episode["length"] for episode in agent.learn(1).episodes} == {12}


def test_an_object_gets_its_own_time_limit_back():
    env = limited()
    sf.evaluate(sf.PPO(Counter, workers=0), env, 1, max_episode_steps=9)
    assert sf.evaluate(sf.PPO(Counter, workers=0), env, 1).lengths[0] == 5


def paying():
    return wrappers.TransformReward(Counter(5), lambda reward: 100 * reward)


def normalized():
    return wrappers.ClipReward(wrappers.NormalizeReward(paying()), -10, 10)


@pytest.mark.parametrize(
    "make",
    [
        lambda: normalized,
        normalized,
        lambda: AsyncVectorEnv([normalized] * 2),
        lambda: SyncVectorEnv([normalized] * 2, autoreset_mode=AutoresetMode.SAME_STEP),
        lambda: wrappers.vector.NormalizeReward(SyncVectorEnv([paying] * 2)),
    ],
)
def test_scores_are_raw_under_normalize_reward_and_learning_gets_what_the_wrappers_give(make):
    with sf.PPO(env := make(), n_steps=12, workers=0) as agent:
        assert agent.learn(100).collect().rewards.max() <= 10
        np.testing.assert_allclose([episode["return"] for episode in agent.episodes], 500)
        assert set(agent.history[-1]["info"]) == {"is_success"}
        np.testing.assert_allclose(sf.evaluate(agent, env, 5).returns, 500)


def watched():
    return wrappers.NormalizeObservation(Counter())


@pytest.mark.parametrize(
    "make",
    [
        lambda: [lambda: wrappers.TransformObservation(Counter(), np.copy, watched().observation_space), watched],
        watched,
        lambda: SyncVectorEnv([watched]),
        lambda: AsyncVectorEnv([watched]),
        lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Counter])),
    ],
)
def test_normalize_observation_is_refused(make):
    with pytest.raises(ValueError, match=r"NormalizeObservation.*remove the wrapper"):
        sf.PPO(make(), workers=0)


def test_normalize_observation_with_frozen_statistics_is_a_wrapper_like_any_other():
    env = watched()
    env.update_running_mean = False
    assert sf.PPO(env, n_steps=10).learn(1).history[-1]["episode_return"] == 5
