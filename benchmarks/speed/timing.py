"""Timing calls, commands and fresh processes, and printing tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
#: With DEV_BUILD set, the programs that `cargo test` has built are used, to try a benchmark out.
IS_TRIAL = "DEV_BUILD" in os.environ
BUILD = ROOT / "target" / ("debug" if IS_TRIAL else "release")
COMMAND = BUILD / "surefoot"
# These would hold a peer's BLAS to an older CPU's kernels.
ENVIRON = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds(work, least=0.3):
    """The median time of a call, after one to warm up unless that alone takes over two seconds."""
    if (first := once(work)) > 2:
        return first
    group = range(max(1, int(1e-4 / min(first, once(work) if first < 0.01 else first))))
    times, end = [], time.perf_counter() + least
    while not times or time.perf_counter() < end:
        times.append(once(lambda: [work() for _ in group]))
    return statistics.median(times) / len(group)


def with_torch(work):
    """The same, with PyTorch on its better number of threads."""
    import torch

    return min((torch.set_num_threads(threads), seconds(work, 0.1))[1] for threads in (os.cpu_count(), 1))


def output(command, **environ):
    return subprocess.run(command, env=ENVIRON | environ, stdout=subprocess.PIPE, check=True).stdout


def call(module, function, python=sys.executable, **arguments):
    """The result of a function of this folder, from a fresh process."""
    code = f"import json, {module}; print(json.dumps({module}.{function}(**{arguments!r})))"
    path = os.pathsep.join(filter(None, [str(HERE), ENVIRON.get("PYTHONPATH")]))
    return json.loads(output([python, "-c", code], PYTHONPATH=path).splitlines()[-1])


def in_rust(work, **job):
    return float(output([BUILD / "examples/speed", json.dumps({"work": work, **job}, default=str)]))


def flags(settings):
    def text(value):
        return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)

    return [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", text(value))]


def by_command(*words):
    """The time of the whole process."""
    return seconds(lambda: output([COMMAND, *map(str, words)]))


def figure(number):
    return f"{float(f'{number:.3g}'):,.10g}"


def duration(time_taken):
    unit, name = next((pair for pair in [(1, "s"), (1e-3, "ms")] if time_taken >= pair[0]), (1e-6, "µs"))
    return f"{figure(time_taken / unit)} {name}"


def ratio(own, others):
    """How many times faster `own` seconds are than the fastest of `others`, and which that is."""
    name = min(others, key=others.get)
    return f"{others[name] / own:.{1 if others[name] < 10 * own else 0}f}x {name}"


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
