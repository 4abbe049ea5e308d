"""ONNX against onnxruntime, and videos against Pillow."""

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from helpers import Match, command
from PIL import Image, ImageSequence

BOX, CHOICE = spaces.Box(-3, 5, (4,)), spaces.Discrete(5, start=-2)
GRID = spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-5, 7]], dtype=np.int32)
OPEN = spaces.Box(np.array([-np.inf, 0.1]), np.array([np.inf, 0.3]), dtype=np.float64)
NESTED = spaces.Dict(arm=spaces.Tuple([CHOICE, OPEN]), flags=spaces.MultiBinary(3), grid=GRID)
LEVELS = spaces.Box(-4, 9, (2, 2), np.int16)


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


class Anything(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions
        observations.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def leaves(value, name):
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {path: leaf for key, part in parts for path, leaf in leaves(part, f"{name}.{key}").items()}


@pytest.mark.parametrize(
    ("observations", "actions", "settings"),
    [
        (BOX, BOX, {}),
        (BOX, CHOICE, {"activation": "relu", "net_arch": [100, 50, 25], "normalize_observations": False}),
        (NESTED, NESTED, {"activation": "elu"}),
        (LEVELS, LEVELS, {"policy": "linear"}),
        (GRID, OPEN, {"frame_stack": 3, "share_features_extractor": True}),
        (spaces.Box(0, 1, ()), spaces.Box(0, 1, ()), {}),
        (GRID, CHOICE, {"policy": "tabular"}),
        (spaces.Tuple([OPEN, CHOICE]), BOX, {"features": "tiles"}),
        (spaces.Tuple([OPEN, CHOICE]), GRID, {"features": "fourier"}),
        (CHOICE, CHOICE, {"features": np.random.default_rng(0).normal(size=(5, 5, 3))}),
        (picture(4, 40, 37), CHOICE, {"policy": "nature_cnn"}),
        (picture(21, 30, 3), BOX, {"frame_stack": 2, "normalize_observations": False}),
        (spaces.Dict(a=BOX, b=spaces.Box(0, 1, (12, 15)), c=picture(3, 16, 18)), GRID, {"policy": "trpo_cnn"}),
    ],
)
def test_onnxruntime_agrees_with_predict(observations, actions, settings):
    agent = sf.PPO(Anything(observations, actions), n_steps=16, **settings).learn(1)
    start = agent.parameters()
    agent.set_parameters(start + np.random.default_rng(0).normal(0, min(0.3, 10 / len(start) ** 0.5), start.shape))
    agent.export_onnx("policy.onnx")
    onnx.checker.check_model("policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession("policy.onnx")
    for rows in (1, 50):
        batches = batch_space(agent.observation_space, rows)
        batches.seed(1)
        batch = batches.sample()
        expected = leaves(agent.predict(batch, deterministic=True)[0], "action")
        inputs = {port.name: leaves(batch, "observation")[port.name] for port in session.get_inputs()}
        for name, found in zip(expected, session.run(list(expected), inputs), strict=True):
            assert (found.dtype, found.shape) == (expected[name].dtype, expected[name].shape)
            np.testing.assert_allclose(found, expected[name], atol=1e-5, rtol=1e-5)
    assert any(len(np.unique(action, axis=0)) > 1 for action in expected.values())


def test_masks_are_an_input_if_training_met_them():
    sf.PPO("Taxi-v4", out="run").learn(1).close()
    command("export", "run", "--onnx", "taxi.onnx")
    states, masks = np.arange(100), np.random.default_rng(0).random((100, 6)) < 0.4
    masks[:, 5] = True
    (found,) = onnxruntime.InferenceSession("taxi.onnx").run(None, {"observation": states, "action_mask": masks})
    np.testing.assert_array_equal(found, sf.load("run").predict(states, deterministic=True, action_masks=masks)[0])
    with pytest.raises(ValueError, match="your own code"):
        sf.PPO("CartPole-v1", features=lambda observation, action: observation * action).export_onnx("own.onnx")


def frames(path):
    with Image.open(path) as film:
        return [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(film)]


@pytest.mark.parametrize(
    ("env", "seconds"),
    [
        ("Pendulum-v1", 2),
        ("Acrobot-v1", 2.67),
        ("MountainCarContinuous-v0", 1.33),
        ("planar/HalfCheetah", 2),
        ("planar/Swimmer", 1.6),
        ("mdp/GridWorld", 8),
        ("Taxi-v4", 10),
    ],
)
def test_a_video_moves_in_real_time(env, seconds, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    agent, options = sf.PPO(env, workers=0), {"max_episode_steps": 40, "deterministic": False}
    result = sf.play(agent, env, "film.gif", **options)
    assert result.returns == sf.evaluate(agent, env, 1, **options).returns
    film = frames("film.gif")
    assert sum(duration for _, duration in film) / 1000 == pytest.approx(seconds * result.lengths[0] / 40, abs=0.05)
    assert any((picture != film[0][0]).any() for picture, _ in film)


def test_a_video_shows_what_the_environment_renders():
    class Shown(Match):
        def __init__(self, render_mode=None):
            super().__init__()
            self.render_mode = render_mode

        def render(self):
            return np.full((6, 9, 3), [self.steps, 100, 200], np.uint8) if self.render_mode == "rgb_array" else None

    agent = sf.PPO(Shown)
    sf.play(agent, Shown, "film.gif")
    assert [picture[5, 8].tolist() for picture, _ in frames("film.gif")] == [[step, 100, 200] for step in range(8)]
    with pytest.raises(ValueError, match="no pictures"):
        sf.play(agent, Match, "film.gif")
    with pytest.raises(ValueError, match=r"\.gif"):
        sf.play(agent, Shown, "film.mp4")
