"""Prints a hash of what each of many short runs learns, and of the defaults of many mixes of settings.

A change that should alter no result must leave this output as it was on the same machine:

    python scripts/fingerprints.py > before.txt
"""

import functools
import hashlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import surefoot as sf
import torch
from gymnasium import spaces
from surefoot import _native

BYTES, REALS = functools.partial(spaces.Box, 0, 255, dtype=np.uint8), functools.partial(spaces.Box, -2.0, 2.0)
CHOICE = spaces.Discrete(3)


class Noise(gym.Env):
    """Random observations, and rewards that depend on them and on the action."""

    def __init__(self, observations, actions, masks=False, reward=(0.0, 1.0)):
        self.observation_space, self.action_space, self.masks, self.reward = observations, actions, masks, reward

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.last = self.observation_space.sample()
        return self.last, {"action_mask": np.roll([True, True, False], self.steps)} if self.masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe()

    def step(self, action):
        seen, done = spaces.flatten(self.observation_space, self.last), spaces.flatten(self.action_space, action)
        self.steps += 1
        observation, info = self.observe()
        reward = self.reward[0] + self.reward[1] * np.sin(float(seen[0]) + float(done[0]))
        return observation, reward, self.reward[0] == 0 and self.np_random.random() < 0.05, self.steps >= 25, info


def noise(*arguments, **options):
    return functools.partial(Noise, *arguments, **options)


def module(*layers):
    torch.manual_seed(0)
    return torch.nn.Sequential(*(layer() for layer in layers))


def runs():
    """Each run's algorithm, environment and settings."""
    for algorithm, env in itertools.product(
        ["REINFORCE", "ActorCritic", "A2C", "NPG", "TRPO", "PPO"], ["CartPole-v1", "Pendulum-v1"]
    ):
        yield algorithm, env, {}
    yield "A3C", "CartPole-v1", {"threads": 1}
    yield "PPO", "planar/Hopper", {"net_arch": [256, 256], "activation": "relu", "threads": 1}
    yield "TRPO", "planar/Walker2d", {"gamma": 0.999, "activation": "elu"}
    yield "PPO", "Acrobot-v1", {"update": "kl_penalty"}
    yield "PPO", "Pendulum-v1", {"target_kl": 0.002, "ent_coef": 0.01, "learning_rate": 0.003}
    yield "PPO", "Pendulum-v1", {"share_features_extractor": True, "frame_stack": 3}
    yield "PPO", "CartPole-v1", {"n_critic_updates": 2, "target": "n_step", "discount_gradient": True}
    yield "PPO", "Pendulum-v1", {"horizon_doubles_at": 3000, "schedule_steps": 5000, "normalize_advantage": False}
    yield "TRPO", "Pendulum-v1", {"sampling": "vine"}
    yield "PPO", "Acrobot-v1", {"sampling": "vine", "vine_actions": 2, "vine_proposal": "uniform"}
    yield "TRPO", "mdp/Chain", {"sampling": "vine", "policy": "tabular", "target": "reward_to_go"}
    for baseline in ("none", "mean", "linear"):
        yield "REINFORCE", "CartPole-v1", {"baseline": baseline, "policy": "linear"}
    yield "REINFORCE", "CartPole-v1", {"baseline": lambda state: 10 - abs(state[2]), "target": "trajectory"}
    yield "ActorCritic", "MountainCar-v0", {"features": "tiles"}
    yield "NPG", "Pendulum-v1", {"features": "fourier"}
    yield "A2C", "mdp/GridWorld", {"policy": "tabular", "optimizer": "sgd"}
    yield "TRPO", "FrozenLake-v1", {"features": np.random.default_rng(0).normal(size=(16, 4, 5))}
    small = {"n_envs": 4, "n_steps": 32}
    nested = spaces.Dict(a=BYTES((3, 13, 11)), b=REALS((2,)), c=CHOICE, d=BYTES((9, 9)), e=REALS((9, 10, 1)))
    mixed = spaces.Tuple([CHOICE, REALS((2,)), spaces.MultiBinary(2)])
    for algorithm, workers in (("PPO", 0), ("TRPO", 2)):
        shared = small | {"workers": workers}
        yield algorithm, noise(REALS((3,)), CHOICE, masks=True), shared
        yield algorithm, noise(BYTES((21, 23, 3)), CHOICE), shared | {"frame_stack": 2}
        yield algorithm, noise(nested, mixed), shared | {"frame_stack": 2}
        yield algorithm, noise(spaces.MultiDiscrete([3, 40_000]), REALS((5,))), shared
        yield algorithm, noise(spaces.Box(1e9, 1e9 + 1, (2,), np.float64), spaces.Box(-100.0, 100.0)), shared
        yield algorithm, noise(REALS((3,)), CHOICE, reward=(1e6, 0.1)), shared
    yield "ActorCritic", noise(BYTES((4, 16, 16)), REALS((2,))), small
    yield "ActorCritic", noise(REALS((3,)), CHOICE, masks=True), small
    yield "PPO", noise(BYTES((4, 36, 36)), CHOICE), small | {"policy": "nature_cnn", "normalize_observations": False}
    yield "TRPO", noise(nested, CHOICE), small | {"device": "cpu"}
    yield "PPO", noise(BYTES((21, 23, 3)), REALS((2,))), small | {"device": "cpu"}
    flat = module(torch.nn.Flatten, functools.partial(torch.nn.Linear, 3 * 9 * 9, 3))
    yield "PPO", noise(BYTES((3, 9, 9)), CHOICE), small | {"policy": flat}
    yield "TRPO", "CartPole-v1", {"critic": module(functools.partial(torch.nn.Linear, 4, 1))}


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def fingerprint(algorithm, env, settings):
    """Of the parameters, of the records, and of the ONNX graph."""
    with tempfile.TemporaryDirectory() as out, getattr(sf, algorithm)(env, seed=3, out=out, **settings) as agent:
        agent.learn(512 if "n_steps" in settings else 8000, progress_bar=False)
        records = [{key: value for key, value in record.items() if "seconds" not in key} for record in agent.history]
        graph = Path(out, "policy.onnx")
        if not isinstance(settings.get("policy"), torch.nn.Module):
            agent.policy.export_onnx(graph)
        return (
            digest(agent.parameters().tobytes()),
            digest(json.dumps(records, sort_keys=True).encode()),
            digest(graph.read_bytes()) if graph.exists() else "-",
        )


def defaults():
    """The settings, or the refusal, for each algorithm with up to three of these."""
    source = _native.Source.builtin("CartPole-v1", {})
    options = {
        "policy": ["tabular", "linear", "cnn", "nature_cnn", "trpo_cnn", "user"],
        "features": ["tiles", "user"],
        "update": ["gradient", "natural", "kl_penalty"],
        "target": ["trajectory", "n_step", "gae", "q"],
        "gamma": [0.9, 0.996, 0.9999],
        "sampling": ["vine"],
        "asynchronous": [True],
        "n_envs": [3, 100],
        "baseline": ["none"],
        "learning_rate": [0.01],
        "n_episodes": [2],
        "n_steps": [7],
        "batch_size": [9],
        "gae_lambda": [0.99],
        "noise_bonus": [0.5],
        "n_critic_updates": [0, 5],
        "cg_damping": [0.7],
        "critic_learning_rate": [0.02],
    }
    mixes = [
        dict(zip(names, values, strict=True))
        for count in range(4)
        for names in itertools.combinations(options, count)
        for values in itertools.product(*map(options.get, names))
    ]
    for algorithm, mix in itertools.product(["reinforce", "actor-critic", "a2c", "a3c", "npg", "trpo", "ppo"], mixes):
        try:
            yield algorithm, mix, source.resolve(algorithm, mix)[1]
        except ValueError as error:
            yield algorithm, mix, str(error)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for number, (algorithm, env, settings) in enumerate(runs()):
        name = env if isinstance(env, str) else "noise"
        print(number, *fingerprint(algorithm, env, settings), algorithm, name, *settings, flush=True)
    if "--defaults" in sys.argv:
        for line in defaults():
            print(json.dumps(line))
    else:
        print("defaults", digest(json.dumps(list(defaults())).encode()))
