"""Tuning, on the real Optuna."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import surefoot as sf
from helpers import command, wait_for


def complete(folder):
    with closing(sqlite3.connect(f"{folder}/study.db")) as study:
        return study.execute("select number from trials where state in ('COMPLETE', 'PRUNED')").fetchall()


def test_a_killed_search_keeps_its_trials_and_its_winner_trains():
    Path("space.toml").write_bytes(b"\xef\xbb\xbfnet_arch = [[16], [32, 32]]\r\nclip_range = []\r\nn_epochs = 4\r\n")
    words = (
        "tune ppo CartPole-v1 --steps 8k --trial-seeds 2 --fresh-seeds 5 --space space.toml --gamma 0.95 --out study"
    )
    child = subprocess.Popen(
        [sys.executable, "-m", "surefoot", *words.split(), "--trials", "500"], stderr=subprocess.PIPE
    )
    wait_for(Path("study/trials/trial-5").exists)
    child.kill(), child.communicate()
    before = complete("study")
    assert len(before) >= 3
    result = command(*words.split(), "--trials", len(before) + 2)
    assert result["trials"] == len(before) + 2
    assert complete("study")[: len(before)] == before
    assert not {"gamma", "clip_range"} & set(result["settings"])
    assert len(result["tuned_scores"]) == len(result["default_scores"]) == 5
    command("train", "ppo", "CartPole-v1", "--config", result["config"], "--out", "run")
    config = sf.resume("run").config
    assert {name: config[name] for name in result["settings"]} == result["settings"]
    assert (config["gamma"], config["n_epochs"]) == (0.95, 4)
    with pytest.raises(ValueError, match="another task"):
        sf.tune("ppo", "Acrobot-v1", out="study")


def test_the_gain_is_measured_on_fresh_seeds():
    # With the default schedule, the learning rate is 0 after the first step.
    usual = ("gae_lambda", "clip_range", "n_epochs", "n_steps", "learning_rate", "ent_coef")
    space = {"lr_schedule": "constant"} | {name: [] for name in usual}
    search = {"steps": 10_000, "trials": 4, "trial_seeds": 1, "space": space, "out": "study", "schedule_steps": 1}
    result = sf.tune("ppo", "CartPole-v1", **search)
    assert result.is_better
    seeds = [{path.name for path in Path("study", part).rglob("seed-*")} for part in ("trials", "tuned", "defaults")]
    assert seeds[1] == seeds[2]
    assert not seeds[0] & seeds[1]
    sf.tune("ppo", "CartPole-v1", fresh_seeds=2, **search)
    assert [len(group["runs"]) for group in sf.report(["study/tuned", "study/defaults"]).groups] == [2, 2]


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"gama": [0.9]}, "did you mean `gamma`"),
        ({"gamma": {"low": 0.5, "high": 2}}, "from 0 to 1"),
        ({"cg_damping": [0.1]}, "no effect"),
        ({"gamma": {"low": 1, "high": 0}}, "low and high"),
    ],
)
def test_a_wrong_space_is_refused_before_any_trial(space, words):
    with pytest.raises((ValueError, TypeError), match=words):
        sf.tune("ppo", "CartPole-v1", space=space, out="study")
    assert not Path("study").exists()
