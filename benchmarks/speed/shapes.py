"""Shapes that nothing was tuned for, as agents of Surefoot and of Stable-Baselines3.

The environments only hand out arrays that exist already, so each figure is the library's own cost.
"""

import itertools
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

BATCH, MINIBATCH, EPOCHS, CG_STEPS = 4096, 256, 2, 10
#: The channels, kernel and stride of each convolution.
NATURE = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]


def box(size):
    return spaces.Box(-1, 1, (size,))


@dataclass
class Shape:
    name: str
    observations: spaces.Space = None
    actions: spaces.Space = None
    net_arch: tuple = (64, 64)
    n_envs: int = 16
    batch: int = BATCH

    def __post_init__(self):
        self.observations, self.actions = self.observations or box(17), self.actions or box(6)
        self.is_image = self.observations.dtype == np.uint8

    def layer_flop(self, outputs):
        """Of each layer's forward pass on one observation."""
        layers, inputs, hidden = [], spaces.flatdim(self.observations), self.net_arch
        if self.is_image:
            depth, side, _ = self.observations.shape
            for channels, kernel, stride in NATURE:
                side = (side - kernel) // stride + 1
                layers.append(2 * side**2 * kernel**2 * depth * channels)
                depth = channels
            inputs, hidden = depth * side**2, (512,)
        return layers + [2 * a * b for a, b in itertools.pairwise([inputs, *hidden, outputs])]

    def settings(self, algorithm):
        own = {"n_epochs": EPOCHS} if algorithm == "PPO" else {"cg_max_steps": CG_STEPS, "n_critic_updates": EPOCHS}
        return {"n_steps": self.batch // self.n_envs, "batch_size": MINIBATCH} | own

    def own_settings(self, algorithm):
        """With what makes Surefoot do the same work as the peers."""
        network = {"policy": "nature_cnn"} if self.is_image else {"net_arch": self.net_arch}
        return self.settings(algorithm) | network | ({"fisher_fraction": 1.0} if algorithm == "TRPO" else {})


SHAPES = [
    Shape("64x64"),
    Shape("1 environment", n_envs=1),
    Shape("4,096 environments", n_envs=4096, batch=4 * BATCH),
    *(Shape("x".join(map(str, arch)), net_arch=arch) for arch in [(32,), (100, 50, 25), (256, 256), (512, 512, 512)]),
    *(Shape(f"{size:,} features", observations=box(size)) for size in (3, 1000)),
    *(Shape(f"{count:,} discrete actions", actions=spaces.Discrete(count)) for count in (2, 2000)),
    Shape("Dict", spaces.Dict(a=box(30), b=spaces.MultiDiscrete([5] * 10)), spaces.MultiDiscrete([3] * 8)),
    Shape("3x40x40 image", spaces.Box(0, 255, (3, 40, 40), np.uint8), spaces.Discrete(6), batch=1024),
    Shape("3x128x128 image", spaces.Box(0, 255, (3, 128, 128), np.uint8), spaces.Discrete(6), batch=256),
]


class Canned(gym.vector.VectorEnv):
    def __init__(self, shape):
        self.num_envs, self.metadata = shape.n_envs, {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = shape.observations, shape.actions
        space, never = batch_space(shape.observations, shape.n_envs), np.zeros(shape.n_envs, bool)
        steps = [(space.sample(), np.random.rand(shape.n_envs), never, never, {}) for _ in range(61)]
        self.steps = itertools.cycle(steps)

    def reset(self, **_):
        return next(self.steps)[0], {}

    def step(self, _):
        return next(self.steps)


def agent(algorithm, shape):
    return getattr(sf, algorithm)(Canned(shape), **shape.own_settings(algorithm))


def baselines(algorithm, shape):
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.vec_env import VecEnv

    canned, infos = Canned(shape), [{} for _ in range(shape.n_envs)]
    methods = dict.fromkeys(VecEnv.__abstractmethods__, lambda *_, **__: [None] * shape.n_envs)
    methods |= {"reset": lambda _: canned.reset()[0], "step_wait": lambda _: (*canned.step(None)[:3], infos)}
    env = type("Canned", (VecEnv,), methods)(shape.n_envs, shape.observations, shape.actions)
    policy = "CnnPolicy" if shape.is_image else "MultiInputPolicy" if shape.name == "Dict" else "MlpPolicy"
    network = {} if shape.is_image else {"net_arch": list(shape.net_arch)}
    kind = getattr(sb3_contrib if algorithm == "TRPO" else stable_baselines3, algorithm)
    return kind(policy, env, device="cpu", policy_kwargs=network, **shape.settings(algorithm))
