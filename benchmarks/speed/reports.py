"""The time for twenty seeds with their report, and the time and size of a report of 100 long runs."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import COMMAND, duration, once, row, table


def timed(folder, *commands):
    def run(words):
        subprocess.run([COMMAND, *words.split()], cwd=folder, capture_output=True, check=True)

    return duration(once(lambda: list(map(run, commands))))


def measure(folder):
    table("Work", "Time", "Size")
    trainings = (f"train {name} CartPole-v1 --seeds 0-9 --steps 100k --out {name}" for name in ("trpo", "ppo"))
    row("ten seeds each of TRPO and PPO, and their report", timed(folder, *trainings, "report trpo ppo"), "")
    timed(folder, "train trpo Pendulum-v1 --n-envs 1 --n-steps 32 --steps 320k --out long")
    config, metrics = ((folder / "long" / name).read_text() for name in ("config.toml", "metrics.jsonl"))
    assert json.loads(metrics.splitlines()[-1])["iteration"] == 10_000
    for groups in (1, 10, 100):
        for index in range(100):
            run = folder / f"many/{index % groups}/seed-{index}"
            run.mkdir(parents=True)
            (run / "config.toml").write_text(config.replace("seed = 0", f"seed = {index}"))
            (run / "metrics.jsonl").hardlink_to(folder / "long/metrics.jsonl")
        seconds, size = timed(folder, "report many"), (folder / "many/report.html").stat().st_size
        row(f"a report of 100 runs of 10,000 iterations, in {groups} group(s)", seconds, f"{size / 1e6:.2f} MB")
        shutil.rmtree(folder / "many")


def main(_):
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
