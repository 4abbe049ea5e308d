"""Trains on Atari with the defaults until each mark is passed, and prints and draws what docs/results.md shows."""

import argparse
import json
import multiprocessing
import os
import time
from pathlib import Path

import surefoot as sf

#: The algorithm, the game, the seed, and the mean score over 20 games that counts as done.
RUNS = [
    ("PPO", "Pong", 0, 18),
    ("TRPO", "Pong", 0, 15),
    ("PPO", "Breakout", 0, 34.2),
    ("PPO", "Qbert", 0, 1973.5),
    ("PPO", "Pong", 1, 18),
    ("PPO", "Pong", 2, 18),
]
STEPS, GAMES = 2_000_000, 20
#: The policy is scored this often, once the training episodes are within reach of the mark.
EVERY = 125_000


def train(algorithm, game, seed, mark, out):
    """On one core, so that runs can share the machine. No result depends on the number of cores."""
    env, start, due, score = f"{game}NoFrameskip-v4", time.process_time(), EVERY, None
    folder = out / f"{algorithm} {game} {seed}"

    def until_passed(record):
        nonlocal due, score
        if record["steps"] >= min(due, STEPS):
            due += EVERY
            if (record["episode_return"] or 0) > 0.4 * mark or record["steps"] >= STEPS:
                score = sf.evaluate(agent, env, GAMES, seed=record["steps"]).mean
                print(f"{folder.name}, {record['steps']:,} steps: {score:.1f}", flush=True)
        return score is None or score <= mark

    with getattr(sf, algorithm)(env, seed=seed, threads=1, out=folder, overwrite=True) as agent:
        agent.learn(STEPS, until_passed, progress_bar=False)
    minutes = (time.process_time() - start) / 60
    print(
        f"| {algorithm} | {game} | {seed} | {mark} | {score:.1f} | {agent.num_timesteps:,} | {minutes:.1f} |",
        flush=True,
    )


def draw(out):
    import matplotlib.pyplot as plt

    games = list(dict.fromkeys(game for _, game, *_ in RUNS))
    figure, panels = plt.subplots(1, len(games), figsize=(12, 3.4), layout="constrained")
    for panel, game in zip(panels, games, strict=True):
        for folder in sorted(out.glob(f"* {game} *")):
            records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
            algorithm, _, seed = folder.name.split()
            steps, returns = zip(
                *((record["steps"] / 1e6, record["episode_return"]) for record in records), strict=True
            )
            panel.plot(steps, returns, label=f"{algorithm}, seed {seed}")
        panel.set(title=game, xlabel="million steps")
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False)
    panels[0].set_ylabel("score of the last 100 training games")
    figure.savefig(Path(__file__).parent.parent / "docs/images/atari.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/atari"))
    out = parser.parse_args().out
    print("| Algorithm | Game | Seed | Mark | Score | Steps | CPU minutes |\n|---|---|---|---|---|---|---|")
    with multiprocessing.Pool(os.cpu_count()) as pool:
        pool.starmap(train, [(*run, out) for run in RUNS], 1)
    draw(out)
