"""Trains with the defaults over many seeds, and prints the tables and draws the curves of docs/results.md."""

import argparse
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
import surefoot as sf

#: None of these had any part in choosing the defaults.
SEEDS = range(30000, 30010)
ROBOTS = ["Hopper", "Walker2d", "HalfCheetah", "Swimmer"]
VARIANTS = {"TRPO, vine": ("TRPO", {"sampling": "vine"}), "KL penalty": ("PPO", {"update": "kl_penalty"})}
#: A budget for each robot that ends within a minute on two cores.
LONG_RUNS = {
    "Hopper": ("TRPO", 4e6),
    "Walker2d": ("TRPO", 16e6),
    "HalfCheetah": ("TRPO", 4e6),
    "Swimmer": ("PPO", 8e6),
}


def train(method, env, steps, seed, **settings):
    """The agent, trained on one thread so that seeds can share the cores, and the CPU seconds that it took."""
    name, parts = VARIANTS.get(method, (method, {}))
    if "Swimmer" in env:
        settings["gamma"] = 0.9999
    start = time.process_time()
    agent = getattr(sf, name)(env, seed=seed, threads=2 if name == "A3C" else 1, **parts, **settings)
    return agent.learn(steps, progress_bar=False), time.process_time() - start


def score(method, env, steps, seed, episodes):
    """The return in the real task, the seconds of training, and the return where it trained."""
    agent, seconds = train(method, env, steps, seed)
    real = f"{env.removeprefix('planar/')}-v5" if env.startswith("planar/") else env
    mean = sf.evaluate(agent, real, episodes, seed=1).mean
    return mean, seconds, mean if real == env else sf.evaluate(agent, env, episodes, seed=1).mean


def scores(pool, method, env, steps, episodes=10, seeds=SEEDS):
    return np.array(pool.starmap(score, [(method, env, steps, seed, episodes) for seed in seeds], 1)).T


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def classic(pool):
    groups = [
        (["TRPO", "PPO"], 500_000, {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -200}),
        (
            ["REINFORCE", "ActorCritic", "A2C", "A3C", "NPG", *VARIANTS],
            2_000_000,
            {"CartPole-v1": 475, "Pendulum-v1": -300},
        ),
    ]
    for methods, steps, marks in groups:
        table(f"{steps:,} steps", *(f"{env}, mark {mark}" for env, mark in marks.items()), "Longest run")
        for method in methods:
            results = [scores(pool, method, env, steps, episodes=100) for env in marks]
            cells = (
                f"{r.mean():.0f}; {(r >= mark).sum()} of {len(r)}"
                for (r, *_), mark in zip(results, marks.values(), strict=True)
            )
            row(method, *cells, f"{max(seconds.max() for _, seconds, _ in results):.1f} s")


def summary(returns):
    return f"{returns.mean():.0f} ± {returns.std(ddof=1) / np.sqrt(len(returns)):.0f} ({returns.min():.0f})"


def locomotion(pool, methods=("TRPO", "PPO")):
    table("1M steps", *ROBOTS)
    for method in methods:
        row(method, *(summary(scores(pool, method, f"planar/{robot}", 1e6)[0]) for robot in ROBOTS))


def simpler(pool):
    locomotion(pool, ("NPG", "A2C", "REINFORCE"))


def spread(pool):
    """Walker2d's seeds differ so much that ten of them give only a rough mean."""
    table("TRPO on Walker2d, 1M steps", "Return", "Each ten seeds", "Seeds under 60% of the mean")
    seeds = range(SEEDS.start, SEEDS.start + 60)
    returns, *_ = scores(pool, "TRPO", "planar/Walker2d", 1e6, seeds=seeds)
    tens = ", ".join(f"{mean:.0f}" for mean in returns.reshape(-1, 10).mean(1))
    row(f"{len(seeds)} seeds", summary(returns), tens, str((returns < 0.6 * returns.mean()).sum()))


def long(pool):
    table("Robot", "Algorithm", "Steps", "Longest run", "Return", "In the planar simulator")
    for robot, (method, steps) in LONG_RUNS.items():
        returns, seconds, planar = scores(pool, method, f"planar/{robot}", steps)
        row(robot, method, f"{steps / 1e6:g}M", f"{seconds.max():.0f} s", summary(returns), summary(planar))


def mujoco(pool):
    table("Trained in real MuJoCo", "Algorithm", "Steps", "Return of each seed")
    for env, method, steps, count in [("Ant-v5", "TRPO", 1e6, 3), ("Hopper-v5", "TRPO, vine", 3e6, 1)]:
        returns, *_ = scores(pool, method, env, steps, seeds=SEEDS[:count])
        row(env, method, f"{steps / 1e6:g}M", ", ".join(f"{value:.0f}" for value in returns))


def untuned(pool):
    envs = ["InvertedDoublePendulum-v5", "Reacher-v5"]
    table("300k steps", *envs)
    for method in ("TRPO", "PPO"):
        row(
            method, *(", ".join(f"{r:.4g}" for r in scores(pool, method, env, 3e5, seeds=SEEDS[:3])[0]) for env in envs)
        )


def taxi(pool):
    table("Taxi-v4, 300k steps", "Mean of 20 seeds", "Worst seed")
    for method in ("TRPO", "PPO"):
        returns, *_ = scores(pool, method, "Taxi-v4", 3e5, 100, range(SEEDS.start, SEEDS.start + 20))
        row(method, f"{returns.mean():.2f}", f"{returns.min():.2f}")


def curve(method, env, grid, seed):
    history = [
        record for record in train(method, env, grid[-1], seed)[0].history if record["episode_return"] is not None
    ]
    return np.interp(grid, [record["steps"] for record in history], [record["episode_return"] for record in history])


def curves(pool):
    import matplotlib.pyplot as plt

    labels = {
        "TRPO": "single path",
        "TRPO, vine": "vine",
        "NPG": "natural gradient",
        "KL penalty": "KL penalty",
        "REINFORCE": "vanilla gradient",
    }
    grid = np.linspace(1e4, 1e6, 100)
    figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for panel, robot in zip(panels, ["Swimmer", "Hopper", "Walker2d"], strict=True):
        for method, label in labels.items():
            runs = np.array(pool.starmap(curve, [(method, f"planar/{robot}", grid, seed) for seed in SEEDS[:4]], 1))
            mean, error = runs.mean(0), runs.std(0, ddof=1) / np.sqrt(len(runs))
            panel.plot(grid / 1e6, mean, label=label)
            panel.fill_between(grid / 1e6, mean - error, mean + error, alpha=0.2, linewidth=0)
        panel.set(title=robot, xlabel="million steps", xlim=(0, 1))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("return in training")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs/images/comparison.png", dpi=110)


PARTS = {part.__name__: part for part in (classic, locomotion, simpler, spread, long, mujoco, untuned, taxi, curves)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    with multiprocessing.Pool(os.cpu_count()) as workers:
        for name in parser.parse_args().parts or PARTS:
            PARTS[name](workers)
