"""Learning from images, and stacking frames."""

import itertools
import re
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
import surefoot as sf
import torch
from gymnasium import spaces
from helpers import Counter, Match, Spot, untimed
from safetensors import safe_open
from safetensors.torch import load_file


def quick(algorithm, env, steps, **settings):
    return algorithm(env, **{"n_envs": 4, "n_steps": 32, "workers": 0} | settings).learn(steps)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (sf.PPO, {"batch_size": 32}),
        (sf.PPO, {"batch_size": 32, "share_features_extractor": False, "normalize_observations": False}),
        (sf.PPO, {"batch_size": 32, "update": "kl_penalty", "target_kl": 0.05}),
        (sf.TRPO, {"target_kl": 0.05, "policy": "trpo_cnn"}),
        (sf.TRPO, {"target_kl": 0.05, "sampling": "vine", "vine_length": 1, "vine_fraction": 0.5}),
        (sf.NPG, {}),
        (sf.A2C, {"n_steps": 4}),
        (sf.A3C, {"n_steps": 4}),
        (sf.ActorCritic, {"n_steps": 8}),
    ],
)
def test_every_update_learns_from_pixels(algorithm, settings):
    agent = quick(algorithm, Spot, 8000, gamma=0.5, **settings)
    assert agent.config["policy"] == settings.get("policy", "cnn")
    assert sf.evaluate(agent, Spot).mean > 7


@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        ((3, 13, 17), np.uint8, {}),
        ((13, 17, 3), np.uint8, {"frame_stack": 2}),
        ((2, 13, 17, 3), np.uint8, {}),
        ((13, 17, 1), np.float32, {"policy": "cnn"}),
        ((9, 9, 9), np.uint8, {"image_layout": "channels_last"}),
    ],
)
def test_each_layout_learns_and_is_saved(shape, dtype, settings):
    axis = -1 if shape[0] == 3 else -2

    def make():
        return Spot(shape, dtype, axis)

    agent = quick(sf.PPO, make, 3000, batch_size=32, gamma=0.5, **settings)
    agent.save("policy.safetensors")
    policy = sf.load("policy.safetensors")
    assert sf.evaluate(policy, make).mean > 7
    batch = agent.collect()
    assert batch.observations.dtype == dtype
    assert set(np.unique(batch.observations)) == {40, 255}
    np.testing.assert_allclose(policy.log_prob(batch.observations, batch.actions), batch.log_probs, atol=0.02)
    np.testing.assert_array_equal(*(p.parameters() for p in (policy, agent)))


def test_an_ambiguous_or_small_image_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"\[9, 9, 9\].*image_layout"):
        sf.PPO(lambda: Spot((9, 9, 9)))
    with pytest.raises(ValueError, match=r"do not fit an image of 16 × 16.*conv_layers"):
        sf.PPO(Spot, policy="nature_cnn")
    with pytest.raises(ValueError, match="needs an image"):
        sf.PPO("CartPole-v1", policy="cnn")
    with pytest.raises(ValueError, match="share_features_extractor needs"):
        sf.TRPO(Spot, share_features_extractor=True)
    with pytest.raises(ValueError, match="observation space"):
        sf.evaluate(sf.PPO(lambda: Spot((3, 16, 16))), lambda: Spot((16, 16, 3)))


class Switch(Spot):
    """The image says which action pays, unless a flag beside it says to take the next one."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(
            flag=spaces.Discrete(2), image=self.image_space, noise=spaces.Box(-1, 1, (2,))
        )

    def observe(self):
        image, flag = super().observe(), int(self.np_random.integers(2))
        self.cue = (self.cue + flag) % 3
        return {"flag": flag, "image": image, "noise": self.np_random.uniform(-1, 1, 2).astype(np.float32)}


def test_images_work_beside_vectors():
    agent = quick(
        sf.PPO, Switch, 20_000, batch_size=32, gamma=0.1, conv_layers=[(4, 4, 4)], net_arch=[32], learning_rate=5e-3
    )
    assert sf.evaluate(agent, Switch).mean > 7


@pytest.mark.parametrize(
    ("shape", "layers"), [((3, 21, 13), [(5, 3, 2), (17, 2, 1)]), ((19, 26, 2), [(33, 5, 3), (7, 1, 2)])]
)
def test_the_saved_tensors_mean_what_they_do_in_torch(shape, layers):
    agent = sf.TRPO(
        lambda: Spot(shape), conv_layers=layers, net_arch=[9], activation="relu", normalize_observations=False
    )
    agent.set_parameters(np.random.default_rng(0).normal(0, 0.2, agent.parameters().shape))
    agent.save("policy.safetensors")
    weights, images = (
        load_file("policy.safetensors"),
        np.random.default_rng(1).integers(256, size=(5, *shape), dtype="u1"),
    )
    x = torch.tensor(images / 255, dtype=torch.float32)
    x = x if shape[0] == 3 else x.movedim(3, 1)
    for index, (_, _, stride) in enumerate(layers):
        x = torch.conv2d(x, weights[f"images.0.{index}.weight"], weights[f"images.0.{index}.bias"]).relu()
        rows, columns = (sorted({*range(0, side, stride), side - 1}) for side in x.shape[2:])
        x = x[:, :, rows][..., columns]
    x = (x.movedim(1, 3).flatten(1) @ weights["layers.0.weight"].T + weights["layers.0.bias"]).relu()
    expected = (x @ weights["layers.1.weight"].T + weights["layers.1.bias"]).log_softmax(1)[:, 1]
    np.testing.assert_allclose(agent.log_prob(images, np.ones(5, int)), expected, atol=1e-5)


def test_pixels_give_the_same_bits_in_workers_and_after_resuming():
    settings = {"frame_stack": 2, "schedule_steps": 512, "n_envs": 3, "n_steps": 43}
    whole = quick(sf.PPO, Spot, 512, threads=1, **settings)
    quick(sf.PPO, Spot, 256, threads=2, workers=2, out="run", **settings).close()
    resumed = sf.resume("run", Spot).learn(256)
    assert untimed(resumed.history) == untimed(whole.history)
    np.testing.assert_array_equal(resumed.parameters(), whole.parameters())


@pytest.mark.parametrize("env", [Counter, gym.vector.SyncVectorEnv([Counter])])
def test_stacks_are_gymnasiums(env):
    batch = sf.PPO(env, frame_stack=3, n_envs=1, n_steps=10, normalize_observations=False).collect()
    stacked = gym.wrappers.FrameStackObservation(Counter(), 3)
    episode = [stacked.reset()[0], *(stacked.step(0)[0] for _ in range(4))]
    np.testing.assert_array_equal(batch.observations, episode * 2)


class Recall(Match):
    """Pays for the cue of the step before."""

    def step(self, action):
        before, self.before = self.before, self.cue
        observation, _, *rest = super().step(action)
        return observation, float(action == before), *rest

    def reset(self, **arguments):
        result = super().reset(**arguments)
        self.before = self.cue
        return result


def test_a_stack_remembers_in_training_and_in_predict():
    agent = quick(sf.PPO, Recall, 10_000, frame_stack=2, gamma=0.5)
    assert sf.evaluate(agent, Recall).mean == 8
    assert sf.evaluate(agent, lambda: gym.wrappers.FrameStackObservation(Recall(), 2)).mean == 8
    cues = np.eye(3, dtype=np.float32)
    _, state = agent.predict(cues[2], None, deterministic=True)
    assert agent.predict(cues[0], state, deterministic=True)[0] == 2
    assert agent.predict(cues[[1, 0]], deterministic=True)[0] == 1
    _, state = agent.predict(cues[[1, 2]], episode_start=[True, True])
    assert agent.predict(cues[[0, 0]], state, [False, True], deterministic=True)[0].tolist() == [1, 0]


def test_a_shared_network_learns_values_of_continuous_control():
    agent = sf.PPO("Pendulum-v1", share_features_extractor=True, gamma=0.9, learning_rate=2e-3).learn(300_000)
    assert agent.history[-1]["explained_variance"] > 0.9
    assert sf.evaluate(agent, "Pendulum-v1").mean > -300
    assert agent.value(np.array([-1, 0, 0], np.float32)) < -30 < agent.value(np.array([1, 0, 0], np.float32))


SAVED = Path(__file__).parent / "saved/pixels-version-1.safetensors"


def test_a_saved_convolutional_policy_still_acts_the_same():
    stack = (np.arange(2 * 9 * 11 * 3) * 37 % 256).astype(np.uint8).reshape(2, 9, 11, 3)
    found = sf.load(SAVED).log_prob(np.stack([stack] * 3), np.arange(3))
    np.testing.assert_allclose(found, [-10.621, -4.77112, -0.00853], atol=1e-4)


def test_no_number_in_its_header_can_crash_the_reader():
    with safe_open(SAVED, "np") as file:
        header = file.metadata()["surefoot"]
    tensors, refused = safetensors.numpy.load_file(SAVED), 0
    for number, value in itertools.product(re.finditer(r"\d+", header), (0, 1, 7, 2**31, 2**64 - 1)):
        forged = f"{header[: number.start()]}{value}{header[number.end() :]}"
        content = b"".join(tensors[name].tobytes() for name in sorted(tensors) if name != "checksum")
        checksum = np.frombuffer(zlib.crc32(forged.encode() + content).to_bytes(4, "little"), np.uint8)
        safetensors.numpy.save_file(tensors | {"checksum": checksum}, "forged", {"surefoot": forged})
        try:
            policy = sf.load("forged")
            policy.predict(np.zeros((2, 9, 11, 3), np.uint8))
            policy.export_onnx("graph")
        except (ValueError, OSError):
            refused += 1
    assert 0 < refused < 5 * len(re.findall(r"\d+", header))
