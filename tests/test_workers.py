"""Worker processes: the same bits, and no failure that hangs or leaks."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Counter, Faulty, Match, is_running, untimed, wait_for


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        (sf.PPO, lambda: gym.make("Pendulum-v1"), {"n_steps": 100}),
        (sf.TRPO, "Taxi-v4", {"n_steps": 64, "sampling": "vine", "vine_length": 3}),
        (sf.REINFORCE, Match, {"features": lambda obs, action: np.append(obs, 1) * action}),
    ],
)
def test_workers_and_threads_change_no_bit(algorithm, env, settings):
    runs = [
        algorithm(env, n_envs=3, workers=workers, threads=threads, **settings).learn(900)
        for workers, threads in [(0, 1), (1, 4), (2, 2)]
    ]
    assert [run.config["workers"] for run in runs] == [0, 1, 2]
    for run in runs[1:]:
        assert np.array_equal(run.parameters(), runs[0].parameters())
        assert untimed(run.history) == untimed(runs[0].history)


class Sleepy(Match):
    def step(self, action):
        time.sleep(0.001)
        return super().step(action)


@pytest.mark.timing
def test_workers_are_chosen_where_they_pay_and_can_be_had():
    lock = threading.Lock()
    assert sf.PPO(Sleepy, threads=2).config["workers"] == 2
    assert sf.PPO(Match, threads=2, n_envs=2, n_steps=2).config["workers"] == 0
    assert sf.PPO(lambda: lock and Sleepy(), threads=2).config["workers"] == 0
    with pytest.raises(ValueError, match="cannot be sent to a worker"):
        sf.PPO(lambda: lock and Sleepy(), workers=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_a3c_takes_python_environments(workers):
    agent = sf.A3C(Match, workers=workers, threads=2, gamma=0.5).learn(20_000)
    assert sf.evaluate(agent, Match).mean == 8


SCRIPT = """
import os, sys, time, gymnasium as gym, surefoot as sf

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    hang = False

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if self.hang:
            open(f"hanging-{os.getpid()}", "w").close()
            sum(range(10**12))  # holds the GIL
        return 1, 1.0, True, False, {}

print("started")
agent = sf.PPO(Mine, workers=2, n_envs=2, n_steps=8).learn(16)
if "hang" in sys.argv:
    agent.set_attr("hang", True)
print(agent.learn(16).num_timesteps)
"""


@pytest.mark.parametrize(
    "arguments", [["script.py"], ["-c", SCRIPT]], ids=["unguarded script", "no file, as in a notebook"]
)
def test_a_class_in_the_main_module_reaches_workers(arguments):
    Path("script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("started\n32\n", "")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_child_outlives_its_parent(number):
    with subprocess.Popen([sys.executable, "-c", SCRIPT, "hang"], stderr=subprocess.DEVNULL) as parent:
        wait_for(lambda: len(list(Path().glob("hanging-*"))) == 2)
        parent.send_signal(number)
    children = [int(path.name.partition("-")[2]) for path in Path().glob("hanging-*")]
    wait_for(lambda: not any(map(is_running, children)), 10)


def small(env, **settings):
    return sf.PPO(env, n_envs=2, n_steps=8, normalize_observations=False, **settings)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda *_: os._exit(7), "died with exit status 7"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda *_: time.sleep(100), "step_timeout of 0.5 s"),
    ],
)
def test_a_dead_or_hung_worker_is_reported(fault, words):
    with pytest.raises(sf.SurefootError, match=words):
        small(lambda: Faulty(fault), workers=1, step_timeout=0.5).learn(100)


@pytest.mark.parametrize(
    ("fault", "settings", "restarts"),
    [
        (lambda *_: 1 / 0, {"workers": 0}, 2),
        (lambda *_: os._exit(1), {"workers": 1}, 1),
        (lambda *_: time.sleep(100), {"workers": 1, "step_timeout": 0.5}, 1),
    ],
)
def test_crashed_environments_can_be_restarted_and_are_counted(fault, settings, restarts):
    agent = small(lambda: Faulty(fault), restart_crashed=True, **settings).learn(64)
    assert [(record["steps"], record["restarts"]) for record in agent.history[1:]] == [
        (32, 0),
        (48, restarts),
        (64, restarts),
    ]
    assert {episode["length"] for episode in agent.episodes} == {8}


def test_an_environment_that_always_crashes_is_not_restarted_for_ever():
    with pytest.raises(sf.SurefootError, match="keeps crashing"):
        small(lambda: Faulty(lambda *_: 1 / 0, at=1), restart_crashed=True, workers=0).learn(1)


@pytest.mark.parametrize("workers", [None, 0, 3])
def test_at_most_n_envs_are_alive_and_all_are_closed(workers, tmp_path):
    class Licensed(Sleepy):
        def __init__(self):
            super().__init__()
            self.licence = tmp_path / f"licence-{os.getpid()}-{id(self)}"
            self.licence.touch()
            assert len(list(tmp_path.glob("licence-*"))) <= 3

        def close(self):
            self.licence.unlink()

    with sf.PPO(Licensed, n_envs=3, n_steps=8, workers=workers) as agent:
        agent.learn(1)
        assert len(list(tmp_path.glob("licence-*"))) == 3
    assert not list(tmp_path.glob("licence-*"))


@pytest.mark.timing
def test_environments_in_the_middle_of_a_long_step_are_closed_too(tmp_path):
    class Glacial(Match):
        def step(self, action):
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(1000)

        def close(self):
            if hasattr(self, "steps"):
                (tmp_path / f"closed-{id(self)}").touch()

    with pytest.raises(KeyboardInterrupt), small(Glacial, workers=1) as agent:
        agent.learn(1)
    assert len(list(tmp_path.glob("closed-*"))) == 2


class Course(Counter):
    def lengthen(self, by):
        self.length += by
        return self.length


@pytest.mark.parametrize("workers", [0, 2])
def test_info_is_logged_and_environments_can_be_called_between_iterations(workers):
    agent = small(lambda: Course(2), workers=workers, info_keys=["height"], out="run")
    agent.learn(32, lambda _: agent.env_method("lengthen", by=2))
    assert agent.get_attr("length") == [6, 6]
    assert [episode["length"] for episode in agent.episodes] == [2] * 8 + [4] * 4
    assert agent.history[-1]["info"] == {"height": pytest.approx(16 / 3), "is_success": 1}
    assert [json.loads(line) for line in Path("run/episodes.jsonl").read_text().splitlines()] == agent.episodes


def test_threads_that_share_a_vector_environments_policy_change_no_bit():
    def run(threads):
        envs = gym.make_vec("CartPole-v1", 13, vectorization_mode="sync")
        return sf.PPO(envs, net_arch=[300, 300], n_steps=40, n_epochs=1, threads=threads).learn(1000).parameters()

    np.testing.assert_array_equal(run(1), run(2))
