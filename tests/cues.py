"""Tasks of one decision a step, whose best return is known, and scoring through `predict` alone."""

import gymnasium as gym
import numpy as np
import surefoot as sf
from gymnasium import spaces

STEPS = 10


class Cue(gym.Env):
    """Draws one of two cues at each step. `show(cue, rng)` is the observation, and `pay(cue, action)` the reward."""

    def __init__(self, space, show, actions=None, pay=None, last=...):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.show, self.pay, self.last = show, pay or (lambda cue, action: float(action == cue)), last

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        return self.show(self.cue, self.np_random)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = self.pay(self.cue, action), self.steps + 1
        is_over = self.steps == STEPS
        return self.last if is_over and self.last is not ... else self.observe(), reward, is_over, False, {}


def numbers(count=1, dtype=np.float32):
    if np.issubdtype(dtype, np.integer):
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, (count,), dtype)
    return spaces.Box(-np.inf, np.inf, (count,), dtype)


def plain(actions=None, pay=None):
    return lambda: Cue(numbers(), lambda cue, _: np.float32([cue]), actions, pay)


def reward_per_step(policy, make, episodes=30):
    env, total = make(), 0.0
    for episode in range(episodes):
        (observation, _), state = env.reset(seed=900 + episode), None
        for _ in range(STEPS):
            action, state = policy.predict(observation, state, deterministic=True)
            observation, reward, *_ = env.step(action)
            total += reward
    return total / episodes / STEPS


def trained(make, steps=8_000, algorithm=sf.PPO, **settings):
    return algorithm(make, **{"seed": 2, "workers": 0, "threads": 1} | settings).learn(steps)
