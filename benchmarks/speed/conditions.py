"""The command on a crowded or older machine, and with ten times the work."""

import contextlib
import os
import subprocess
import sys
import tempfile

from timing import BUILD, COMMAND, ENVIRON, once, output, row, table


def cost(*commands, **environ):
    """The seconds for running `commands` at once, and the peak memory of the last, in the best of two tries."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            children = [
                subprocess.Popen(words, cwd=folder, env=ENVIRON | environ, stdout=subprocess.PIPE, text=True)
                for words in commands
            ]
            # A child's peak in `wait4` starts from its parent's, so it is read while the child runs.
            while children[-1].poll() is None:
                with open(f"/proc/{children[-1].pid}/status") as status:
                    peaks.extend(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    children[-1].wait(0.01)
            assert all(child.wait() == 0 for child in children)

    peaks = []
    return min(once(run) for _ in range(2)), max(peaks)


def train(algorithm, flags="", steps="300k"):
    return [COMMAND, "train", algorithm, "planar/Hopper", "--steps", steps, *flags.split()]


def crowded(algorithm):
    usual = cost(train(algorithm))[0]
    yield "two runs at once", cost(train(algorithm), train(algorithm))[0] / usual
    yield "one thread", cost(train(algorithm, "--threads 1"))[0] / usual
    yield "four threads a core", cost(train(algorithm, f"--threads {4 * os.cpu_count()}"))[0] / usual
    yield "AVX2", cost(train(algorithm), SUREFOOT_SIMD="avx2")[0] / usual
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            yield "a busy neighbour on one core", cost(train(algorithm))[0] / usual
        finally:
            neighbour.kill()


def exact(name, size):
    job = f'{{"work": "exact", "env": "{name}", "kwargs": {{"size": {size}, "gamma": 0.99}}}}'
    return [BUILD / "examples/speed", job]


#: Each kind of work, as a command of a factor.
GROWING = {
    "steps of PPO": lambda factor: train("ppo", steps=f"{200 * factor}k"),
    "steps of TRPO": lambda factor: train("trpo", steps=f"{200 * factor}k"),
    "environments, and so the batch": lambda factor: train(
        "trpo", f"--n-envs {400 * factor} --n-steps 64", f"{128 * factor}k"
    ),
    "the length of a rollout": lambda factor: train("ppo", f"--n-steps {4000 * factor}", f"{128 * factor}k"),
    "parameters": lambda factor: train("ppo", "--net-arch " + ("250,250" if factor == 1 else "815,815"), "8k"),
    "seeds": lambda factor: train("trpo", f"--seeds 1-{2 * factor}", "100k"),
    "states of a grid": lambda factor: exact("mdp/GridWorld", round(316 * factor**0.5)),
    "states of a random MDP": lambda factor: exact("mdp/Random", 100_000 * factor),
}


def main(options):
    if options.wants("conditions"):
        table("On planar/Hopper, as a multiple of the usual time", "PPO", "TRPO")
        for (name, ppo), (_, trpo) in zip(list(crowded("ppo")), list(crowded("trpo")), strict=True):
            row(name, f"{ppo:.2f}", f"{trpo:.2f}")
    table("Ten times the", "Time", "Peak memory")
    for name, command in GROWING.items():
        if options.wants(name):
            (time, memory), (more_time, more_memory) = cost(command(1)), cost(command(10))
            if command(1)[0] != COMMAND:
                time, more_time = (float(output(command(factor))) for factor in (1, 10))
            row(name, f"{more_time / time:.1f}x", f"{more_memory / memory:.1f}x")
