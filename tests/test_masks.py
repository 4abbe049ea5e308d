"""Action masks in every form, in training, evaluation, `predict` and ONNX."""

import functools
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import surefoot as sf
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from test_deploy import leaves

SMALL = {"n_steps": 16, "net_arch": [4], "seed": 0}
LOWEST = np.finfo(np.float32).min
#: Three choices, and a quantity between them.
MIXED = spaces.Dict(
    [
        ("verb", spaces.Discrete(4)),
        ("force", spaces.Box(-1, 1, (1,))),
        ("aim", spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 1, (1,)), spaces.MultiDiscrete([4])])),
    ]
)


class Legal(gym.Env):
    """Allows one value of each discrete element, or at times all, and fails on any other. Only the mask tells."""

    def __init__(self, form, place="method", actions=None, shown=None, length=3, terminates=True):
        self.form, self.place, self.length, self.terminates = form, place, length, terminates
        self.action_space = actions or spaces.Discrete(4)
        self.observation_space = spaces.Dict([("clock", spaces.Box(0, 9, (2,))), *(shown or {}).items()])
        if place == "method":
            self.action_masks = lambda: self.form(*self.flags)

    def chosen(self, action):
        return [action["verb"], action["aim"][0], *action["aim"][2]] if self.action_space == MIXED else np.ravel(action)

    def draw(self, is_over=False):
        count = len(self.chosen(self.action_space.sample()))
        self.flags = np.eye(4, dtype=bool)[self.np_random.integers(4, size=count)] | (self.np_random.random() < 0.2)
        self.flags &= not is_over
        observation = dict.fromkeys(self.observation_space, self.form(*self.flags))
        observation["clock"] = np.full(2, self.steps, np.float32)
        return observation, {self.place: self.form(*self.flags)} if self.place.startswith("action") else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw()

    def step(self, action):
        assert all(map(np.take, self.flags, self.chosen(action))), "a forbidden action was taken"
        self.steps += 1
        is_over = self.steps == self.length
        observation, info = self.draw(is_over)
        return observation, 1.0, is_over and self.terminates, is_over and not self.terminates, info


def as_flags(dtype):
    return lambda *flags: np.concatenate(flags).astype(dtype)


def additive(value, dtype=np.float32):
    return lambda *flags: np.where(np.concatenate(flags), 0, value).astype(dtype)


def shuffled(verb, first, last):
    return {"aim": (additive(-np.inf)(first), None, (last,)), "verb": verb.tolist()}


FORMS = {
    "bool": (as_flags(bool), None),
    "float flags": (as_flags(np.float32), None),
    "signs": (lambda flags: (2 * flags - 1).astype(np.int8), None),
    "minus infinity": (additive(-np.inf), None),
    "minus a billion": (additive(-1e9, np.float64), None),
    "lowest float": (additive(LOWEST), spaces.MultiDiscrete([4, 4])),
    "additive list": (lambda flags: [0.0 if flag else -np.inf for flag in flags], None),
    "tuple of elements": (lambda *flags: flags, spaces.MultiDiscrete([4, 4, 4])),
    "tuple of parts": (lambda *flags: flags, spaces.Tuple([spaces.Discrete(4)] * 3)),
    "flat for a dict": (as_flags(np.int64), MIXED),
    "dict in another order": (shuffled, MIXED),
    "discrete parts alone": (lambda verb, *aim: {"force": None, "aim": aim, "verb": verb}, MIXED),
}


def observed(form, space, actions=None, key="action_mask", **options):
    return functools.partial(Legal, form, "observation", actions, {key: space}, **options)


FLAGS = spaces.MultiBinary(4)
OBSERVED = {
    "flags": observed(as_flags(np.int8), FLAGS),
    "plural": observed(as_flags(np.float32), spaces.Box(0, 1, (4,)), key="action_masks"),
    "loose bounds": observed(as_flags(np.float32), spaces.Box(-np.inf, np.inf, (4,))),
    "minus infinity": observed(additive(-np.inf), spaces.Box(-np.inf, 0, (4,))),
    "lowest float": observed(additive(LOWEST), spaces.Box(LOWEST, 0, (12,)), MIXED),
    "deeper": observed(lambda flags: {"action_mask": flags}, spaces.Dict(action_mask=FLAGS), key="player"),
    "elements": observed(lambda *flags: flags, spaces.Tuple([FLAGS] * 2), spaces.MultiDiscrete([4, 4])),
    "dict in another order": observed(
        lambda verb, *aim: {"aim": aim, "verb": verb},
        spaces.Dict([("aim", spaces.Tuple([FLAGS] * 2)), ("verb", FLAGS)]),
        MIXED,
    ),
    "one for each agent": observed(
        lambda *flags: tuple({"action_mask": own} for own in flags),
        spaces.Tuple([spaces.Dict(action_mask=FLAGS)] * 2),
        spaces.Tuple([spaces.Discrete(4)] * 2),
        key="agents",
    ),
}


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def started(make, count):
    envs = [make() for _ in range(count)]
    return envs, [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]


def batched(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def take(envs, actions):
    for env, action in zip(envs, iterate(batch_space(envs[0].action_space, len(envs)), actions), strict=True):
        env.step(action)


@each(FORMS)
@pytest.mark.parametrize("place", ["method", "action_mask", "action_masks"])
def test_a_mask_beside_the_observation_is_obeyed(case, place):
    make = functools.partial(Legal, case[0], place, case[1])
    agent = sf.PPO(make, workers=0, n_envs=2, **SMALL).learn(64)
    assert sf.evaluate(agent, make, episodes=3, deterministic=False).mean == 3
    for count in (1, 2, 3, 4):
        envs, observations = started(make, count)
        masks, batch = [env.form(*env.flags) for env in envs], batched(agent.observation_space, observations)
        take(envs, agent.predict(batch, action_masks=tuple(masks))[0])
    env = make()
    for seed in range(8):
        observation, mask = env.reset(seed=seed)[0], env.form(*env.flags)
        action = agent.predict(observation, action_masks=mask)[0]
        gain = agent.log_prob(observation, action, mask) - agent.log_prob(observation, action)
        assert gain == pytest.approx(np.log(4 / env.flags.sum(axis=1)).sum(), abs=0.2)
        env.step(action)


@pytest.mark.parametrize("name", ["tuple of elements", "tuple of parts", "discrete parts alone"])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_predict_takes_masks_that_are_batched_part_by_part(name, count):
    make = functools.partial(Legal, FORMS[name][0], actions=FORMS[name][1])
    agent, (envs, observations) = sf.PPO(make(), **SMALL), started(make, count)
    masks = FORMS[name][0](*np.stack([env.flags for env in envs], axis=1))
    if name == "tuple of elements" and count == 3:
        # Three arrays of 3 × 4 could as well be a mask for each row, which is how they are read.
        masks = tuple(env.flags for env in envs)
    take(envs, agent.predict(batched(agent.observation_space, observations), action_masks=masks)[0])


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        functools.partial(Legal, additive(-np.inf), "action_masks"),
        functools.partial(Legal, shuffled, "action_mask", MIXED),
        functools.partial(Legal, shuffled, "method", MIXED),
        OBSERVED["flags"],
    ],
)
def test_vector_environments_obey_masks(make, as_list, mode):
    makers = [functools.partial(make, length=length, terminates=length != 3) for length in (1, 3, 7)]
    envs = SyncVectorEnv(makers, autoreset_mode=mode)
    envs = gym.wrappers.vector.DictInfoToList(envs) if as_list else envs
    sf.PPO(envs, max_episode_steps=5, **SMALL).learn(96)
    # With whole episodes, the environments that have finished step on beside the others.
    agent = sf.REINFORCE(envs, n_episodes=2).learn(1)
    assert list(sf.evaluate(agent, envs, episodes=6, deterministic=False).lengths) == [1, 3, 7] * 2


def test_a_vector_environment_may_have_the_method_itself():
    class Masking(gym.vector.VectorWrapper):
        def action_masks(self):
            return np.stack([env.flags[0] for env in self.env.envs])

    make = functools.partial(Legal, as_flags(bool), "nowhere")
    sf.PPO(gym.wrappers.vector.RecordEpisodeStatistics(Masking(SyncVectorEnv([make] * 2))), **SMALL).learn(64)
    with pytest.raises(ValueError, match="environment 1 has no action_masks"):
        sf.PPO(SyncVectorEnv([lambda: Legal(as_flags(bool)), make])).learn(1)


def test_masks_of_a_vector_environment_may_be_attributes_that_reset_makes():
    class Noting(Legal):
        action_masks = property(lambda self: self.flags[0])

    sf.PPO(SyncVectorEnv([lambda: Noting(as_flags(bool), "nowhere")] * 2), **SMALL).learn(32)


def test_info_may_be_any_mapping():
    class Frozen(Legal):
        def draw(self, is_over=False):
            observation, info = super().draw(is_over)
            return observation, types.MappingProxyType(info)

    sf.PPO(Frozen(as_flags(bool), "action_mask"), **SMALL).learn(32)


@each(OBSERVED)
@pytest.mark.parametrize("frames", [1, 3])
def test_a_mask_in_the_observation_is_obeyed_and_needs_no_argument(case, frames):
    agent = sf.PPO(case, workers=0, n_envs=2, frame_stack=frames, **SMALL).learn(64)
    agent.save("policy.safetensors")
    policy = sf.load("policy.safetensors")
    assert sf.evaluate(policy, case, episodes=3, deterministic=False).mean == 3
    policy.export_onnx("policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    env = case() if frames == 1 else gym.wrappers.FrameStackObservation(case(), frames)
    for seed in range(10):
        observation = env.step(policy.predict(env.reset(seed=seed)[0])[0])[0]
        batch = batched(policy.observation_space, [observation])
        expected = leaves(policy.predict(batch, deterministic=True)[0], "action")
        for name, found in zip(expected, session.run(list(expected), leaves(batch, "observation")), strict=True):
            np.testing.assert_allclose(found, expected[name], atol=1e-5)
        env.step(policy.predict(observation, action_masks=None)[0])


def test_a_mask_in_the_observation_holds_untrained_in_workers_and_in_the_environments_own_stack():
    make = OBSERVED["flags"]
    agent = sf.TRPO(make, workers=2, n_envs=2, **SMALL)
    shown = {"clock": [0, 0], "action_mask": [0, 0, 1, 0]}
    assert [agent.log_prob(shown, action) for action in (1, 2)] == [-np.inf, 0]
    with pytest.raises(ValueError, match="mask is empty"):
        agent.predict(shown, action_masks=[1, 1, 0, 1])
    agent.learn(32).close()
    sf.PPO(gym.wrappers.FrameStackObservation(make(), 4), **SMALL).learn(32)


def test_check_obeys_a_mask_in_the_observation():
    sf.check(OBSERVED["flags"])


def test_only_a_mask_that_says_more_than_the_observation_has_to_be_passed():
    shown = {"clock": [0, 0], "action_mask": [0, 0, 1, 0]}
    same = Legal(as_flags(np.int8), "method", shown={"action_mask": FLAGS})
    assert sf.PPO(same, **SMALL).learn(32).predict(shown)[0] == 2
    stricter = gym.wrappers.TransformObservation(same, lambda seen: seen | {"action_mask": np.ones(4)}, None)
    with pytest.raises(TypeError, match="action_masks"):
        sf.PPO(stricter, **SMALL).learn(32).predict(shown)


def test_a_policy_that_learned_to_take_the_mask_for_a_feature_goes_on_doing_so():
    shown = {"clock": [0, 0], "action_mask": [0, 0, 1, 0]}
    assert np.isfinite(sf.PPO(OBSERVED["flags"](), action_masking=False).log_prob(shown, 1))
    # 0.1.0 trained this one, and gave these numbers.
    older = sf.load(Path(__file__).parent / "saved/observed-mask-version-1.safetensors")
    assert [older.log_prob(shown, action) for action in range(4)] == pytest.approx(
        [-2.21596, -0.395414, -2.221346, -2.215611], abs=1e-5
    )


def test_predict_asks_for_the_masks_that_training_had():
    agent = sf.PPO("Taxi-v4", workers=0, n_envs=2, **SMALL).learn(1)
    agent.save("taxi.safetensors")
    for policy in (agent, agent.policy, sf.load("taxi.safetensors")):
        with pytest.raises(TypeError, match="action_masks=None"):
            policy.predict(7)
        assert set(policy.predict(np.full(200, 7), action_masks=None)[0]) == set(range(6))
    unmasked = sf.PPO("Taxi-v4", workers=0, init_policy="taxi.safetensors", action_masking=False)
    assert unmasked.predict(7)[1] is None


def test_zeros_allow_all_as_an_additive_mask_and_nothing_as_flags():
    agent, shown = sf.PPO(Legal(as_flags(bool))), {"clock": [0, 0]}
    assert agent.log_prob(shown, 3, np.zeros(4)) == agent.log_prob(shown, 3)
    for zeros in ([0] * 4, np.zeros(4, bool), np.zeros(4, np.int8)):
        with pytest.raises(ValueError, match="mask is empty"):
            agent.predict(shown, action_masks=zeros)
    with pytest.raises(ValueError, match="mask is empty"):
        agent.predict({"clock": np.zeros((2, 2))}, action_masks=np.array([[0.0] * 4, [1.0] * 4]))
    stuck = Legal(lambda flags: flags * (stuck.steps < 2) * 1.0)
    with pytest.raises(sf.SurefootError, match=r"step 2 .* mask is empty"):
        sf.PPO(stuck).learn(1)
    opening = Legal(
        lambda flags: [
            0 if flag and (opening.steps or at == flags.argmax()) else -(10**9) for at, flag in enumerate(flags)
        ]
    )
    sf.PPO(opening, **SMALL).learn(64)


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        ({"verbs": [1] * 4}, r"key 'verbs', and the actions have \['verb'"),
        ({"verb": [1] * 5, "aim": ([1] * 3, [1] * 4)}, r"mask\['verb'\] has 5 entries for 4"),
        ({"verb": [np.nan, -np.inf, 0, 0]}, "NaN"),
        ("all", "not an array of flags"),
        ([1] * 11, "11 entries"),
    ],
)
def test_a_mask_that_fits_no_form_is_refused(mask, words):
    with pytest.raises(ValueError, match=words):
        sf.PPO(Legal(shuffled, actions=MIXED)).predict({"clock": [0, 0]}, action_masks=mask)


def test_a_mask_in_the_observation_that_does_not_fit_is_refused():
    make = observed(lambda _: np.ones(5, np.int8), spaces.MultiBinary(5))
    with pytest.raises(ValueError, match=r"MultiBinary\(\[5\]\) for 4 discrete actions.*action_masking"):
        sf.PPO(make, workers=0)
    sf.PPO(make, workers=0, action_masking=False)
