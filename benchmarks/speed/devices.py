"""Training on a GPU beside Surefoot's own kernels, and those kernels on more and more threads.

python benchmarks/speed/devices.py [gpu] [threads]
"""

import os
import sys

import numpy as np
import shapes
import surefoot as sf
from gymnasium import spaces
from shapes import Shape
from timing import figure, row, seconds, table

THREADS = [threads for threads in (1, 2, 4, 8, 16) if threads <= os.cpu_count()]
NETWORKS = [
    Shape("MLP 64 × 64"),
    Shape("MLP 256 × 256", net_arch=(256, 256)),
    Shape("MLP 1024 × 1024 × 1024", net_arch=(1024, 1024, 1024)),
    Shape("Nature CNN, 4 × 84 × 84", spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(6), batch=2048),
]


def rate(agent):
    """Steps per second of whole iterations."""
    with agent:
        steps = agent.learn(1).num_timesteps
        return figure(steps / seconds(lambda: agent.learn(1), 0.5))


def canned(algorithm, shape, **settings):
    own = shape.own_settings(algorithm) | ({"n_epochs": 4, "target_kl": None} if algorithm == "PPO" else {})
    return rate(getattr(sf, algorithm)(shapes.Canned(shape), **own | settings))


def gpu():
    table("Network", "Update", "2 threads", f"{THREADS[-1]} threads", "`cuda`", "`auto`")
    places = [{"threads": 2}, {"threads": THREADS[-1]}, {"device": "cuda"}, {"device": "auto"}]
    for shape in NETWORKS:
        for algorithm, size in (("PPO", 256), ("PPO", 2048), ("TRPO", 256)):
            rates = (canned(algorithm, shape, batch_size=size, **place) for place in places)
            row(shape.name, f"{algorithm}, {size:,}", *rates)


def threads():
    table("Work", *map(str, THREADS))
    for algorithm in ("PPO", "TRPO"):
        for env, n_envs in (("CartPole-v1", None), ("planar/Hopper", None), ("planar/Hopper", 256)):
            settings = {"n_envs": n_envs} if n_envs else {}
            rates = (rate(getattr(sf, algorithm)(env, threads=count, **settings)) for count in THREADS)
            row(f"{algorithm}, {env}, {n_envs or 'default'} environments", *rates)
        for shape in NETWORKS:
            row(f"{algorithm}, {shape.name}", *(canned(algorithm, shape, threads=count) for count in THREADS))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("gpu", "threads"):
        {"gpu": gpu, "threads": threads}[part]()
