"""The built-in environments against Gymnasium's."""

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Match
from surefoot import _native, _spaces

IDS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]


def builtin(name, count=1):
    return _native.Builtin(_native.Source.builtin(name, {}), count)


@pytest.mark.parametrize("name", IDS)
def test_each_step_matches_from_the_same_state(name):
    ours, theirs = builtin(name), gym.make(name).unwrapped
    assert _spaces.rebuild(ours.spec["observation_space"]) == theirs.observation_space
    assert _spaces.rebuild(ours.spec["action_space"]) == theirs.action_space
    assert ours.spec["max_episode_steps"] == gym.spec(name).max_episode_steps
    observation, _ = theirs.reset(seed=0)
    theirs.action_space.seed(0)
    terminations = 0
    for step in range(4000):
        action = theirs.action_space.sample()
        if step % 4 and name != "CartPole-v1":
            # Pushing along with the motion reaches the goals, the walls and the speed limits.
            sign = np.sign(observation[-1])
            action = sign * theirs.action_space.high if action.ndim else int(sign) + 1
        ours.set_state(0, list(theirs.state))
        observation, reward, terminated, _, _ = theirs.step(action)
        (own_observation,), (own_reward,), (own_terminated,) = ours.step(np.array([action]))
        np.testing.assert_allclose(own_observation, observation, rtol=1e-6, atol=2e-7)
        assert (own_reward, own_terminated) == (pytest.approx(reward, abs=1e-6), terminated)
        if terminated:
            terminations += 1
            observation, _ = theirs.reset()
    assert terminations > 0 or name == "Pendulum-v1"


@pytest.mark.parametrize("name", IDS)
def test_episodes_start_from_the_same_range(name):
    env = gym.make(name)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    ours = builtin(name, 2000).reset(range(2000), list(range(2000)))
    spread = np.ptp(theirs, axis=0) + 1e-9
    for quantile in (0, 0.25, 0.75, 1):
        assert np.all(
            np.abs(np.quantile(ours, quantile, axis=0) - np.quantile(theirs, quantile, axis=0)) < 0.07 * spread
        )


def test_options_and_new_registrations_get_gymnasiums_own_environment(monkeypatch):
    batch = sf.PPO("CartPole-v1", env_kwargs={"sutton_barto_reward": True}, workers=0).collect()
    assert set(batch.rewards) == {0.0, -1.0}
    monkeypatch.setitem(gym.registry, "CartPole-v1", gym.envs.registration.EnvSpec("CartPole-v1", Match))
    assert sf.PPO("CartPole-v1", workers=1).action_space == Match.action_space
