"""Collecting on Ray, beside local workers and RLlib. It moves into a network namespace with no route out first."""

import argparse
import os
import statistics
import subprocess
import sys
import time

from workloads import PPO, Drift, rate

SEALED = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Sleepy(Drift):
    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


def speed(agent, steps):
    return rate(lambda: agent.learn(steps, progress_bar=False), steps)


def scaling():
    import surefoot as sf

    rates = []
    for actors in (1, 8):
        with sf.PPO(Sleepy, ray="local", workers=actors, n_envs=8, n_steps=128).learn(1, progress_bar=False) as agent:
            rates.append(speed(agent, 1024 * actors))
    print(f"5 ms a step: {rates[0]:.0f} steps/s with 1 actor and {rates[1]:.0f} with 8, {rates[1] / rates[0]:.1f}x")


def hopper():
    import surefoot as sf
    from surefoot._remote_worker import RemoteWorker

    with (
        sf.PPO("Hopper-v5", workers=2, n_envs=16, **PPO) as local,
        sf.PPO("Hopper-v5", workers=2, n_envs=16, ray="local", **PPO) as remote,
    ):
        # In turns, so that both meet the same noise.
        rates = [[speed(agent, 8192) for agent in (local, remote)] for _ in range(8)][1:]
        here, there = (statistics.median(column) for column in zip(*rates, strict=True))
        print(f"Hopper-v5: {here:.0f} steps/s in workers and {there:.0f} on Ray, {100 * (1 - there / here):.1f}% less")
        sizes, submit, poll = [], RemoteWorker.submit, RemoteWorker.poll
        RemoteWorker.submit = lambda self, kind, payload: sizes.append(len(payload)) or submit(self, kind, payload)
        RemoteWorker.poll = lambda self: (result := poll(self), result[1] and sizes.append(len(result[1][0])))[0]
        before, last = remote.learn(1).history[-2:]
        learning = last["seconds"] - before["seconds"] - last["collect_seconds"]
        print(f"An iteration of 2,048 steps: {sizes[0]:,} bytes out, {sum(sizes[2:]):,} back, ", end="")
        print(f"{1000 * last['collect_seconds']:.0f} ms collecting, {1000 * learning:.1f} ms learning")


def rllib():
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(include_dashboard=False, num_cpus=3, log_to_driver=False)
    algorithm = (
        PPOConfig()
        .environment("Hopper-v5")
        .env_runners(num_env_runners=2, num_envs_per_env_runner=8, rollout_fragment_length=128)
        .training(train_batch_size_per_learner=2048, minibatch_size=512, num_epochs=4, use_kl_loss=False)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "tanh", "vf_share_layers": False})
        .build_algo()
    )
    algorithm.train()
    print(rate(lambda: [algorithm.train() for _ in range(8)], 8 * 2048))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rllib-python", help="a Python that has ray[rllib], torch and MuJoCo")
    parser.add_argument("--inside", choices=["surefoot", "rllib"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return rllib() if options.inside == "rllib" else (scaling(), hopper())
    subprocess.run([*SEALED, sys.executable, __file__, "--inside", "surefoot"], check=True)
    if options.rllib_python:
        done = subprocess.run(
            [*SEALED, options.rllib_python, __file__, "--inside", "rllib"], stdout=subprocess.PIPE, check=True
        )
        print(f"Hopper-v5 in RLlib: {float(done.stdout.split()[-1]):.0f} steps/s")
    return None


if __name__ == "__main__":
    main()
