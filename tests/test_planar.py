"""The planar simulator against real MuJoCo."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium.utils.env_checker import check_env
from surefoot import _native

ROBOTS = ["Hopper", "Walker2d", "HalfCheetah", "Swimmer"]
STATES = 2000


@functools.cache
def gait(robot):
    return sf.TRPO(f"planar/{robot}", gamma=0.9999 if robot == "Swimmer" else 0.99).learn(300_000).policy


def real_steps(robot, actor):
    env = gym.make(f"{robot}-v5")
    data, (observation, _) = env.unwrapped.data, env.reset(seed=0)
    env.action_space.seed(0)
    rows = []
    for _ in range(STATES):
        before = np.concatenate([data.qpos, data.qvel])
        action = gait(robot).predict(observation)[0] if actor == "gait" else env.action_space.sample()
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append((before, action, data.qvel.copy(), observation, reward, terminated))
        if terminated or truncated:
            observation, _ = env.reset()
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("actor", ["random", "gait"])
@pytest.mark.parametrize("robot", ROBOTS)
def test_one_step_matches_mujoco(robot, actor):
    states, actions, velocities, observations, rewards, terminations = real_steps(robot, actor)
    for precision, tolerance in [("f32", 1e-3), ("f64", 1e-9)]:
        ours = _native.Builtin(_native.Source.builtin(f"planar/{robot}", {"precision": precision}), STATES)
        for index, state in enumerate(states):
            ours.set_state(index, list(state))
        own_observations, own_rewards, own_terminations = ours.step(actions)
        own_velocities = np.array([ours.state(index)[-velocities.shape[1] :] for index in range(STATES)])
        errors = [
            np.abs(a - b).reshape(STATES, -1).max(1)
            for a, b in [
                (own_velocities, velocities),
                (own_observations, observations),
                (own_rewards, rewards),
            ]
        ]
        velocity, observation, reward = np.quantile(errors, 0.99, axis=1)
        print(
            f"{robot} {actor} {precision}: velocity {velocity:.0e}, observation {observation:.0e}, reward {reward:.0e}"
        )
        assert velocity < tolerance
        assert max(observation, reward) < 1e-3
        assert np.array_equal(own_terminations, terminations)


def test_a_policy_scores_the_same_in_mujoco():
    here, there = (sf.evaluate(gait("Hopper"), name, episodes=20) for name in ("planar/Hopper", "Hopper-v5"))
    assert there.mean > 500
    assert abs(here.mean - there.mean) < max(3 * np.hypot(here.std, there.std) / np.sqrt(19), 0.01 * there.mean)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("robot", ROBOTS)
def test_gymnasium_can_make_them(robot):
    env, real = gym.make(f"planar/{robot}"), gym.make(f"{robot}-v5")
    check_env(env.unwrapped, skip_render_check=True)
    assert (env.observation_space, env.action_space, env.spec.max_episode_steps) == (
        real.observation_space,
        real.action_space,
        1000,
    )


def test_the_vector_environment_resets_on_the_next_step_and_takes_options():
    envs = gym.make_vec("planar/Hopper", 3, healthy_reward=5.0, healthy_z_range=(0.7, np.inf), max_episode_steps=2)
    first, _ = envs.reset(seed=1)
    steps = [envs.step(np.zeros((3, 3), np.float32)) for _ in range(3)]
    assert [step[3].tolist() for step in steps] == [[False] * 3, [True] * 3, [False] * 3]
    np.testing.assert_allclose([step[1] for step in steps], [[5] * 3, [5] * 3, [0] * 3], atol=0.1)
    np.testing.assert_allclose(steps[2][0], first, atol=0.011)
    assert np.array_equal(envs.reset(seed=1)[0], first)
