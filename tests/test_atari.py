"""Real ALE."""

import shlex

import ale_py
import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import command

gym.register_envs(ale_py)
SMALL = {"n_envs": 2, "workers": 0, "policy": "trpo_cnn"}


def area_mean(screen, side):
    height, width = screen.shape
    rows = np.repeat(screen.astype(float), side, 0).reshape(side, height, width).mean(1)
    return np.repeat(rows, side, 1).reshape(side, side, width).mean(2)


@pytest.mark.parametrize("side", [84, 37])
def test_a_step_is_four_frames_of_gymnasiums_game(side):
    ours = sf.Atari("SpaceInvadersNoFrameskip-v4", screen_size=side)
    theirs = gym.make("SpaceInvadersNoFrameskip-v4", obs_type="grayscale")
    ours.reset(seed=0), theirs.reset(seed=0)
    theirs.unwrapped.ale.restoreState(ours.ale.cloneState())
    total = 0
    for action in np.random.default_rng(0).integers(6, size=250):
        observation, reward, *_ = ours.step(action)
        frames = [theirs.step(action) for _ in range(4)]
        assert np.abs(observation - area_mean(np.maximum(frames[2][0], frames[3][0]), side)).max() < 0.51
        assert reward == sum(frame[1] for frame in frames)
        total += reward
    assert total > 1


@pytest.mark.parametrize(("name", "share"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_the_id_decides_sticky_actions(name, share):
    env = sf.Atari(name, frameskip=1)
    env.reset(seed=0)
    stuck = []
    for _ in range(1000):
        action = 2 if env.snapshot()[1] == 3 else 3
        env.step(action)
        stuck.append(env.snapshot()[1] != action)
    assert np.mean(stuck) == pytest.approx(share, abs=0.04)


def test_training_sees_clipped_lives_and_reports_raw_games():
    agent = sf.PPO("ALE/SpaceInvaders-v5", n_steps=1000, n_epochs=1, **SMALL)
    batch = agent.collect()
    assert batch.observations.shape == (2000, 4, 84, 84)
    assert batch.observations.dtype == np.uint8
    assert set(batch.rewards) == {0, 1}
    agent.update(batch)
    game = next(episode for episode in agent.episodes if episode["env"] == 0)
    assert batch.terminated[: game["length"]].sum() == 3
    assert game["return"] >= 5 * batch.rewards[: game["length"]].sum() > 0


def test_vine_branches_from_the_emulator():
    agent = sf.TRPO("ALE/Breakout-v5", sampling="vine", n_steps=32, vine_length=4, **SMALL)
    assert agent.collect().actions.shape == (8, 4)
    assert agent.learn(1).history[0]["steps"] > 64 + 8 * 4


def test_the_command_resumes_exactly_and_evaluates_without_flags():
    flags = shlex.split(
        "train ppo ALE/Pong-v5 --n-envs 2 --n-steps 32 --schedule-steps 128 --env-kwargs screen_size=48"
    )
    command(*flags, "--steps", "128", "--out", "whole", "--workers", "0")
    command(*flags, "--steps", "64", "--out", "parts", "--workers", "2")
    command("resume", "parts", "--steps", "128")
    np.testing.assert_array_equal(sf.load("parts").parameters(), sf.load("whole").parameters())
    assert sf.load("parts").observation_space.shape == (4, 48, 48)
    assert -21 <= command("eval", "parts", "--episodes", "1")["mean"] <= -19
    assert command("play", "parts", "--video", "pong.gif", "--max-episode-steps", "20")["frames"] == 20


def test_a_longer_time_limit_replaces_the_emulators():
    short = {"max_num_frames_per_episode": 80, "screen_size": 36}
    agent = sf.PPO("ALE/Pong-v5", env_kwargs=short, max_episode_steps=40, n_steps=40, **SMALL | {"n_envs": 1})
    assert agent.learn(1).episodes[0]["length"] == 40
    assert sf.evaluate(agent, lambda: sf.Atari("ALE/Pong-v5", **short), 1).lengths[0] == 40
