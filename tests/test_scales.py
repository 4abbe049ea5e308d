"""No scale of rewards or actions needs the user's help."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from cues import plain, reward_per_step, trained
from gymnasium import spaces
from test_observations import assert_acts_alike_everywhere

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
import disguises


@pytest.mark.parametrize("penalty", [-1e4, -1e15])
@pytest.mark.parametrize(("algorithm", "steps"), [(sf.PPO, 100_000), (sf.TRPO, 60_000)])
def test_a_huge_penalty_is_avoided_and_then_hides_nothing(penalty, algorithm, steps):
    make = plain(spaces.Discrete(3), lambda cue, action: penalty if action == 2 else float(action == cue))
    assert reward_per_step(trained(make, steps, algorithm), make) == 1


def test_a_rare_huge_penalty_is_not_clipped():
    """The gamble pays more nearly always, and less on average."""
    rng = np.random.default_rng(0)
    make = plain(pay=lambda _, action: 0.0 if action == 0 else -1e9 if rng.random() < 0.02 else 1.0)
    assert trained(make, 20_000).predict(np.float32([[0], [1]]), deterministic=True)[0].tolist() == [0, 0]


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.A2C, sf.A3C])
def test_a_constant_in_every_reward_changes_only_the_values(algorithm):
    def make():
        return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: reward + 1e7)

    agent = trained(make, 2048, algorithm, gamma=0.99)
    batch = agent.collect()
    assert np.abs(batch.advantages).max() < 1e3
    assert batch.values.mean() == pytest.approx(1e9, rel=1e-5)
    assert agent.value(batch.observations[0]) == pytest.approx(1e9, rel=1e-5)


def aim(low, high, goals, width, noise=0.0):
    rng = np.random.default_rng(0)

    def pay(cue, action):
        assert np.all((low <= action) & (action <= high))
        return float(np.exp(-np.mean(((action - goals[cue]) / width) ** 2))) + noise * rng.random()

    return plain(spaces.Box(low, high, (2,)), pay)


@pytest.mark.parametrize(
    ("low", "high", "goals", "width"),
    [
        (-1e6, 1e6, (-0.02, 0.03), 0.05),
        (-np.inf, np.inf, (-300, 500), 400),
        (-np.inf, -10, (-30, -60), 20),
        (0, 1e9, (2, 5), 2),
        (-100, 100, (-70, 50), 100),
    ],
)
def test_actions_are_found_within_any_bounds(low, high, goals, width):
    make = aim(low, high, goals, width)
    agent = trained(make, 20_000)
    assert reward_per_step(agent, make) > 0.95
    assert_acts_alike_everywhere(agent, make)


def test_placeholder_bounds_are_seen_through_where_a_seed_does_not_repeat():
    make = aim(-1000, 1000, (-1, 2), 2, noise=0.02)
    assert reward_per_step(trained(make, 30_000), make) > 0.95


def test_the_working_range_is_the_same_in_workers_and_after_a_resume():
    make = aim(-1e4, 1e4, (-1, 2), 2)
    here, there = trained(make, 2048), trained(make, 2048, workers=2, out="run")
    there.close()
    for policy in (there, sf.resume("run", make)):
        assert (
            policy.predict([1.0], deterministic=True)[0].tolist() == here.predict([1.0], deterministic=True)[0].tolist()
        )


def test_a_noise_that_the_user_sets_is_a_share_of_the_declared_bounds():
    actions = sf.PPO(aim(-100, 100, (-1, 2), 2), log_std_init=-3, workers=0).collect().actions
    assert actions.std() == pytest.approx(100 * np.exp(-3), rel=0.1)


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.A2C, sf.TRPO])
@pytest.mark.parametrize(("ent_coef", "bound"), [(100, 1), (-100, -10)])
def test_log_sigma_stays_within_its_bounds(algorithm, ent_coef, bound):
    fast = {"target_kl": 1.0} if algorithm is sf.TRPO else {"learning_rate": 0.1}
    agent = algorithm("Pendulum-v1", ent_coef=ent_coef, **fast).learn(60_000)
    assert agent.parameters()[-1] == bound


@pytest.mark.parametrize(("algorithm", "disguise"), [("PPO", 0), ("TRPO", 1), ("PPO", 2), ("TRPO", 3), ("TRPO", 5)])
def test_a_task_in_disguise_is_learned(algorithm, disguise):
    task, score = disguises.trial(algorithm, disguise)
    assert score >= disguises.TASKS[task].mark
