"""Snapshots, vine on Python environments, and runs that are stopped."""

import itertools
import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Faulty, Match, command, untimed, wait_for
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from surefoot import _plain

plain_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes(min_dims=0, max_side=3)),
    lambda items: st.lists(items) | st.lists(items).map(tuple) | st.dictionaries(st.integers() | st.text(), items),
    max_leaves=8,
)


@given(plain_data)
def test_plain_data_survives_a_snapshot(value):
    assert repr(_plain.Decoder()(json.loads(json.dumps(_plain.encode(value))))) == repr(value)


class Saved(Match):
    def snapshot(self):
        return {"cue": self.cue, "steps": self.steps}

    def restore(self, state):
        self.cue, self.steps = state["cue"], state["steps"]


def wrapped():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1", max_episode_steps=30))
    return gym.wrappers.FrameStackObservation(gym.wrappers.NormalizeReward(env), 3)


WITH_SNAPSHOTS = [
    Saved,
    wrapped,
    "FrozenLake-v1",
    "Taxi-v4",
    "Blackjack-v1",
    "CartPole-v0",
    "Hopper-v5",
    "Ant-v5",
    "Humanoid-v5",
    "Reacher-v5",
]


@pytest.mark.filterwarnings("error::UserWarning:test_resume", "ignore:.*out of date")
@pytest.mark.parametrize("env", WITH_SNAPSHOTS)
def test_a_resumed_run_equals_the_uninterrupted_one(env):
    settings = {"n_envs": 2, "n_steps": 21, "schedule_steps": 168, "net_arch": [8], "workers": 0}
    whole = sf.PPO(env, **settings).learn(168)
    sf.PPO(env, out="run", **settings).learn(84).close()
    resumed = sf.resume("run", None if isinstance(env, str) else env).learn(84)
    assert type(resumed) is sf.PPO
    assert np.array_equal(resumed.parameters(), whole.parameters())
    assert untimed(resumed.history) == untimed(whole.history)


def test_wrappers_resume_between_whole_episodes_too():
    settings = {"n_envs": 2, "n_episodes": 1, "schedule_steps": 240, "workers": 0}
    sf.REINFORCE(wrapped, out="run", **settings).learn(120)
    assert np.array_equal(
        sf.resume("run", wrapped).learn(120).parameters(), sf.REINFORCE(wrapped, **settings).learn(240).parameters()
    )


def test_without_snapshots_a_run_resumes_with_new_episodes_and_says_so():
    first = sf.PPO(Match, n_envs=2, n_steps=21, out="run").learn(42)
    with pytest.raises(ValueError, match="pass the environment again"):
        sf.resume("run")
    with pytest.warns(UserWarning, match="new episodes"):
        resumed = sf.resume("run", Match)
    assert np.array_equal(resumed.parameters(), first.parameters())
    assert [record["steps"] for record in resumed.learn(42).history] == [42, 84]


@pytest.mark.parametrize("env", [Saved, wrapped, "FrozenLake-v1", "Ant-v5"])
def test_vine_branches_in_python_environments_and_counts_their_steps(env):
    agent = sf.TRPO(env, sampling="vine", vine_fraction=0.5, vine_length=3, n_envs=1, n_steps=16, workers=0)
    batch = agent.collect()
    assert len(batch) == 8
    assert batch.advantages.shape == batch.log_probs.shape == (8, 3 if env is Saved else 4)
    agent.update(batch)
    assert 16 < agent.num_timesteps <= 16 + batch.advantages.size * 3


def test_common_random_numbers_cancel_the_environments_noise():
    class Noisy(Saved):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, action + 100 * self.np_random.normal(), *rest

    def advantages(common):
        return (
            sf.TRPO(Noisy(), sampling="vine", vine_length=1, n_steps=64, common_random_numbers=common)
            .collect()
            .advantages
        )

    np.testing.assert_allclose(np.diff(advantages(True)), 1, atol=1e-3)
    assert np.diff(advantages(False)).std() > 50


def test_vine_is_refused_without_trustworthy_snapshots():
    class Forgetful(Saved):
        clock = itertools.count()

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, next(self.clock), *rest

    with pytest.raises(ValueError, match=r"Match has no methods snapshot\(self\) and restore"):
        sf.TRPO(Match, sampling="vine")
    with pytest.raises(ValueError, match="replay from a snapshot differs at step 1"):
        sf.TRPO(Forgetful, sampling="vine")


def test_the_agent_stays_usable_after_ctrl_c():
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    agent = sf.PPO(Faulty(interrupt), n_steps=8, normalize_observations=False)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(100)
    assert (agent.num_timesteps, agent.learn(8).num_timesteps) == (16, 24)


@pytest.mark.parametrize(
    ("arguments", "number", "code"),
    [
        (
            [
                "-m",
                "surefoot",
                "train",
                "ppo",
                "FrozenLake-v1",
                "--workers",
                "2",
                "--out",
                "run",
                "--steps",
                "1B",
            ],
            signal.SIGINT,
            130,
        ),
        (
            [
                "-m",
                "surefoot",
                "train",
                "ppo",
                "FrozenLake-v1",
                "--workers",
                "0",
                "--out",
                "run",
                "--steps",
                "1B",
            ],
            signal.SIGTERM,
            130,
        ),
        (["-c", "import surefoot as sf; sf.PPO('CartPole-v1', out='run').learn(1e9)"], signal.SIGTERM, 143),
    ],
)
def test_a_signal_saves_a_run_that_resumes_exactly(arguments, number, code):
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").stat().st_size)
        time.sleep(0.03)
        process.send_signal(number)
        assert "To go on" in process.communicate()[1]
    assert process.returncode == code
    resumed = sf.resume("run")
    resumed.learn(10**9 - resumed.num_timesteps, callback=lambda _: False)
    env = "FrozenLake-v1" if "-m" in arguments else "CartPole-v1"
    assert np.array_equal(
        resumed.parameters(),
        sf.PPO(env, schedule_steps=1e9, workers=0).learn(resumed.num_timesteps).parameters(),
    )


def test_a_full_disk_is_a_clear_error_and_leaves_the_last_checkpoint_whole():
    agent = sf.PPO("CartPole-v1", out="run", n_envs=2, n_steps=16).learn(32)
    saved, limits = agent.parameters(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # A limit on file size fails writes just as a full disk does.
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"checkpoint\.safetensors"):
            agent.learn(10**5)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed = sf.resume("run")
    assert np.array_equal(resumed.parameters(), saved)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == 1
    assert not list(Path("run").glob(".partial*"))
    with pytest.raises(OSError, match="another run"):
        agent.close()


def test_your_own_functions_are_never_stored_and_must_be_passed_again():
    def features(observation, action):
        return np.outer(observation, np.eye(3)[action])

    agent = sf.REINFORCE(Match, features=features, baseline=lambda _: 1.0, gamma=0, workers=0, out="run").learn(6000)
    assert sf.evaluate(agent, Match).mean == 8
    with pytest.raises(ValueError, match="pass it again as `features`"):
        sf.load("run")
    assert sf.evaluate(sf.load("run", features=features), Match).mean == 8
    with pytest.raises(ValueError, match="baseline is your own function"):
        sf.resume("run", Match, features=features)
    assert sf.resume("run", Match, features=features, baseline=lambda _: 1.0).num_timesteps == agent.num_timesteps


@pytest.mark.parametrize(("chosen", "expected"), [(1024, None), (5000, 5000)])
def test_a_config_of_the_first_release_fixes_no_schedule_that_nobody_chose(chosen, expected):
    text = (Path(__file__).parent / "saved/0.1.0/masks/config.toml").read_text()
    Path("old.toml").write_text(text.replace("schedule_steps = 1024", f"schedule_steps = {chosen}"))
    command("train", "ppo", "CartPole-v1", "--config", "old.toml", "--steps", 128, "--out", "run")
    assert sf.resume("run").config["schedule_steps"] == expected
