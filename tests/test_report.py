"""Seeds, statistics, the page and TensorBoard, against rliable, Chromium and TensorBoard's own reader."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import surefoot as sf
from helpers import Counter, Match, command, untimed, wait_for


def records(folder):
    return untimed(json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines())


@pytest.mark.parametrize("env", ["CartPole-v1", Match])
def test_each_seed_is_its_run_alone(env):
    report = sf.train("ppo", env, seeds=[3, 4, 8], steps=4096, out="group")
    alone = sf.PPO(env, seed=8).learn(4096)
    assert records("group/seed-8") == untimed(alone.history)
    np.testing.assert_array_equal(sf.load("group/seed-8").parameters(), alone.parameters())
    assert report.scores["group"][2] == alone.history[-1]["episode_return"]
    assert "too few seeds" in str(report)
    assert Path("group/seed-3/report.html").exists()
    assert "<svg" in alone._repr_html_()
    with pytest.raises(FileExistsError):
        sf.train("ppo", env, seeds=[2, 3], steps=1, out="group")
    assert not Path("group/seed-2").exists()


def test_a_failing_seed_loses_no_other_and_can_be_resumed():
    class Unlucky(Match):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                with Path("seeds").open("a") as seen:
                    print(seed, file=seen)
                assert not Path(f"bad-{seed}").exists(), "unlucky"
            return super().reset(seed=seed)

    sf.PPO(Unlucky, seed=1, n_envs=1, n_steps=16, workers=0).learn(1)
    bad = Path(f"bad-{Path('seeds').read_text().split()[0]}")
    bad.touch()
    with pytest.warns(UserWarning, match="(?s)seed 1 failed.*unlucky"):
        report = sf.train(sf.PPO, Unlucky, seeds=3, steps=64, out="group", n_envs=1, n_steps=16)
    assert list(report.failures) == [1]
    assert len(report.scores["group"]) == 2
    bad.unlink()
    assert len(sf.resume_seeds("group", Unlucky).scores["group"]) == 3


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_group_resumes_to_the_same_bits(stop):
    words = shlex.split("train trpo CartPole-v1 --seeds 0-4 --steps 60k --checkpoint-seconds 0.02 --out")
    child = subprocess.Popen([sys.executable, "-m", "surefoot", *words, "parts"], stderr=subprocess.DEVNULL)
    wait_for(Path("parts/seed-0/policy.safetensors").exists)
    child.send_signal(stop)
    assert child.wait() == (130 if stop == signal.SIGINT else -9)
    command("resume", "parts"), command(*words, "whole")
    assert all(records(f"parts/seed-{seed}") == records(f"whole/seed-{seed}") for seed in range(5))
    (same,) = command("report", "parts", "whole")["comparisons"]
    assert (same["probability"]["value"], same["winner"]) == (0.5, None)


def write_runs(folder, scores, setting=""):
    for seed, score in enumerate(scores):
        run = Path(folder, f"seed-{seed}")
        run.mkdir(parents=True)
        (run / "config.toml").write_text(f'algorithm = "ppo"\nenv = "Task"\nseed = {seed}\n{setting}')
        lines = (json.dumps({"steps": 100 * at, "seconds": at, "episode_return": score * at / 4}) for at in range(1, 5))
        # The last line is still being written.
        (run / "metrics.jsonl").write_text("\n".join(lines) + '\n{"steps": 5')


@pytest.mark.parametrize("counts", [(10, 10), (7, 25)])
def test_the_statistics_are_rliables(counts):
    from rliable import library, metrics

    rng = np.random.default_rng(1)
    a, b = (rng.normal(mean, 3, count).round() for mean, count in zip((14, 10), counts, strict=True))
    write_runs("a", a), write_runs("b", b, "gamma = 0.9")
    report = sf.report(["a", "b"])
    np.testing.assert_array_equal(report.scores["a"], a)
    np.random.seed(0)
    points, intervals = library.get_interval_estimates(
        {"a": a[:, None], "b": b[:, None]}, lambda scores: np.array([metrics.aggregate_iqm(scores)]), reps=2000
    )
    for group in report.groups:
        assert group["iqm"]["value"] == pytest.approx(points[group["name"]][0])
        np.testing.assert_allclose(group["iqm"]["interval"], intervals[group["name"]].ravel(), atol=0.41)
    points, intervals = library.get_interval_estimates(
        {"pair": (a[:, None], b[:, None])}, metrics.probability_of_improvement, reps=1000
    )
    (comparison,) = report.comparisons
    assert comparison["probability"]["value"] == pytest.approx(points["pair"])
    np.testing.assert_allclose(comparison["probability"]["interval"], intervals["pair"].ravel(), atol=0.04)
    assert comparison["winner"] == "a"


def test_four_seeds_get_no_verdict():
    write_runs("a", [100, 101, 102, 103]), write_runs("b", range(10), "gamma = 0.9")
    report = sf.report(["a", "b"])
    assert report.comparisons[0]["winner"] is None
    assert "too few seeds" in str(report)
    assert "is better" not in str(report) + Path("report.html").read_text()
    with pytest.raises(OSError, match="nowhere"):
        sf.report("nowhere")


def test_the_page_works_offline_and_shows_names_as_text():
    from playwright.sync_api import sync_playwright

    sf.train("trpo", "CartPole-v1", seeds=5, steps=25_000, out="plain")
    sf.train("ppo", "CartPole-v1", seeds=5, steps=25_000, out="runs/</script><b>x")
    path = sf.report(".", out="page.html").path
    with sync_playwright() as playwright:
        page, seen = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        page.on("request", lambda request: seen.append(request.url))
        for width in (1280, 380):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(path.resolve().as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert set(seen) == {path.resolve().as_uri()}
        assert page.locator("script").count() == 0
        assert not any(text.startswith("x") for text in page.locator("b").all_text_contents())
        assert "runs/</script><b>x/seed-0" in page.text_content("main")
        assert "script><b>x" in page.text_content("svg")
        assert "clip_range" in page.inner_text("main")
        boxes = [figure.locator("polygon").first.bounding_box() for figure in page.locator("figure").all()]
        assert len(boxes) == 8
        assert all(box["width"] > 100 for box in boxes)


def test_tensorboard_reads_the_events_also_after_a_resume():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    sf.PPO(Counter, out="run", n_envs=2, n_steps=32, eval_freq=128, info_keys=["height"]).learn(192).close()
    with pytest.warns(UserWarning, match="new episodes"):
        history = sf.resume("run", Counter).learn(192).history
    events = EventAccumulator("run").Reload()
    expected = {
        "rollout/ep_rew_mean": lambda record: record["episode_return"],
        "rollout/ep_len_mean": lambda record: record["episode_length"],
        "rollout/success_rate": lambda record: record["info"]["is_success"],
        "info/height": lambda record: record["info"]["height"],
        "time/fps": lambda record: record["steps"] / record["seconds"],
        "train/approx_kl": lambda record: record["kl"],
        "train/explained_variance": lambda record: record["explained_variance"],
        "train/value_loss": lambda record: record["value_loss"],
    }
    for tag, value in expected.items():
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        np.testing.assert_allclose(found, [(record["steps"], value(record)) for record in history], rtol=1e-6)
    assert [(event.step, event.value) for event in events.Scalars("eval/mean_reward")] == [(128, 5), (256, 5), (384, 5)]
