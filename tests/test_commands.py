"""Every command and call that Surefoot prints is run as it was printed, and no flag is ignored."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import surefoot as sf
from helpers import Match

MODULE = """
import os, pathlib, signal, time
import gymnasium as gym
from helpers import Match

class Paying(Match):
    def __init__(self, pay=1, **unused):
        super().__init__()
        self.pay = pay

    def step(self, action):
        if (stop := pathlib.Path("stop")).exists():
            stop.unlink()
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
        observation, _, *rest = super().step(action)
        return observation, self.pay, *rest

gym.register("Paying-v0", Paying)
"""
SMALL = "--n-envs 1 --n-steps 16 --workers 0 --threads 1"


@pytest.fixture(autouse=True)
def own_module(in_scratch_folder, monkeypatch):
    Path("mine.py").write_text(MODULE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parent), *sys.path]))


def shell(line, code=0):
    """All that the command `line` prints in a shell."""
    script = f'surefoot() {{ {shlex.quote(sys.executable)} -m surefoot "$@"; }}; {line}'
    done = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == code, done.stdout
    return done.stdout


def printed(text):
    return re.search(r"(?:To go on|To score it): (.*)", text)[1]


@pytest.mark.parametrize(("folder", "more"), [('-it\'s a "run" $HOME!', ""), ("run", f"--env-kwargs big={2**63}")])
def test_an_interrupted_run_on_ones_own_module_goes_on_and_is_scored(folder, more):
    Path("stop").touch()
    line = f"surefoot train ppo mine:Paying-v0 --steps 32 {SMALL} --env-kwargs pay=-2.5 {more}"
    stopped = shell(f"{line} --out={shlex.quote(folder)}", 130)
    assert "return -20.00 " in shell(printed(shell(printed(stopped))))


def test_an_interrupted_group_goes_on_to_its_new_total():
    shell(f"surefoot train ppo mine:Paying-v0 --steps 16 --seeds 0-4 {SMALL} --env-kwargs pay=3 '--out=- g'")
    Path("stop").touch()
    stopped = shell("surefoot resume './- g' --env mine:Paying-v0 --steps 48", 130)
    (group,) = json.loads(shell(printed(stopped) + " --json"))["groups"]
    assert [(run["steps"], run["score"]) for run in group["runs"]] == [(48, 24)] * 5


@pytest.mark.filterwarnings("ignore:.*new episodes")
@pytest.mark.parametrize(
    ("env", "own"), [("CartPole-v1", {}), ("gymnasium:FrozenLake-v1", {}), (Match, {"baseline": lambda _: 0.0})]
)
def test_an_interrupted_agent_goes_on_to_its_total(env, own, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sf.PPO(env, out="it's \\n", n_envs=1, n_steps=16, workers=0, **own).learn(64, interrupt)
    assert eval(printed(capsys.readouterr().err), {"surefoot": sf, "env": Match, **own}).num_timesteps == 64


def test_a_config_files_options_for_another_environment_are_not_dropped_in_silence():
    Path("config.toml").write_text('env = "mdp/Chain"\nenv_kwargs = { size = 4 }')
    assert "env_kwargs are for mdp/Chain" in shell("surefoot train ppo CartPole-v1 --steps 1 --config config.toml")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"overwrite": True}, "cannot overwrite"),
        ({"space": {"seed": [1, 2]}}, "cannot be in its space"),
        ({"space": {"clip_rnage": []}}, "no such setting"),
    ],
)
def test_a_search_refuses_what_it_would_ignore(keywords, words):
    with pytest.raises(ValueError, match=words):
        sf.tune("ppo", "CartPole-v1", steps=1, trials=1, **keywords)


def test_a_seed_beside_a_list_of_seeds_is_refused():
    with pytest.raises(ValueError, match="no effect"):
        sf.train("ppo", "CartPole-v1", seeds=[1, 2], seed=5, steps=1)
