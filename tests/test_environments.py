"""Environments as people write them."""

import dis
import functools
import sys

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from helpers import Counter, Faulty, Match
from safetensors.numpy import load_file

MIXED = [functools.partial(Counter, 3), functools.partial(Counter, 5, False), functools.partial(Counter, 1)]


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_no_dummy_step_reaches_anything(kind, mode):
    with sf.PPO(kind(MIXED, autoreset_mode=mode), n_steps=20, gamma=0.5, gae_lambda=0, info_keys=["height"]) as agent:
        agent.learn(600)
        batch = agent.collect()
        before = agent.num_timesteps
        agent.update(batch)
    assert agent.num_timesteps - before == len(batch) >= 60
    assert set(batch.rewards) == {1.0}
    assert np.array_equal(batch.observations[:, 0], batch.episode_steps)
    assert np.array_equal(
        batch.terminated | batch.truncated, batch.episode_steps + 1 == np.array([3, 5, 1])[batch.env_indices]
    )
    np.testing.assert_allclose(batch.returns, batch.advantages + batch.values, atol=1e-5)
    assert {(e["env"], e["length"], e["return"], e["info"]["height"]) for e in agent.episodes} == {
        (0, 3, 3, 6),
        (1, 5, 5, 10),
        (2, 1, 1, 2),
    }


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_vector_environments_give_final_observations_whole_episodes_and_a_clean_normaliser(mode):
    envs = SyncVectorEnv(MIXED[1:2] * 2, autoreset_mode=mode)
    agent = sf.PPO(envs, n_steps=50, gamma=0.5, gae_lambda=0, lr_schedule="constant").learn(3000)
    batch = agent.collect()
    np.testing.assert_allclose(batch.returns, 1 + 0.5 * agent.value(batch.observations + 1), atol=1e-5)
    agent.save("policy.safetensors")
    assert load_file("policy.safetensors")["normalizer.mean"] == pytest.approx(2, abs=0.02)
    envs = SyncVectorEnv(MIXED, autoreset_mode=mode)
    whole = sf.REINFORCE(envs, n_episodes=2).learn(36)
    assert sorted(episode["length"] for episode in whole.episodes) == [1] * 4 + [3] * 4 + [5] * 4
    assert list(sf.evaluate(whole, envs, episodes=7).lengths) == [3, 5, 1, 3, 5, 1, 3]
    assert {episode["length"] for episode in sf.PPO(envs, max_episode_steps=2, n_steps=20).learn(1).episodes} == {1, 2}


@pytest.mark.parametrize("library", ["gymnasium", "envpool"])
def test_natively_vectorised_environments_learn(library):
    if library == "envpool":
        envs = pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=8, num_threads=1, seed=0)
    else:
        envs = gym.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")
    agent = sf.TRPO(envs, n_steps=256).learn(60_000)
    assert all(episode["return"] == episode["length"] for episode in agent.episodes)
    assert sf.evaluate(agent, "CartPole-v1").mean > 400


class Reusing(Match):
    def __init__(self):
        super().__init__()
        self.buffer = np.zeros(6)[::2]

    def observe(self):
        self.buffer[:] = super().observe()
        return self.buffer


class Casual(Match):
    def observe(self):
        return super().observe().tolist()

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, np.array([reward], np.float16), np.bool_(terminated), 0, info


class Extreme(Match):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float64)

    def observe(self):
        return np.append(super().observe() * [1, 1e-6, 1e6] + [1e6, 0, 0], [0, 1e6])


def paying(scale):
    return lambda: gym.wrappers.TransformReward(Match(), lambda reward: reward * scale)


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO])
@pytest.mark.parametrize(
    "make", [Reusing, Casual, Extreme, lambda: Match(1), lambda: Match(np.inf), paying(1e-6), paying(1e6)]
)
def test_unusual_environments_learn(algorithm, make):
    agent, env = algorithm(make, workers=0, n_envs=2, n_steps=256, gamma=0.9).learn(10_000), make()
    for seed in range(10):
        assert agent.predict(env.reset(seed=seed)[0], deterministic=True)[0] == env.unwrapped.cue


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            lambda obs, reward, done, _, info: (obs, reward, done, info),
            "environment 1.*4 values, as in the old Gym API",
        ),
        (lambda obs, *rest: (obs[:2], *rest), r"environment 1.*shape \(2,\), and its space wants \(3,\)"),
        (
            lambda obs, *rest: ([0, 0, np.inf], *rest),
            "environment 1, step 4 of its episode: observation feature 2 is inf",
        ),
        (
            lambda obs, _, *rest: (obs, np.nan, *rest),
            "environment 1, step 4 of its episode: the reward is NaN",
        ),
        (lambda *_: 1 / 0, r"(?s)environment 1 failed:.*helpers.py.*ZeroDivisionError"),
    ],
)
def test_a_fault_is_named_and_the_agent_survives_it(fault, words, workers):
    agent = sf.PPO([Match, lambda: Faulty(fault)], workers=workers, n_steps=8, normalize_observations=False)
    with pytest.raises(sf.SurefootError, match=words):
        agent.learn(100)
    assert agent.num_timesteps == 32
    assert np.isfinite(agent.learn(32).parameters()).all()


def test_mistakes_in_making_environments_are_named():
    class OldReset(Match):
        def reset(self, **arguments):
            return super().reset(**arguments)[0]

    one = Match()
    with pytest.raises(ValueError, match="same environment object"):
        sf.PPO(lambda: one)
    with pytest.raises(ValueError, match="another observation_space"):
        sf.PPO([Match, Counter])
    with pytest.raises(TypeError, match=r"must make a gymnasium\.Env"):
        sf.PPO(lambda: 3)
    with pytest.raises(sf.SurefootError, match=r"not \(obs, info\)"):
        sf.PPO(OldReset).learn(1)


def test_the_time_limit_can_be_raised_and_carries_over_to_evaluation():
    for env_kwargs in ({}, {"g": 9.0}):
        agent = sf.PPO("Pendulum-v1", env_kwargs=env_kwargs, max_episode_steps=250, n_envs=1, n_steps=250).learn(1)
        assert (
            agent.episodes[0]["length"] == sf.evaluate(agent, "Pendulum-v1", 1, env_kwargs=env_kwargs).lengths[0] == 250
        )


def test_action_masks_may_be_a_property():
    class Cued(Match):
        action_masks = property(lambda self: np.arange(3) == self.cue)

    assert set(sf.PPO(Cued(), n_steps=16).collect().rewards) == {1}


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="reading vars costs nothing there")
def test_watching_an_environment_leaves_its_attributes_on_the_interpreters_fast_path():
    class Walker(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.position = 0
            return 0, {}

        def step(self, action):
            return self.position, 0.0, False, False, {}

    sf.PPO(Walker, workers=0).learn(1)
    (read,) = (each.opname for each in dis.get_instructions(Walker.step, adaptive=True) if "ATTR" in each.opname)
    assert read in ("LOAD_ATTR_WITH_HINT", "LOAD_ATTR_INSTANCE_VALUE")


@pytest.mark.parametrize("kind", [np.array, list, tuple])
def test_a_vector_reward_is_refused_with_the_wrapper_that_cures_it(kind):
    def make():
        return gym.wrappers.TransformReward(Counter(3), lambda reward: kind([reward, 2.0]))

    with pytest.raises(sf.SurefootError, match=r"reward is a vector.*TransformReward"):
        sf.PPO(make, workers=0).learn(1)
    pairs = gym.wrappers.vector.TransformReward(SyncVectorEnv(MIXED), lambda rewards: np.stack([rewards] * 2, 1))
    with pytest.raises(sf.SurefootError, match="reward is a vector"):
        sf.PPO(pairs).learn(1)
    assert sf.PPO(lambda: gym.wrappers.TransformReward(make(), sum), workers=0).learn(1).num_timesteps > 0


def test_an_environment_of_the_old_gym_is_refused_with_the_wrapper_that_cures_it():
    old = type("Old", (type("Env", (), {"__module__": "gym.core"}),), {})
    for env in (old, old()):
        with pytest.raises(TypeError, match=r"old Gym package.*shimmy\.GymV21CompatibilityV0"):
            sf.PPO(env)
