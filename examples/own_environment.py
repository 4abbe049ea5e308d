"""Trains on an environment of your own. No `__main__` guard is needed, even with worker processes."""

import gymnasium as gym
import numpy as np
import surefoot as sf


class Puck(gym.Env):
    """A puck on ice has to be brought to rest at the origin."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-3, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity = self.np_random.uniform(-2, 2), 0.0
        return [self.position, self.velocity], {}

    def step(self, action):
        self.velocity += 0.1 * float(action[0])
        self.position += 0.1 * self.velocity
        return [self.position, self.velocity], -abs(self.position), False, False, {}


with sf.PPO(Puck, max_episode_steps=100) as agent:
    print(f"before: {sf.evaluate(agent, Puck).mean:.1f}")
    agent.learn(100_000)
    print(f"after: {sf.evaluate(agent, Puck).mean:.1f}")
