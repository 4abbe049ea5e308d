"""The runs under saved/0.1.0, and the script that made them with that version.

Each folder is a run that stopped half way, with the actions that its policy gave for `observations`.
To add the next release's folders, run `python released.py saved/VERSION` with that release.
"""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import surefoot as sf
import torch
from gymnasium import spaces

STEPS = 512
SMALL = {"n_envs": 2, "n_steps": 64, "net_arch": [8]}


class Random(gym.Env):
    """Shows random observations, and pays for actions that follow them."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        observation = self.observation_space.sample()
        self.cue = float(np.cos(spaces.flatten(self.observation_space, observation).astype(float).sum()))
        return observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = self.cue * float(np.tanh(spaces.flatten(self.action_space, action)[0]))
        self.steps += 1
        return self.observe(), reward, self.steps == 32, False, {}


class Masked(Random):
    def action_masks(self):
        return np.arange(4) != self.steps % 4


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def nested():
    return spaces.Dict(
        cell=spaces.Discrete(5),
        clock=spaces.Box(1e3, 2e3, (2,), np.float64),
        count=spaces.Box(0, 1000, (1,), np.int64),
        view=image(11, 13),
    )


def mixed_actions():
    low, high = np.array([-100, 0, -np.inf], np.float32), np.array([100, np.inf, np.inf], np.float32)
    return spaces.Tuple([spaces.Box(low, high), spaces.Discrete(3)])


def module(outputs):
    torch.manual_seed(outputs)
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs))
    network.register_buffer("weights", torch.tensor([0.5, 2.0]))
    network.register_buffer("calls", torch.tensor(7))
    return network


def signed(observation, action):
    return observation * (2 * action - 1)


# A run's algorithm, environment, settings, and a function that gives the code that no file holds.
RUNS = {
    "convolutions": (
        sf.PPO,
        lambda: Random(image(21, 18, 3), spaces.Discrete(3)),
        {**SMALL, "conv_layers": ["4x4x3", "4x3x2"]},
        dict,
    ),
    "default-convolutions": (sf.TRPO, lambda: Random(image(10, 10), spaces.Discrete(3)), SMALL, dict),
    "masks": (sf.PPO, lambda: Masked(spaces.Discrete(6), spaces.Discrete(4)), SMALL, dict),
    "dict": (sf.PPO, lambda: Random(nested(), mixed_actions()), {**SMALL, "conv_layers": ["4x4x2"]}, dict),
    "frame-stack": (sf.TRPO, "Pendulum-v1", {**SMALL, "frame_stack": 3, "eval_freq": 256, "n_eval_episodes": 1}, dict),
    "tiles": (sf.ActorCritic, "MountainCar-v0", {"n_envs": 2, "n_steps": 64, "features": "tiles", "n_tiles": 3}, dict),
    "user-features": (sf.A2C, "CartPole-v1", {"n_envs": 2, "n_steps": 64}, lambda: {"features": signed}),
    "torch": (sf.PPO, "CartPole-v1", {"n_envs": 2, "n_steps": 64}, lambda: {"policy": module(2), "critic": module(1)}),
}


def actions(policy, env):
    """The policy's actions, flat, for one sequence of observations that depends on the space alone."""
    env = gym.make(env) if isinstance(env, str) else env()
    env.observation_space.seed(0)
    state, chosen = None, []
    for step in range(24):
        mask = np.arange(4) != step % 4 if isinstance(env, Masked) else None
        action, state = policy.predict(env.observation_space.sample(), state, deterministic=True, action_masks=mask)
        chosen.append(spaces.flatten(env.action_space, action).tolist())
    return chosen


def log_probs(policy, env):
    """The probabilities behind discrete actions, which show a change that the most likely action hides."""
    env = gym.make(env) if isinstance(env, str) else env()
    env.observation_space.seed(0)
    return [policy.log_prob(env.observation_space.sample(), 0, action_masks=None) for _ in range(8)]


def save_all(root):
    for name, (algorithm, env, settings, code) in RUNS.items():
        folder = Path(name)
        with algorithm(env, seed=1, out=folder, schedule_steps=2 * STEPS, **settings, **code()) as agent:
            agent.learn(2 * STEPS, callback=lambda record: record["steps"] < STEPS)
        expected = {"actions": actions(agent.policy, env), "parameters": float(np.abs(agent.parameters()).sum())}
        if isinstance(agent.action_space, spaces.Discrete):
            expected["log_probs"] = log_probs(agent.policy, env)
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
        for needless in ("report.html", ".lock"):
            (folder / needless).unlink()
        folder.rename(root / name)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    save_all(Path(sys.argv[1]))
