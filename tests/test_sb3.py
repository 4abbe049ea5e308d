"""What people bring along from Stable-Baselines3, against the real library."""

import contextlib
import functools

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Counter
from stable_baselines3.common import vec_env
from stable_baselines3.ppo import MlpPolicy

MIXED = [functools.partial(Counter, 3), functools.partial(Counter, 5, False), functools.partial(Counter, 1)]
SMALL = {"n_steps": 20, "info_keys": ["height"]}


def subprocesses(makers):
    return vec_env.SubprocVecEnv(makers, "fork")


KINDS = pytest.mark.parametrize(
    "kind",
    [vec_env.DummyVecEnv, subprocesses, lambda makers: vec_env.VecMonitor(vec_env.DummyVecEnv(makers))],
    ids=["dummy", "subprocesses", "monitor"],
)


def learned(env, **settings):
    with sf.PPO(env, **SMALL | settings) as agent:
        agent.learn(120)
        return agent.parameters().tolist(), agent.episodes


@KINDS
def test_a_vec_env_trains_to_the_bits_of_gymnasiums(kind):
    assert learned(kind(MIXED)) == learned(SyncVectorEnv(MIXED, autoreset_mode=AutoresetMode.SAME_STEP))


def test_a_frame_stack_bootstraps_from_the_stacked_final_observation():
    stacked = [lambda make=make: gym.wrappers.FrameStackObservation(make(), 2, padding_type="zero") for make in MIXED]
    flat = [lambda make=make: gym.wrappers.FlattenObservation(make()) for make in stacked]
    own = learned(vec_env.VecFrameStack(vec_env.DummyVecEnv(MIXED), 2))
    assert own == learned(SyncVectorEnv(flat, autoreset_mode=AutoresetMode.SAME_STEP))


@KINDS
def test_masks_seeds_and_time_limits_reach_the_environments(kind):
    def run(seed):
        taxis = kind([lambda: gym.make("Taxi-v4")] * 2)
        with sf.PPO(taxis, n_steps=250, max_episode_steps=230, seed=seed) as agent:
            batch = agent.collect()
            assert batch.rewards.min() == -1, "a forbidden pick-up or drop-off costs 10"
            assert batch.episode_steps.max() == 229
            return batch.observations.tolist()

    assert run(1) == run(1) != run(2)


@KINDS
@pytest.mark.parametrize("by_surefoot", [False, True])
def test_training_starts_new_episodes_after_others_have_played_in_its_vec_env(kind, by_surefoot):
    env = kind([functools.partial(Counter, 50)] * 2)
    with sf.PPO(env, n_steps=7).learn(1) as agent:
        assert agent.collect().episode_steps.min() == 7
        if by_surefoot:
            assert list(sf.evaluate(agent, env, 2).lengths) == [50, 50]
        else:
            env.step(np.array([env.action_space.sample()] * 2))
        assert agent.collect().episode_steps.min() == 0


def test_vec_normalize_is_refused_unless_it_is_a_fixed_part_of_the_task():
    for options in ({}, {"training": False}, {"norm_reward": False}):
        with pytest.raises(ValueError, match="VecNormalize"):
            sf.PPO(vec_env.VecMonitor(vec_env.VecNormalize(vec_env.DummyVecEnv(MIXED), **options)))
    frozen = vec_env.VecNormalize(vec_env.DummyVecEnv(MIXED), training=False, norm_reward=False)
    assert sf.PPO(frozen, n_steps=20).learn(1).num_timesteps == 60


def suggested(kind, *arguments, **keywords):
    with pytest.raises(TypeError, match="Stable-Baselines3") as caught:
        kind(*arguments, **keywords)
    _, call, advice = str(caught.value).split("\n\n")
    with contextlib.closing(eval(call.strip(), {"sf": sf, "env": Counter(3)})):
        return call.strip(), advice


def test_a_call_for_sb3_gets_one_that_works_here():
    assert suggested(sf.PPO, "MlpPolicy", "CartPole-v1", seed=None)[0] == "sf.PPO('CartPole-v1')"
    assert suggested(sf.PPO, MlpPolicy, Counter(3), 0.01)[0] == "sf.PPO(env, learning_rate=0.01)"
    assert (
        suggested(sf.A2C, policy="CnnPolicy", env=Counter(3), use_rms_prop=False)[0] == "sf.A2C(env, optimizer='adam')"
    )
    assert suggested(sf.TRPO, "CartPole-v1", sub_sampling_factor=4)[0] == "sf.TRPO('CartPole-v1', fisher_fraction=0.25)"
    network = {"net_arch": {"pi": [8], "vf": [8]}, "activation_fn": torch.nn.ReLU, "ortho_init": False}
    call, advice = suggested(
        sf.PPO, "MlpPolicy", env="CartPole-v1", policy_kwargs=network, tensorboard_log="logs", verbose=1, clip_range=abs
    )
    assert call == "sf.PPO('CartPole-v1', net_arch=[8], activation='relu', out='logs')"
    assert "ortho_init, verbose, clip_range" in advice


def test_a_subclass_keeps_keywords_of_its_own():
    class Chatty(sf.PPO):
        def __init__(self, env, verbose):
            super().__init__(env)
            self.verbose = verbose

    assert Chatty("CartPole-v1", verbose=1).verbose == 1
