"""The time for twenty seeds with their report, and the time and size of a report of 100 long runs."""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def timed(folder, *commands):
    start = time.perf_counter()
    for words in commands:
        subprocess.run([ROOT / "target/release/surefoot", *words.split()], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def main(folder):
    trainings = (f"train {name} CartPole-v1 --seeds 0-9 --steps 100k --out {name}" for name in ("trpo", "ppo"))
    print(f"Ten seeds each of TRPO and PPO, and the report: {timed(folder, *trainings, 'report trpo ppo'):.1f} s")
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
        print(f"100 runs of 10,000 iterations in {groups} group(s): {seconds:.1f} s, {size / 1e6:.2f} MB")
        shutil.rmtree(folder / "many")


if __name__ == "__main__":
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
