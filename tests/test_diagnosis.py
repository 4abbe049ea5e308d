"""Each finding fires on an environment or a run that is broken in that way, and no fault on healthy ones."""

import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from helpers import Counter, Faulty, Match, Spot, command


def faults(result):
    return {finding.kind for finding in result.findings if finding.is_fault}


def kinds(result):
    return {finding.kind for finding in result.findings}


def paying(reward):
    return lambda: gym.wrappers.TransformReward(Match(), reward)


class Lottery(Match):
    """Pays by chance, whatever the action."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.np_random.normal(), *rest


class Turncoat(Match):
    """Stops paying after a while."""

    life = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.life += 1
        return observation, reward * (self.life < 1500), *rest


class More(Match):
    """Pays for the size of the action, whose bounds are too tight."""

    action_space = gym.spaces.Box(-1, 1, (2,))

    def step(self, action):
        observation, _, *rest = super().step(0)
        return observation, action.sum(), *rest


class Slow(Match):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


@pytest.mark.parametrize(
    ("kind", "is_fault", "algorithm", "env", "steps", "settings"),
    [
        ("no_better_than_random", True, sf.PPO, Lottery, 30_000, {}),
        ("critic_explains_nothing", True, sf.PPO, Lottery, 30_000, {}),
        ("reward_never_seen", True, sf.PPO, paying(lambda _: 0), 30_000, {}),
        ("reward_never_seen", True, sf.TRPO, paying(lambda _: -1), 30_000, {}),
        ("fell_from_best", True, sf.PPO, Turncoat, 20_000, {"n_steps": 100, "gamma": 0.5}),
        ("entropy_collapsed", True, sf.PPO, "CartPole-v1", 50_000, {"learning_rate": 1.0}),
        (
            "steps_rejected",
            True,
            sf.TRPO,
            "planar/Hopper",
            50_000,
            {"line_search_max_iter": 1, "fisher_fraction": 0.01, "cg_damping": 0, "cg_max_steps": 100},
        ),
        ("actions_at_bounds", False, sf.PPO, More, 60_000, {"gamma": 0.5}),
        ("environment_bound", False, sf.TRPO, Slow, 400, {"n_envs": 1, "n_steps": 32}),
    ],
)
def test_a_broken_run_is_diagnosed(kind, is_fault, algorithm, env, steps, settings):
    report = algorithm(env, workers=0, **settings).learn(steps).report()
    assert (kind, is_fault) in {(finding.kind, finding.is_fault) for finding in report.findings}, report


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "planar/Hopper"])
@pytest.mark.parametrize("algorithm", ["trpo", "ppo", "a2c"])
def test_a_healthy_run_has_no_finding(algorithm, env):
    report = sf.train(algorithm, env, seeds=2, steps=300_000)
    assert not report.findings, report


def test_fine_tuning_a_solved_task_is_no_fault():
    sf.PPO("CartPole-v1").learn(150_000).save("solved.safetensors")
    assert not faults(sf.PPO("CartPole-v1", init_policy="solved.safetensors").learn(50_000).report())


def said_of(returns, kl=0.01, entropy=1.0, records=20, config="", **late):
    """The faults of a run with these episodes, which are spread evenly over its records."""
    Path("run").mkdir(exist_ok=True)
    Path("run/config.toml").write_text(f'algorithm = "ppo"\n{config}')
    episodes = (
        {"env": 0, "steps": 10 * at, "return": value, "length": 10, "info": {}} for at, value in enumerate(returns, 1)
    )
    Path("run/episodes.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    with Path("run/metrics.jsonl").open("w") as log:
        for at in range(1, records + 1):
            count = len(returns) * at // records
            record = {"iteration": at, "steps": 10 * len(returns) * at // records, "episodes": count}
            if count:
                record |= {"episode_return": np.mean(returns[:count][-100:]), "episode_length": 10}
            print(json.dumps(record | {"kl": kl, "entropy": entropy} | late), file=log)
    return faults(sf.report("run"))


def rising(count, gain):
    return gain * np.minimum(np.arange(count) / (0.5 * count), 1) ** 2


def with_penalties(returns):
    return np.where(np.isin(np.arange(len(returns)), [3, 90]), -1e9, returns)


@pytest.mark.parametrize(
    ("draw", "facts"),
    [
        pytest.param(lambda rng: rng.normal(rising(20_000, 0.25), 1), {}, id="noisy"),
        pytest.param(lambda rng: 1.0 * (rng.random(3000) < 0.1 + rising(3000, 0.15)), {}, id="sparse"),
        pytest.param(lambda rng: rng.normal(rising(40, 2), 1), {}, id="few episodes"),
        pytest.param(lambda rng: with_penalties(rng.normal(rising(1000, 1), 1)), {}, id="huge penalties"),
        pytest.param(lambda rng: rng.normal(100, 1, 60), {"records": 600}, id="learned in the first episodes"),
        pytest.param(lambda rng: rng.normal(100, 1, 1000), {"entropy": 0.1}, id="began trained"),
        pytest.param(lambda rng: rng.normal(100, 1, 1000), {"config": 'policy = "user"'}, id="own network"),
        pytest.param(lambda rng: rng.normal(0, 1, 1000), {"eval_return": 3}, id="better without noise"),
    ],
)
def test_a_run_that_has_learned_is_not_called_random(draw, facts):
    for seed in range(5):
        assert "no_better_than_random" not in said_of(draw(np.random.default_rng(seed)), **facts)


@pytest.mark.parametrize("count", [200, 1000, 10_000])
@pytest.mark.parametrize(
    "draw", [lambda rng, count: rng.normal(-50, 9, count), lambda rng, count: 1.0 * (rng.random(count) < 0.3)]
)
def test_a_run_that_has_not_learned_is(draw, count):
    said = ["no_better_than_random" in said_of(draw(np.random.default_rng(seed), count)) for seed in range(10)]
    assert sum(said) >= 9


def test_learning_within_long_episodes_is_no_fault():
    agent = sf.PPO(lambda: Match(1500), n_envs=1, n_steps=64, gamma=0.1, learning_rate=2e-3, workers=0).learn(48_000)
    assert agent.history[-1]["episode_return"] > 1400
    assert not faults(agent.report())


class Unseeded(Match):
    def observe(self):
        self.cue = np.random.default_rng().integers(3)
        return np.eye(3, dtype=np.float32)[self.cue]


def observing(change):
    return lambda: gym.wrappers.TransformObservation(Match(1), change, None)


@pytest.mark.parametrize(
    ("kind", "env"),
    [
        ("outside_space", observing(lambda observation: 2 * observation)),
        ("non_finite", lambda: Faulty(lambda observation, *rest: (observation * np.nan, *rest))),
        ("non_finite", lambda: Faulty(lambda observation, _, *rest: (observation, np.inf, *rest))),
        ("seeding", Unseeded),
        ("time_limit", Match),
    ],
)
def test_a_broken_environment_is_found(kind, env):
    assert kind in faults(sf.check(env))


def test_a_dummy_observation_at_termination_is_no_fault():
    class Dummy(Match):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation - 9999 * rest[1], *rest

    assert not faults(sf.check(lambda: Dummy(1)))


def test_what_is_only_worth_knowing_is_no_fault():
    checkup = sf.check(observing(lambda observation: observation * [1, 0, 1]))
    assert (kinds(checkup), faults(checkup), checkup.snapshots) == ({"dead_features", "snapshots"}, set(), False)
    assert "[1]" in str(checkup)
    assert checkup.random_return == pytest.approx(1 / 3, abs=0.03)
    assert sf.check(lambda: Spot()).snapshots
    assert not faults(sf.check(Counter))


@pytest.mark.parametrize(
    "env", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "planar/Hopper", "Hopper-v5", "Taxi-v4", "Blackjack-v1"]
)
def test_a_healthy_environment_has_no_fault(env):
    checkup = sf.check(env)
    assert (faults(checkup), checkup.snapshots) == (set(), True), checkup


def test_the_command_gives_the_random_return():
    assert command("check", "CartPole-v1")["random_return"] == pytest.approx(22, abs=2)
