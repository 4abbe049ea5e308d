"""The Python API as users call it."""

import itertools
import json
import pickle
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Counter, Match
from safetensors.numpy import load_file


def test_the_quick_start_works_and_agrees_with_stable_baselines_evaluation():
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    agent = sf.TRPO("CartPole-v1", seed=0).learn(1e5)
    agent.save("cartpole.safetensors")
    policy = sf.load("cartpole.safetensors")
    result = sf.evaluate(policy, "CartPole-v1", episodes=5, seed=1)
    assert result.mean > 475
    assert list(result.returns) == list(result.lengths)
    assert evaluate_policy(policy, Monitor(gym.make("CartPole-v1")), 3)[0] > 475
    assert load_file("cartpole.safetensors")["layers.0.weight"].shape == (64, 4)


def test_predict_takes_one_observation_or_a_batch():
    agent = sf.PPO("Pendulum-v1").learn(5000)
    observations = agent.collect().observations[:300]
    actions, state = agent.predict(observations, deterministic=True)
    assert (actions.shape, actions.dtype, state) == ((300, 1), np.float32, None)
    for form in (observations[7], observations[7].tolist(), observations.astype(float).T.copy().T[7]):
        assert np.array_equal(agent.predict(form, deterministic=True)[0], actions[7])
    assert np.array_equal(
        pickle.loads(pickle.dumps(agent.policy)).predict(observations, deterministic=True)[0], actions
    )
    assert agent.predict(observations[:0])[0].shape == (0, 1)


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        ((np.zeros(4), {}), r"\(obs, info\)"),
        (np.zeros(5), r"shape \(5,\).*\(4,\)"),
        ([0, 0, np.nan, 0], "feature 2 is NaN"),
        ("left", "numbers"),
    ],
)
def test_predict_names_the_mistake(observation, words):
    with pytest.raises(ValueError, match=words):
        sf.PPO("CartPole-v1").predict(observation)


def test_log_prob_is_a_density_in_the_environments_units():
    agent = sf.PPO("Pendulum-v1").learn(5000)
    batch = agent.collect()
    np.testing.assert_allclose(agent.log_prob(batch.observations, batch.actions), batch.log_probs, atol=1e-4)
    assert np.abs(batch.actions).max() > 2
    grid = np.linspace(-20, 20, 4001)[:, None]
    density = np.exp(agent.log_prob(np.tile(batch.observations[0], (len(grid), 1)), grid))
    assert density.sum() * 0.01 == pytest.approx(1, abs=1e-3)


def test_collect_and_update_are_one_iteration_of_learn():
    by_hand, by_itself = (sf.PPO("Acrobot-v1", schedule_steps=10**5, n_envs=2, n_steps=100) for _ in range(2))
    for _ in range(3):
        by_hand.update(by_hand.collect())
    assert np.array_equal(by_hand.parameters(), by_itself.learn(600).parameters())
    assert by_hand.num_timesteps == 600


def test_rewritten_advantages_steer_the_policy():
    agent = sf.TRPO("CartPole-v1")
    first = agent.collect()
    for _ in range(15):
        batch = agent.collect()
        batch.advantages[:] = batch.actions == 0
        agent.update(batch)
    assert agent.predict(batch.observations)[0].mean() < 0.2
    with pytest.raises(ValueError, match="collect a new one"):
        agent.update(first)


@pytest.mark.parametrize("terminates", [True, False])
def test_advantages_bootstrap_from_the_final_observation_only_at_truncation(terminates):
    agent = sf.PPO(lambda: Counter(3, terminates), n_envs=1, n_steps=6, gamma=0.5, gae_lambda=0, workers=0).learn(300)
    batch = agent.collect()
    following = agent.value(batch.observations + 1) * ~batch.terminated
    assert list(batch.terminated if terminates else batch.truncated) == [False, False, True] * 2
    assert abs(agent.value([3.0])) > 0.1
    np.testing.assert_allclose(batch.advantages, 1 + 0.5 * following - agent.value(batch.observations), atol=1e-5)


def test_a_callback_sees_each_record_and_can_use_and_stop_the_agent():
    agent, seen = sf.PPO("CartPole-v1", out="run", n_envs=2, n_steps=8), []

    def callback(record):
        seen.append(record)
        agent.save("during.safetensors")
        return record["iteration"] < 3

    assert agent.learn(10**6, callback) is agent
    assert seen == agent.history == [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert [record["steps"] for record in seen] == [16, 32, 48]
    assert {"iteration", "steps", "seconds", "episode_return", "kl", "entropy"} <= set(seen[0])
    assert tomllib.loads(Path("run/config.toml").read_text())["steps"] == 10**6


def test_the_schedule_ends_at_a_small_positive_rate():
    agent = sf.PPO("CartPole-v1", learning_rate=1e-3, n_envs=1, n_steps=100, schedule_steps=400).learn(600)
    assert [record["learning_rate"] for record in agent.history] == pytest.approx(
        [1e-3, 7.5e-4, 5e-4, 2.5e-4, 2e-5, 2e-5]
    )


def test_wrong_arguments_raise_the_documented_errors():
    with pytest.raises(TypeError, match="did you mean `n_epochs`"):
        sf.PPO("CartPole-v1", n_epoch=3)
    with pytest.raises(TypeError, match="gamma must be a number"):
        sf.PPO("CartPole-v1", gamma="high")
    with pytest.raises(ValueError, match="gamma must be a number from 0 to 1"):
        sf.PPO("CartPole-v1", gamma=float("nan"))
    with pytest.raises(ValueError, match="no environment 'CartPool-v1'"):
        sf.PPO("CartPool-v1")
    with pytest.raises(TypeError, match="unexpected keyword argument 'gg'"):
        sf.PPO("Pendulum-v1", env_kwargs={"gg": 1})
    with pytest.raises(ValueError, match="n_envs is 4"):
        sf.PPO(Match(), n_envs=4)
    with pytest.raises(ValueError, match="total_timesteps"):
        sf.PPO("CartPole-v1").learn(-1)
    with pytest.raises(FileNotFoundError):
        sf.load("missing.safetensors")
    Path("junk").write_bytes(b"\xff" * 100)
    with pytest.raises(OSError, match="not a Surefoot policy"):
        sf.load("junk")


def test_a_closed_agent_still_acts_and_no_longer_learns():
    with sf.PPO(Match, workers=1, n_envs=2, n_steps=16) as agent:
        agent.learn(32)
    assert agent.predict(np.eye(3)[0])[0] in agent.action_space
    assert np.isfinite(agent.value(np.eye(3)[0]))
    with pytest.raises(sf.SurefootError, match="closed"):
        agent.learn(1)


def test_other_threads_run_while_an_iteration_does():
    agent, acted = sf.PPO("CartPole-v1", n_epochs=400), 0
    learning = threading.Thread(target=agent.learn, args=(1,))
    learning.start()
    while learning.is_alive():
        acted += agent.predict(np.zeros(4))[0] in agent.action_space
        time.sleep(0.001)
    assert acted > 5


def test_the_progress_bar_moves_within_an_iteration(capsys):
    class Slow(Match):
        def step(self, action):
            time.sleep(0.01)
            return super().step(action)

    sf.PPO(Slow(), n_steps=60, normalize_observations=False).learn(60, progress_bar=True)
    frames = capsys.readouterr().err.split("\r")
    assert len({frame.split("/60")[0] for frame in frames if "/60 steps" in frame}) > 3
    assert all(word in frames[-1] for word in ("60/60", "steps/s", "return", "left"))


def test_evaluation_has_a_quota_leaves_training_alone_and_stops_endless_episodes():
    watched, alone = (sf.PPO(Match, workers=0, n_envs=2, n_steps=16, schedule_steps=64).learn(32) for _ in range(2))
    assert len(sf.evaluate(watched, Match, episodes=7).returns) == 7
    watched.predict(np.eye(3))
    assert np.array_equal(watched.learn(32).parameters(), alone.learn(32).parameters())
    few, many = (
        sf.evaluate(sf.PPO("CartPole-v1"), "CartPole-v1", episodes, deterministic=False) for episodes in (3, 40)
    )
    assert list(few.lengths) == list(many.lengths[:3])
    with pytest.warns(UserWarning, match="limit of 100000 steps"):
        endless = sf.evaluate(alone, lambda: Match(np.inf), episodes=1)
    assert (endless.cut_short, endless.lengths[0]) == (1, 100_000)


def test_the_command_knows_gymnasium_and_never_imports_what_a_file_names():
    Path("mine.py").write_text(
        "import gymnasium as gym\nprint('hello')\ngym.register('Mine-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')\n"
    )

    def surefoot(*arguments):
        return subprocess.run([Path(sys.executable).with_name("surefoot"), *arguments], capture_output=True, text=True)

    assert (
        json.loads(
            surefoot("train", "ppo", "mine:Mine-v0", "--steps", "1", "--workers", "2", "--out", "run", "--json").stdout
        )["steps"]
        > 0
    )
    for command in ("eval", "resume"):
        refused = surefoot(command, "run")
        assert (refused.returncode, "hello" in refused.stderr, "--env" in refused.stderr) == (2, False, True)
    assert (
        len(
            json.loads(surefoot("eval", "run", "--env", "mine:Mine-v0", "--max-episode-steps", "9", "--json").stdout)[
                "returns"
            ]
        )
        == 20
    )


def test_importing_needs_no_torch():
    subprocess.run(
        [
            sys.executable,
            "-c",
            "import sys, surefoot; assert not {'torch', 'scipy', 'mujoco'} & set(sys.modules)",
        ],
        check=True,
    )


@pytest.mark.parametrize(
    ("env", "policy"), [("CartPole-v1", "mlp"), ("Pendulum-v1", "linear"), ("mdp/Chain", "tabular")]
)
def test_every_mix_of_parts_trains_or_is_refused_with_a_reason(env, policy):
    targets = ["trajectory", "reward_to_go", "n_step", "gae", "q"]
    baselines = [None, "mean", "linear", "value", lambda _: 1.0]
    updates = ["gradient", "natural", "trust_region", "kl_penalty", "clipped"]
    for sampling, target, baseline, update in itertools.product(["single_path", "vine"], targets, baselines, updates):
        size = {"n_episodes": 1} if target in targets[:2] else {"n_steps": 16}
        parts = {"policy": policy, "sampling": sampling, "target": target, "baseline": baseline, "update": update}
        if sampling == "vine" and (target in ("trajectory", "q") or baseline not in (None, "value")):
            with pytest.raises(ValueError, match="vine"):
                sf.PolicyGradient(env, **parts, **size)
        else:
            agent = sf.PolicyGradient(env, n_envs=2, max_episode_steps=9, **parts, **size).learn(100)
            assert np.isfinite(agent.parameters()).all()
            assert agent.num_timesteps >= 100


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int32])
def test_a_large_batch_of_any_layout_equals_its_rows(dtype):
    agent = sf.PPO("Pendulum-v1", net_arch=[200, 200]).learn(1)
    batch = np.random.default_rng(0).integers(0, 4, (700, 3)).astype(dtype)
    rows = [agent.predict(row, deterministic=True)[0] for row in batch]
    for given in (batch, np.asfortranarray(batch), np.repeat(batch, 2, 0)[::2]):
        np.testing.assert_array_equal(agent.predict(given, deterministic=True)[0], rows)
