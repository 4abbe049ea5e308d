"""How a budget is cut does not decide the result."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import surefoot as sf
from cues import Cue, plain, reward_per_step, trained
from gymnasium import spaces
from helpers import command


def rates(history):
    return np.array([record["learning_rate"] for record in history]) / 5e-4


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO, sf.A2C])
def test_a_loop_of_short_calls_learns(algorithm):
    agent = algorithm("CartPole-v1", seed=4)
    for _ in range(40):
        agent.learn(2_000)
    assert sf.evaluate(agent, "CartPole-v1").mean > 450


def test_each_budget_gets_a_schedule_that_ends_with_it():
    with sf.PPO("CartPole-v1", out="run") as agent:
        agent.learn(4096)
    assert "schedule_steps" not in {name for name, value in agent.config.items() if value}
    later = rates(sf.resume("run").learn(20 * 4096).history[2:])
    np.testing.assert_allclose(later, 1 - np.arange(40) / 40, atol=1e-9)


def test_a_run_that_was_stopped_goes_on_with_its_schedule():
    whole = sf.PPO("CartPole-v1").learn(4096).learn(8192)
    with sf.PPO("CartPole-v1", out="run") as agent:
        agent.learn(4096).learn(8192, callback=lambda record: record["steps"] < 8192)
    assert np.array_equal(sf.resume("run").learn(4096).parameters(), whole.parameters())


def test_the_config_of_a_run_suits_another_budget():
    command("train", "ppo", "CartPole-v1", "--steps", "4096", "--out", "short")
    command("train", "ppo", "CartPole-v1", "--config", "short/config.toml", "--steps", "81920", "--out", "long")
    assert tomllib.loads(Path("long/config.toml").read_text())["schedule_steps"] == "none"
    assert np.array_equal(sf.load("long").parameters(), sf.PPO("CartPole-v1").learn(81920).parameters())


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO, sf.NPG])
def test_a_small_budget_gets_enough_updates(algorithm):
    make = plain(spaces.Box(-1, 1, (1,)), lambda cue, action: float(abs(action[0] - (1.4 * cue - 0.7)) < 0.2))
    agent = trained(make, 8_000, algorithm)
    assert reward_per_step(agent, make) == 1
    assert [record["iteration"] for record in agent.history] == [1, 2, 3, 4]


def test_iterations_that_the_user_has_sized_are_never_split():
    by_hand, by_itself = (sf.PPO("CartPole-v1", n_steps=256, lr_schedule="constant") for _ in range(2))
    by_hand.update(by_hand.collect())
    assert np.array_equal(by_hand.parameters(), by_itself.learn(2048).parameters())


def picture():
    return Cue(spaces.Box(0, 255, (9, 9), np.uint8), lambda cue, _: np.full((9, 9), cue, np.uint8))


@pytest.mark.parametrize(
    ("env", "network"),
    [
        (picture, {"policy": "mlp"}),
        (picture, {"net_arch": [7], "frame_stack": 2}),
        ("MountainCar-v0", {"features": "tiles", "n_tiles": 3}),
        ("mdp/Chain", {"policy": "tabular"}),
        ("CartPole-v1", {"policy": "linear"}),
    ],
)
def test_init_policy_gets_the_defaults_of_its_network(env, network):
    first = trained(env, 1, **network)
    first.save("first.safetensors")
    second = sf.PPO(env, init_policy="first.safetensors", seed=2, workers=0, threads=1)
    differences = {name for name, value in first.config.items() if second.config[name] != value}
    assert differences <= {"init_policy", "fit_action_range", "conv_layers"}


def test_a_network_that_init_policy_would_override_is_refused():
    sf.PPO("CartPole-v1").save("first.safetensors")
    with pytest.raises(ValueError, match=r"net_arch is \[8\], but init_policy"):
        sf.PPO("CartPole-v1", init_policy="first.safetensors", net_arch=[8])
