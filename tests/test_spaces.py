"""Every kind of space, and action masks."""

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium import spaces
from helpers import Match
from hypothesis import given
from hypothesis import strategies as st
from surefoot._spaces import describe_both

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
whole_types = st.sampled_from([np.int8, np.int32, np.int64])


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from([np.float16, np.float32, np.float64, np.int16, np.int64, np.uint8, np.bool_]))
    ranges = {
        "f": [(-1, 1), (0.1, 0.3), (100, 5000), (-np.inf, np.inf), (50, np.inf), (-np.inf, -7), (0.1, 0.1)],
        "b": [(0, 1)],
    }
    low, high = draw(st.sampled_from(ranges.get(np.dtype(dtype).kind, [(0, 255), (3, 4)])))
    return spaces.Box(low, high, draw(shapes), dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(shapes.filter(len))
    nvec = np.arange(np.prod(shape)).reshape(shape) % 4 + 1
    return spaces.MultiDiscrete(nvec, dtype=draw(whole_types), start=draw(st.integers(-3, 3)) * nvec)


leaves = st.one_of(
    boxes(),
    multi_discretes(),
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-9, 9), dtype=whole_types),
    st.builds(spaces.MultiBinary, st.one_of(st.integers(1, 3), st.just([2, 2]))),
)
any_space = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["z", "a", "é'\""]), parts, min_size=1).map(
            lambda parts: spaces.Dict(list(parts.items()))
        )
    ),
    max_leaves=4,
)


def assert_in_space(value, space):
    if isinstance(space, spaces.Tuple | spaces.Dict):
        assert type(value) is (tuple if isinstance(space, spaces.Tuple) else dict)
        for key in range(len(space)) if isinstance(space, spaces.Tuple) else space:
            assert_in_space(value[key], space[key])
    else:
        assert (value.dtype, value.shape) == (space.dtype, space.shape)
    assert space.contains(value)


class Strict(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space, self.shown = observation_space, action_space, []
        observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], {}

    def step(self, action):
        assert_in_space(action, self.action_space)
        return self.reset()[0], float(len(self.shown) % 3), False, False, {}


@given(any_space, any_space, st.sampled_from([sf.PPO, sf.TRPO, sf.A2C, sf.ActorCritic]))
def test_any_spaces_train_act_and_survive_a_file(observation_space, action_space, algorithm):
    env = Strict(observation_space, action_space)
    agent = algorithm(env, n_steps=8, net_arch=[4], log_std_init=1).learn(16)
    batch = agent.collect()
    rows = list(gym.vector.utils.iterate(gym.vector.utils.batch_space(observation_space, 8), batch.observations))
    for row, shown in zip(rows, env.shown[-9:], strict=False):
        np.testing.assert_allclose(
            *(spaces.flatten(observation_space, value).astype(float) for value in (row, shown)), rtol=1e-6
        )
    np.testing.assert_allclose(agent.log_prob(batch.observations, batch.actions), batch.log_probs, atol=0.05)
    agent.save("policy.safetensors")
    policy = sf.load("policy.safetensors")
    assert (policy.observation_space, policy.action_space) == (observation_space, action_space)
    action = policy.predict(env.shown[0], deterministic=True)[0]
    assert_in_space(action, action_space)
    assert repr(action) == repr(agent.predict(env.shown[0], deterministic=True)[0])


class Copy(gym.Env):
    """Pays for repeating each part of the observation."""

    observation_space = action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=-1),
        rest=spaces.Tuple(
            [
                spaces.MultiDiscrete([[2, 3]], start=[[5, -5]]),
                spaces.MultiBinary(2),
                spaces.Box(1000, 1400, (1,)),
            ]
        ),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        gear, first, second, *flags = self.np_random.integers([-1, 5, -5, 0, 0], [2, 7, -2, 2, 2])
        self.goal = {
            "gear": gear,
            "rest": (np.array([[first, second]]), flags, self.np_random.uniform(1050, 1350, 1)),
        }
        return self.goal, {}

    def step(self, action):
        (grid, flags, level), (goal_grid, goal_flags, goal_level) = action["rest"], self.goal["rest"]
        hits = (action["gear"] == self.goal["gear"]) + (grid == goal_grid).sum() + (flags == goal_flags).sum()
        return self.goal, hits - abs(level[0] - goal_level[0]) / 100, True, False, {}


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO])
def test_mixed_actions_with_offsets_learn(algorithm):
    agent = algorithm(Copy, workers=0, n_envs=4, n_steps=128, log_std_init=-1, net_arch=[32]).learn(40_000)
    assert sf.evaluate(agent, Copy, episodes=100).mean > 4.7


@pytest.mark.parametrize(
    "space", [spaces.Text(5), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Discrete(2), None)]
)
def test_unsupported_spaces_are_refused_by_name(space):
    with pytest.raises(ValueError, match=rf"observation_space\['extra'\] is a {type(space).__name__}"):
        sf.PPO(Strict(spaces.Dict(extra=space), spaces.Discrete(2)))


def test_nesting_has_a_limit():
    space = spaces.Discrete(2)
    for _ in range(17):
        space = spaces.Tuple([space])
    with pytest.raises(ValueError, match="more than 16 deep"):
        sf.PPO(Strict(space, spaces.Discrete(2)))


def test_a_space_past_the_limits_is_refused_before_it_is_read():
    huge = spaces.Box(0, 1, (1,))
    # Bounds that take no memory, and terabytes once they are copied.
    huge._shape = (10**6, 10**6)
    huge.low = huge.high = np.broadcast_to(np.float32(0), huge.shape)
    wide = spaces.Discrete(2)
    for _ in range(12):
        wide = spaces.Tuple([wide] * 10)
    for space in (huge, spaces.Dict(inner=spaces.Tuple([huge])), wide, spaces.MultiBinary(2**21 + 1)):
        with pytest.raises(ValueError, match="elements, and a space can have at most 2097152"):
            describe_both(spaces.Discrete(2), space)


class Guarded(Match):
    """Of 3,000 actions, allows four that depend on the cue, and pays for one of them."""

    action_space = spaces.Discrete(3000)

    def allowed(self):
        return np.arange(3000) // 4 == 200 * self.cue

    def step(self, action):
        assert self.allowed()[action], "a forbidden action was taken"
        observation, *rest = super().step(action // 800 if action % 4 == 2 else -1)
        return observation, *rest[:-1], self.info()

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self.info()

    def info(self):
        return {"action_mask": self.allowed().astype(np.int8)}


class GuardedByMethod(Guarded):
    action_masks = Guarded.allowed

    def info(self):
        return {}


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        (sf.TRPO, Guarded, {"workers": 2}),
        (sf.TRPO, GuardedByMethod, {}),
        (sf.PPO, gym.vector.SyncVectorEnv([Guarded] * 2, autoreset_mode="SameStep"), {"learning_rate": 0.01}),
        (sf.PPO, gym.vector.SyncVectorEnv([Guarded] * 2, autoreset_mode="Disabled"), {"learning_rate": 0.01}),
        (sf.TRPO, gym.vector.SyncVectorEnv([GuardedByMethod] * 2), {}),
    ],
)
def test_masks_hold_everywhere(algorithm, env, settings):
    agent = algorithm(env, n_envs=2, n_steps=64, gamma=0, net_arch=[8], **settings).learn(3000)
    assert agent.history[0]["entropy"] == pytest.approx(np.log(4), abs=0.01)
    assert sf.evaluate(agent, env, episodes=4).mean == 8
    mask = np.arange(3000) == 1234
    assert agent.predict(np.eye(3)[0], action_masks=mask)[0] == 1234
    assert agent.log_prob(np.eye(3)[:2], [1234, 0], action_masks=[mask, mask]).tolist() == [0, -np.inf]


def test_a_bad_mask_is_a_clear_error():
    class Stuck(Match):
        def action_masks(self):
            return [self.steps < 2] * 3

    with pytest.raises(sf.SurefootError, match=r"environment 0, step 2 .* mask is empty"):
        sf.PPO(Stuck()).learn(1)
    agent = sf.PPO(Stuck(), action_masking=False, n_steps=8).learn(1)
    with pytest.raises(ValueError, match="mask is empty"):
        agent.predict(np.eye(3)[0], action_masks=[0, 0, 0])
    with pytest.raises(ValueError, match="2 entries"):
        agent.predict(np.eye(3)[0], action_masks=[1, 1])
