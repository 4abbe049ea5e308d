"""The cases that the peers are known for, each in a fresh process."""

import functools
import statistics
import sys
import tempfile

import timing
from timing import COMMAND, figure, once, output, row, table

PENDULUM_STEPS = 74 * 4096
call = functools.partial(timing.call, "workloads")


def ours(workload, **arguments):
    return statistics.median(call(workload, **arguments) for _ in range(3))


@functools.cache
def baselines(algorithm, env, steps, **settings):
    return max(
        call("baselines", algorithm=algorithm, env=env, steps=steps, threads=threads, **settings) for threads in (1, 2)
    )


def seconds(command, **environ):
    return once(lambda: output(command, **environ))


@functools.cache
def pendulum(rltools):
    """The rates of whole processes: ours on 1 and 2 threads, then RLtools'. They take turns, to meet the same noise."""
    flags = "--n-envs 4 --n-steps 1024 --activation relu --batch-size 256 --n-epochs 2 --gamma 0.9 --noise-bonus 0"
    with tempfile.TemporaryDirectory() as out:
        command = [COMMAND, "train", "ppo", "Pendulum-v1", *flags.split()]
        command += ["--steps", str(PENDULUM_STEPS), "--out", out, "--overwrite", "--threads"]
        turns = [
            [seconds([*command, threads]) for threads in "12"]
            + [seconds([rltools], OPENBLAS_NUM_THREADS=threads) for threads in "12"]
            for _ in range(21)
        ]
    return [PENDULUM_STEPS / statistics.median(column) for column in zip(*turns, strict=True)]


def pong(library, algorithm, iterations):
    figures = call("pong", library=library, algorithm=algorithm, iterations=iterations)
    flop = f", and learned at {figures['learner_flop'] / 1e9:.0f} GFLOP/s" if figures.get("learner_flop") else ""
    print(f"{algorithm} on Pong: {library} peaked at {figures['megabytes']:.0f} MB{flop}", file=sys.stderr)
    return figures["rate"]


def rows(options):
    """Each row's name, its peer's name, and functions that measure the two rates."""

    def rltools():
        return max(pendulum(options.rltools)[2:])

    def train(algorithm, env, steps, **settings):
        return functools.cache(lambda: ours("surefoot", algorithm=algorithm, env=env, steps=steps, **settings))

    def sb3(*arguments, **settings):
        return lambda: baselines(*arguments, **settings)

    if options.rltools:
        yield "PPO, Pendulum", "RLtools", lambda: pendulum(options.rltools)[1], rltools
        yield "PPO, Pendulum, one thread", "RLtools", lambda: pendulum(options.rltools)[0], rltools
    if options.rejax_python:
        yield (
            "PPO, CartPole",
            "Rejax",
            train("PPO", "CartPole-v1", 2**19),
            lambda: timing.call("jax_peer", "cart_pole", options.rejax_python, steps=2**19),
        )
    yield (
        "TRPO, CartPole",
        "sb3-contrib",
        train("TRPO", "CartPole-v1", 2**18, batch_size=512),
        sb3("TRPO", "CartPole-v1", 2**14, batch_size=512),
    )
    yield (
        "TRPO, Hopper-v5",
        "sb3-contrib",
        train("TRPO", "Hopper-v5", 2**17, batch_size=128),
        sb3("TRPO", "Hopper-v5", 2**13, batch_size=128),
    )
    yield (
        "default TRPO, planar/Hopper",
        "sb3-contrib on Hopper-v5",
        train("TRPO", "planar/Hopper", 2**19, defaults=True),
        sb3("TRPO", "Hopper-v5", 2**13, batch_size=128),
    )
    yield "PPO, an environment in Python", "SB3", train("PPO", "Drift", 2**19), sb3("PPO", "Drift", 2**15)
    a2c = train("A2C", "CartPole-v1", 2**20)
    yield "A2C, CartPole", "SB3", a2c, sb3("A2C", "CartPole-v1", 2**15)
    yield (
        "A3C, CartPole, 80 steps an update",
        "Surefoot's A2C",
        train("A3C", "CartPole-v1", 2**20, n_envs=32, threads=2),
        a2c,
    )
    for algorithm, peer, iterations in (("PPO", "SB3", 4), ("TRPO", "sb3-contrib", 1)):
        mine = functools.partial(pong, "surefoot", algorithm, 2 * iterations)
        yield f"{algorithm}, Pong, Nature network", peer, mine, functools.partial(pong, peer, algorithm, iterations)
    for robot in ("Hopper", "Walker2d", "HalfCheetah", "Swimmer"):
        mine = functools.partial(ours, "planar_steps", env=f"planar/{robot}", steps=10**6)
        yield (
            f"step, planar/{robot}, one core",
            "Gymnasium",
            mine,
            functools.partial(ours, "gymnasium_steps", env=f"{robot}-v5", steps=4000),
        )


def main(options):
    table("Work", "Surefoot, per second", "Peer", "Peer, per second", "Ratio")
    for name, peer, measure, measure_peer in rows(options):
        if options.wants(name):
            mine, theirs = measure(), measure_peer()
            row(name, figure(mine), peer, figure(theirs), f"{figure(mine / theirs)}x")
