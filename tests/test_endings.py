"""What the last step of an episode may hold, and what is logged from it."""

import functools
import warnings

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Counter

SMALL = {"n_steps": 12, "net_arch": [4], "seed": 0}
DUMMIES = [None, {}, {"cell": 99, "level": np.full(2, np.nan)}, {"cell": -1, "level": np.zeros(7)}, "over"]


class Ending(gym.Env):
    observation_space = spaces.Dict(cell=spaces.Discrete(5, start=1), level=spaces.Box(10, 20, (2,)))
    action_space = spaces.Discrete(2)

    def __init__(self, last, length=3, terminates=True):
        self.last, self.length, self.terminates = last, length, terminates

    def observe(self):
        return {"cell": 1 + self.steps, "level": np.full(2, 10 + self.steps, np.float32)}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        if self.steps < self.length:
            return self.observe(), 1.0, False, False, {}
        return self.last, 1.0, self.terminates, not self.terminates, {}


class Listing(SyncVectorEnv):
    """Gives each array of a batch as a list, which unlike Gymnasium's own batches can hold `None`."""

    def __init__(self, makers, autoreset_mode):
        super().__init__([lambda make=make: Padded(make()) for make in makers], autoreset_mode=autoreset_mode)

    def step(self, actions):
        batch, rewards, terminated, *rest = super().step(actions)
        lists = {
            key: [None if over else row for row, over in zip(rows, terminated, strict=True)]
            for key, rows in batch.items()
        }
        return None if terminated.all() else lists, rewards, terminated, *rest


class Padded(gym.ObservationWrapper):
    def observation(self, observation):
        return observation or self.observation_space.sample()


def assert_trains_on_real_observations(env):
    agent = sf.PPO(env, **SMALL).learn(48)
    batch = agent.collect()
    assert batch.terminated.any()
    np.testing.assert_array_equal(batch.observations["level"][:, 0], 10 + batch.episode_steps)
    assert np.isfinite(agent.parameters()).all()
    assert sf.evaluate(agent, env, episodes=1).mean == 3


@pytest.mark.parametrize("last", DUMMIES)
def test_a_step_that_terminates_may_give_any_observation(last):
    assert_trains_on_real_observations(Ending(last))
    makers = [functools.partial(Ending, last, length) for length in (3, 2)]
    assert_trains_on_real_observations(SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_a_batch_may_hold_dummies(mode):
    assert_trains_on_real_observations(
        SyncVectorEnv([functools.partial(Ending, DUMMIES[2], length) for length in (3, 2)], autoreset_mode=mode)
    )
    assert_trains_on_real_observations(Listing([functools.partial(Ending, None, length) for length in (3, 2)], mode))


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_step_that_truncates_needs_a_real_observation(is_vector):
    make = functools.partial(Ending, {"cell": 1, "level": None}, terminates=False)
    env = SyncVectorEnv([make], autoreset_mode=AutoresetMode.SAME_STEP) if is_vector else make()
    with pytest.raises((sf.SurefootError, ValueError), match=r"level.* is None, which only .* terminates"):
        sf.PPO(env, **SMALL).learn(1)


def listed(mode):
    return gym.wrappers.vector.DictInfoToList(SyncVectorEnv([Counter] * 2, autoreset_mode=mode))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_info_as_a_list_is_logged(mode):
    agent = sf.PPO(listed(mode), info_keys=["height"], **SMALL).learn(1)
    assert agent.history[-1]["info"] == {"height": 10, "is_success": 1}


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (Counter, {}),
        (lambda: Counter, {"workers": 2, "n_envs": 2}),
        (lambda: SyncVectorEnv([Counter], autoreset_mode=AutoresetMode.SAME_STEP), {}),
        (lambda: listed(AutoresetMode.NEXT_STEP), {}),
    ],
)
def test_a_misspelt_info_key_is_refused(make, settings):
    words = "`heigth`.* keys there are `height`, `is_success`; did you mean `height`"
    with sf.PPO(make(), info_keys=["heigth"], **SMALL, **settings) as agent, pytest.raises(ValueError, match=words):
        agent.learn(1000)
    assert agent.num_timesteps == 0


def test_a_rare_info_key_is_no_error_and_one_that_never_came_gets_one_notice():
    class Rare(Counter):
        life = 0

        def step(self, action):
            *result, info = super().step(action)
            self.life += self.steps == 5
            return *result, info | ({"heights": 1} if (self.life, self.steps) == (120, 5) else {})

    with warnings.catch_warnings(action="error"):
        agent = sf.PPO(Rare(), info_keys=["heights"], **SMALL).learn(700)
    assert sum("heights" in episode["info"] for episode in agent.episodes) == 1
    agent = sf.PPO(Counter(), info_keys=["altitude", "height"], **SMALL)
    with pytest.warns(UserWarning, match="`altitude`, which was not in the last info .* `height`") as caught:
        agent.learn(24).learn(24)
    assert len(caught) == 1
