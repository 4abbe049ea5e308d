"""One timed piece of work per function. Each is meant for a fresh process, and returns a rate."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import BUILD, once, output

PPO = {"n_steps": 128, "batch_size": 512, "n_epochs": 4}
TRPO = {"n_steps": 128, "cg_max_steps": 15, "n_critic_updates": 10}
A2C = {"n_steps": 5}
SETTINGS = {"PPO": PPO, "TRPO": TRPO, "A2C": A2C, "A3C": A2C}


class Drift(gym.Env):
    """A cheap environment written in Python: keep a drifting point near the origin."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity, self.steps = self.np_random.uniform(-1, 1), 0.0, 0
        return np.array([self.position, self.velocity], np.float32), {}

    def step(self, action):
        self.velocity += 0.02 if action == 1 else -0.02
        self.position += self.velocity
        self.steps += 1
        observation = np.array([self.position, self.velocity], np.float32)
        return observation, 2 - abs(self.position), abs(self.position) > 2, self.steps >= 200, {}


def rate(work, count):
    return count / once(work)


def surefoot(algorithm, env, steps, defaults=False, n_envs=16, **settings):
    """Steps a second, with the making of environments and the start of workers included."""
    import surefoot as sf

    if not defaults:
        whole_fisher = {"fisher_fraction": 1.0} if algorithm == "TRPO" else {}
        settings = {"n_envs": n_envs, **SETTINGS[algorithm], **whole_fisher, **settings}
    start = time.perf_counter()
    agent = getattr(sf, algorithm)(Drift if env == "Drift" else env, **settings).learn(steps, progress_bar=False)
    return agent.num_timesteps / (time.perf_counter() - start)


def baselines_model(algorithm, env, threads, processes=False, **settings):
    import sb3_contrib
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    torch.set_num_threads(threads)
    envs = make_vec_env(Drift if env == "Drift" else env, 16, vec_env_cls=SubprocVecEnv if processes else DummyVecEnv)
    kind = getattr(sb3_contrib if algorithm == "TRPO" else stable_baselines3, algorithm)
    return kind("MlpPolicy", envs, device="cpu", seed=0, **SETTINGS[algorithm], **settings)


def baselines(algorithm, env, steps, threads, **settings):
    """Steps a second of `learn` alone, after an iteration to warm up."""
    model = baselines_model(algorithm, env, threads, **settings).learn(1)
    speed = rate(lambda: model.learn(steps), 1)
    return speed * model.num_timesteps


PONG = {
    "PPO": {"n_steps": 128, "batch_size": 256, "n_epochs": 4},
    "TRPO": {"n_steps": 128, "batch_size": 256, "cg_max_steps": 15, "n_critic_updates": 2},
}
#: Of the Nature network on one sample: all layers forward, and its first layer, which needs no input gradient.
NATURE_FLOP, FIRST_LAYER_FLOP = 18.69e6, 6.55e6


def peak_megabytes():
    """Of this process and its children together."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()
    statuses = (Path(f"/proc/{process}/status").read_text() for process in ("self", *children))
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1000


def pong(library, algorithm, iterations):
    """Steps a second on the Nature network after an iteration to warm up, and other figures of the same run."""
    env, steps = "PongNoFrameskip-v4", 1024 * iterations
    if library == "surefoot":
        import surefoot as sf

        whole_fisher = {"fisher_fraction": 1.0} if algorithm == "TRPO" else {}
        agent = getattr(sf, algorithm)(env, policy="nature_cnn", n_envs=8, **PONG[algorithm], **whole_fisher)
        agent.learn(1, progress_bar=False)
        speed, records = rate(lambda: agent.learn(steps, progress_bar=False), steps), agent.history[1:]
        learning = steps / speed - sum(record["collect_seconds"] for record in records)
        flop = steps * 4 * (3 * NATURE_FLOP - FIRST_LAYER_FLOP) / learning if algorithm == "PPO" else None
        return {"rate": speed, "megabytes": peak_megabytes(), "learner_flop": flop}
    import ale_py  # noqa: F401 (it registers the games)
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    kind = getattr(sb3_contrib if algorithm == "TRPO" else stable_baselines3, algorithm)
    model = kind("CnnPolicy", VecFrameStack(make_atari_env(env, 8), 4), device="cpu", seed=0, **PONG[algorithm])
    model.learn(1)
    return {"rate": rate(lambda: model.learn(steps), steps), "megabytes": peak_megabytes()}


def gymnasium_steps(env, steps):
    """Bare `env.step` with random actions, and a reset where one is due."""
    made = gym.make(env)
    made.reset(seed=0)

    def work(actions):
        for action in actions:
            if any(made.step(action)[2:4]):
                made.reset()

    actions = [made.action_space.sample() for _ in range(steps)]
    return rate(lambda: work(actions), steps)


def planar_steps(env, steps):
    """The same for 16 planar environments, timed by their Rust example."""
    words = output([BUILD / "examples/random_steps", env, str(steps), "16"]).decode().split()
    return float(words[words.index("steps/s,") - 1])
