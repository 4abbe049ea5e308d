"""Shapes that nothing was tuned for, beside Stable-Baselines3 and the arithmetic limit, in one run.

The environments only hand out arrays that exist already, so each figure is the library's own cost.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

ROOT = Path(__file__).parent.parent
BATCH, MINIBATCH, EPOCHS, CG_STEPS = 4096, 256, 2, 10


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

    def ppo_flop(self):
        """For each step: both networks once to collect, and forward and backward in each epoch."""
        inputs, total = spaces.flatdim(self.observations), 0
        for outputs in (spaces.flatdim(self.actions), 1):
            layers = [2 * a * b for a, b in itertools.pairwise([inputs, *self.net_arch, outputs])]
            total += sum(layers) + EPOCHS * (3 * sum(layers) - layers[0])
        return total


SHAPES = [
    Shape("64x64, 17 features, 6 actions, 16 environments"),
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


def peer(algorithm, shape, settings):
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
    return kind(policy, env, device="cpu", policy_kwargs=network, **settings)


def seconds(work, least=0.2):
    """For one call, after one to warm up unless that alone takes over a second."""
    start = time.perf_counter()
    work()
    if (first := time.perf_counter() - start) > 1:
        return first
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < least:
        work()
        calls += 1
    return elapsed / calls


def best_of_threads(work):
    import torch

    return min((torch.set_num_threads(threads), seconds(work, 0.05))[1] for threads in (2, 1))


def figure(number):
    return f"{float(f'{number:.3g}'):,.10g}"


def pair(algorithm, shape):
    settings = {"n_steps": shape.batch // shape.n_envs, "batch_size": MINIBATCH}
    settings |= {"n_epochs": EPOCHS} if algorithm == "PPO" else {"cg_max_steps": CG_STEPS, "n_critic_updates": EPOCHS}
    own = {"policy": "nature_cnn"} if shape.is_image else {"net_arch": shape.net_arch}
    own |= {"fisher_fraction": 1.0} if algorithm == "TRPO" else {}
    return getattr(sf, algorithm)(Canned(shape), **settings, **own), peer(algorithm, shape, settings)


def training(peak):
    print("| Shape | PPO, steps/s | Over SB3 | Of the peak | TRPO, steps/s | Over sb3-contrib |")
    print("|---" * 6 + "|")
    for shape in SHAPES:
        cells = []
        for algorithm in ("PPO", "TRPO"):
            ours, theirs = pair(algorithm, shape)
            own = seconds(lambda ours=ours: ours.learn(1, progress_bar=False))
            cells += [figure(shape.batch / own), f"{best_of_threads(lambda theirs=theirs: theirs.learn(1)) / own:.1f}x"]
            if algorithm == "PPO":
                cells.append("" if shape.is_image else f"{shape.ppo_flop() * shape.batch / own / peak:.0%}")
        print(f"| {shape.name} | {' | '.join(cells)} |", flush=True)


def using(_):
    print("| Network | predict 1 | predict 4,096 | save | load | export |\n|---|---|---|---|---|---|")
    for shape in (SHAPES[0], SHAPES[6], SHAPES[-2]):
        print(f"| {shape.name.split(',')[0]} | {' | '.join(operations(shape))} |", flush=True)


def operations(shape):
    ours, theirs = pair("PPO", shape)
    one, many = shape.observations.sample(), batch_space(shape.observations, 4096).sample()
    with tempfile.TemporaryDirectory() as folder:
        works = [
            (lambda: ours.predict(one), lambda: theirs.predict(one)),
            (lambda: ours.predict(many), lambda: theirs.predict(many)),
            (lambda: ours.save(f"{folder}/ours"), lambda: theirs.policy.save(f"{folder}/theirs")),
            (lambda: sf.load(f"{folder}/ours"), lambda: type(theirs.policy).load(f"{folder}/theirs", "cpu")),
        ]
        for own, other in works:
            yield f"{figure(1e6 * (time_taken := seconds(own)))} µs, {best_of_threads(other) / time_taken:.1f}x"
        yield f"{figure(1e6 * seconds(lambda: ours.export_onnx(f'{folder}/graph')))} µs"


def run(flags, **environ):
    """Starts the command, and gives a function that waits for it."""
    folder = tempfile.TemporaryDirectory()
    command = [ROOT / "target/release/surefoot", "train", *flags.split(), "--out", folder.name]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environ)

    def wait():
        with folder:
            assert child.wait() == 0

    return wait


def timed(*starts):
    start = time.perf_counter()
    for wait in [begin() for begin in starts]:
        wait()
    return time.perf_counter() - start


def conditions(_):
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    print("| The command on planar/Hopper, as a multiple of its usual time | PPO | TRPO |\n|---|---|---|")
    columns = []
    for algorithm in ("ppo", "trpo"):

        def start(flags="", steps="300k", algorithm=algorithm, **environ):
            return lambda: run(f"{algorithm} planar/Hopper --steps {steps} {flags}", **environ)

        usual = min(timed(start()) for _ in range(2))
        times = {
            "ten times the steps": timed(start(steps="3M")),
            "one thread": timed(start("--threads 1")),
            "8 threads on 2 cores": timed(start("--threads 8")),
            "two runs at once": timed(start(), start()),
            "AVX2": timed(start(SUREFOOT_SIMD="avx2")),
        }
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            times["a busy neighbour on one core"] = timed(start())
            neighbour.kill()
        columns.append({name: taken / usual for name, taken in times.items()})
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.2f} | {columns[1][name]:.2f} |")


PARTS = {part.__name__: part for part in (training, using, conditions)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--gflops", type=float, default=462, help="the peak of all cores together, in f32")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        PARTS[name](1e9 * options.gflops)
        print()
