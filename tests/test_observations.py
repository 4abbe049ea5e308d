"""Whatever an observation tells, the policy can see, with the defaults and in every way that it acts."""

import pickle
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import surefoot as sf
from cues import Cue, numbers, reward_per_step, trained
from gymnasium import spaces


def assert_acts_alike_everywhere(agent, make):
    """After saving, pickling and export, and in evaluation."""
    agent.save("policy.safetensors")
    best = reward_per_step(agent, make)
    for policy in (sf.load("policy.safetensors"), pickle.loads(pickle.dumps(agent.policy))):
        assert reward_per_step(policy, make) == best
    assert sf.evaluate(agent, make, episodes=30).mean / 10 == pytest.approx(best, abs=0.05)
    env = make()
    batch = np.array([env.reset(seed=seed)[0] for seed in range(200)])
    agent.export_onnx("policy.onnx")
    (exported,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": batch})
    np.testing.assert_allclose(exported, agent.predict(batch, deterministic=True)[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 8), (11, 14), (23, 37, 3), (3, 66, 71), (90, 9)])
@pytest.mark.parametrize("settings", [{}, {"conv_layers": ["4x3x3", "4x2x2"]}])
def test_every_corner_of_an_image_reaches_the_network(shape, settings):
    def make():
        space, actions = spaces.Box(0, 255, shape, np.uint8), spaces.Box(-1, 1, (1,))
        return Cue(space, lambda _, rng: rng.integers(256, size=shape, dtype=np.uint8), actions, lambda *_: 0.0)

    agent = sf.PPO(make, workers=0, n_envs=1, **settings)
    images = np.zeros((5, *shape), np.uint8)
    planes = images if shape[0] != 3 else np.moveaxis(images, 1, 3)
    for image, corner in zip(planes[1:], [(0, 0), (0, -1), (-1, 0), (-1, -1)], strict=True):
        image[corner] = 255
    actions = agent.predict(images, deterministic=True)[0]
    assert np.all(actions[1:] != actions[0])
    agent.export_onnx("policy.onnx")
    (exported,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": images})
    np.testing.assert_allclose(exported, actions, rtol=1e-3, atol=1e-8)


def test_torch_learns_the_same_convolutions_at_the_edges():
    def make():
        return Cue(spaces.Box(0, 255, (12, 15), np.uint8), lambda _, rng: rng.integers(256, size=(12, 15), dtype="u1"))

    own, mirrored = (trained(make, 64, n_envs=2, n_steps=32, optimizer="sgd", device=name) for name in (None, "cpu"))
    np.testing.assert_allclose(mirrored.parameters(), own.parameters(), atol=1e-6)


@pytest.mark.parametrize("values", [(0, 1), (254, 253)])
def test_a_channel_of_small_steps_counts_beside_a_bright_one(values):
    def show(cue, rng):
        image = np.full((2, 8, 8), values[0], np.uint8)
        image[0], image[1, 7, 4 * cue + rng.integers(4)] = 255 * rng.integers(2), values[1]
        return image

    def make():
        return Cue(spaces.Box(0, 255, (2, 8, 8), np.uint8), show)

    assert reward_per_step(trained(make, 16_000), make) == 1


@pytest.mark.parametrize(("share", "sentinel"), [(0.02, -9999), (0.6, 3e38), (0.9, -1)])
@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO])
def test_readings_are_seen_among_sentinels(share, sentinel, algorithm):
    def show(cue, rng):
        return np.float32([sentinel if rng.random() < share else 500 + cue + rng.uniform(0, 0.5)])

    def make():
        return Cue(numbers(), show)

    agent = trained(make, 16_000, algorithm)
    assert agent.predict(np.float32([[500.2], [501.2]]), deterministic=True)[0].tolist() == [0, 1]
    assert_acts_alike_everywhere(agent, make)


class Rare(Cue):
    """Its feature is 0 at nearly every step, and only the other steps pay."""

    def __init__(self, values):
        super().__init__(numbers(), lambda cue, rng: np.float32([(rng.random() < 0.004) * values[cue]]))

    def observe(self):
        observation = super().observe()
        self.pay = lambda cue, action: float(action == cue and observation[0] != 0)
        return observation


@pytest.mark.parametrize(("algorithm", "values"), [(sf.PPO, (5, 6)), (sf.TRPO, (1e-3, 2e-3)), (sf.NPG, (-100, -101))])
def test_the_values_of_a_rare_feature_stay_apart(algorithm, values):
    agent = trained(lambda: Rare(values), 80_000, algorithm)
    assert np.exp(agent.log_prob(np.float32(values)[:, None], [0, 1])).min() > 0.7


@pytest.mark.parametrize(
    ("dtype", "offset", "step"),
    [(np.float64, -3e12, 0.01), (np.float64, 1.0, 1e-9), (np.int32, 2 * 10**9, 1), (np.int64, 17 * 10**17 + 3, 1)],
)
def test_small_differences_on_a_large_offset_are_seen(dtype, offset, step):
    def make():
        return Cue(numbers(2, dtype), lambda cue, rng: np.array([rng.integers(9), offset + step * cue], dtype))

    agent = trained(make)
    assert reward_per_step(agent, make) == 1
    assert_acts_alike_everywhere(agent, make)
    batch = agent.collect()
    assert set(batch.observations[:, 1]) == {dtype(offset), dtype(offset + step)}
    np.testing.assert_allclose(agent.log_prob(batch.observations, batch.actions), batch.log_probs, atol=1e-5)
    np.testing.assert_allclose(agent.value(batch.observations), batch.values, atol=1e-4)


def test_an_offset_works_with_stacks_workers_and_a_resume():
    def make():
        space = spaces.Dict(clock=numbers(1, np.uint64), side=spaces.Discrete(2))
        return Cue(space, lambda cue, _: {"clock": np.uint64([2**63 + 5 + cue]), "side": 0})

    settings = {"frame_stack": 2, "schedule_steps": 8192}
    here, there = trained(make, 4096, **settings), trained(make, 4096, workers=2, out="run", **settings)
    assert np.array_equal(here.parameters(), there.parameters())
    there.close()
    assert reward_per_step(sf.resume("run", make).learn(4096), make) == 1


@pytest.mark.parametrize("last", [np.float32([1e30]), np.float32([np.nan]), None])
def test_the_observation_at_a_termination_changes_no_bit(last):
    def parameters(last):
        return trained(lambda: Cue(numbers(), lambda cue, _: np.float32([700 + cue]), last=last), 2048).parameters()

    assert np.array_equal(parameters(last), parameters(np.float32([700])))


def test_a_feature_that_starts_to_vary_in_a_settled_run_is_learned():
    spread = 0.0

    def make():
        actions = spaces.Box(-1, 1, (1,))
        show = lambda cue, _: np.float32([20 + spread * cue])  # noqa: E731
        return Cue(numbers(), show, actions, lambda cue, action: -abs(action[0] - 0.5 * cue * (spread > 0)))

    agent = trained(make, 60_000, schedule_steps=110_000)
    spread = 1e-3
    assert reward_per_step(agent.learn(50_000), make) > -0.05


def big_choice():
    return Cue(spaces.Discrete(1_000_000), lambda cue, _: 999_743 + 256 * cue)


def test_a_million_discrete_observations_are_told_apart():
    agent = trained(big_choice, 4_000)
    assert reward_per_step(agent, big_choice) == 1
    assert_acts_alike_everywhere(agent, big_choice)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_under_a_memory_cap_a_job_runs_or_is_refused():
    script = """if True:
        import gymnasium as gym, surefoot as sf
        from cues import Cue
        make = lambda: Cue(gym.spaces.Discrete(10**6), lambda cue, rng: rng.integers(10**6))
        sf.TRPO(make, workers=0).learn(2048)
        try:
            sf.PPO(make, workers=0, policy="linear")
        except ValueError as error:
            print(error)
    """
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
    )
    assert done.returncode == 0, done.stderr
    assert "more than this process may have" in done.stdout
