"""Evaluation, restarts and resumes get the task that trains: its options, its changes and its random layout."""

import dataclasses
import enum
import functools
import os
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import surefoot as sf
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from helpers import Counter, command

pytestmark = pytest.mark.filterwarnings("ignore:the environment has no snapshots")
SMALL = {"n_envs": 2, "n_steps": 8, "n_epochs": 1, "workers": 0}
SCORED = SMALL | {"eval_freq": 16, "n_eval_episodes": 2}


class Mode(enum.Enum):
    EASY, HARD = 0, 100


@dataclasses.dataclass(frozen=True)
class Rules:
    bonus: float = 0.0


class Wage(Counter):
    """Episodes of four steps, whose return is the sum of all that can be set."""

    def __init__(self, wage=0.0, goal=None):
        super().__init__(4)
        self.wage, self.goal, self.mode, self.rules = wage, goal, Mode.EASY, Rules()
        self.extras, self.tip, self.pending, self.seen, self.crash = {"a": 0.0}, None, None, [], None

    def reset(self, *, seed=None, options=None):
        if self.pending is not None:
            self.wage, self.pending = self.pending, None
        return super().reset(seed=seed)

    def step(self, action):
        if self.crash and Path(self.crash).exists():
            Path(self.crash).unlink()
            os._exit(1) if self.crash == "exit" else 1 / 0
        observation, _, *rest = super().step(action)
        self.seen.append(self.steps)
        total = self.wage + self.mode.value + self.rules.bonus + self.extras["a"] + (self.tip() if self.tip else 0)
        return observation, total / 4, *rest

    def promote(self, by):
        with Path("calls").open("a") as calls:
            calls.write(".")
        self.extras["a"] += by
        self.mode, self.rules = Mode.HARD, Rules(10.0)

    def plan(self, wage):
        self.pending = wage

    def restart_at(self, wage):
        self.wage = wage
        self.reset()

    def drain(self):
        seen, self.seen = self.seen, []
        return seen


def score(agent):
    return agent.learn(16).history[-1]["eval_return"]


def test_evaluation_weights_every_environment_of_a_list_equally():
    makers = [functools.partial(Wage, wage) for wage in (0.0, 3.0, 30.0)]
    agent = sf.PPO(makers, **SCORED | {"n_envs": 3})
    assert score(agent) == sf.evaluate(agent, makers).mean == 11
    assert list(sf.evaluate(agent, makers, 4).returns) == [0, 3, 30, 0]


@pytest.mark.parametrize("workers", [0, 2])
def test_changes_reach_evaluation_and_resumes_and_the_call_is_made_once(workers):
    def make():
        return gym.wrappers.RecordEpisodeStatistics(Wage())

    with sf.PPO(make, out="run", **SCORED | {"workers": workers}) as agent:
        agent.env_method("promote", 1.0)
        agent.env_method("promote", by=1.0)
        agent.set_attr("wage", 1000.0)
        assert score(agent) == 1112
        agent.env_method("plan", 2000.0)
        assert score(agent) == 2112
        with pytest.raises(AttributeError, match="demote"):
            agent.env_method("demote")
    with sf.resume("run", make) as resumed:
        assert score(resumed) == resumed.episodes[-1]["return"] == 2112
    assert Path("calls").read_text() == "...."


def test_a_function_reaches_evaluation_and_a_resume_says_that_it_is_lost():
    with sf.PPO(Wage, out="run", **SCORED) as agent:
        agent.set_attr("tip", lambda: 4.0)
        assert score(agent) == 4
    with pytest.warns(UserWarning, match=r"Wage\.tip .* make that change again"):
        sf.resume("run", Wage)


def test_a_change_to_a_mujoco_model_is_carried_over():
    class Moon(gym.Wrapper):
        def lighten(self):
            self.unwrapped.model.opt.gravity[2] = -1.6
            self.unwrapped.model.body_mass[1] *= 2

    def make():
        return Moon(gym.make("InvertedPendulum-v5"))

    with sf.PPO(make, out="run", **SMALL) as agent:
        agent.learn(16).env_method("lighten")
    model = sf.resume("run", make).get_attr("model")[1]
    assert (model.opt.gravity[2], model.body_mass[1]) == (-1.6, 2 * make().unwrapped.model.body_mass[1])
    assert re.search(r'\[versions\][^[]*mujoco = "\d', Path("run/config.toml").read_text())


def test_the_best_score_starts_anew_with_the_task_and_only_then():
    def is_best(agent):
        return np.array_equal(agent.learn(16).best_policy.parameters(), agent.parameters())

    agent = sf.PPO(lambda: gym.wrappers.TimeLimit(Wage(5.0), 9), out="run", ent_coef=1.0, **SCORED | {"n_steps": 9})
    assert is_best(agent)
    agent.set_attr("wage", 5.0)
    agent.env_method("drain")
    agent.env_method("restart_at", 5.0)
    agent.env_method("reset")
    assert not is_best(agent)
    agent.env_method("restart_at", 1.0)
    assert is_best(agent)
    agent.close()
    with sf.resume("run", Wage) as resumed:
        assert not is_best(resumed)
    with sf.resume("run", Wage, env_kwargs={"wage": -1.0}) as resumed:
        assert is_best(resumed)
        assert resumed.history[-1]["eval_return"] == -1


@pytest.mark.parametrize(("crash", "workers"), [("raise", 0), ("exit", 1)])
def test_a_restart_keeps_the_changes(crash, workers):
    agent = sf.PPO(Wage, restart_crashed=True, **SMALL | {"workers": workers}).learn(16)
    agent.set_attr("wage", 7.0)
    agent.set_attr("crash", crash)
    Path(crash).touch()
    assert agent.learn(32).history[-1]["restarts"] == 1
    assert agent.get_attr("wage") == [7, 7]


def test_options_come_back_with_their_types_for_a_class_a_group_and_an_id():
    goal = {"at": (1, (2, 3)), "far": [np.inf], "map": {1: np.arange(2)}, "file": Path("a"), "none": True}
    options = {"wage": 3.0, "goal": goal}
    sf.PPO(Wage, env_kwargs=options, out="run", **SMALL).learn(16).close()
    assert repr(sf.resume("run", Wage).get_attr("goal")[0]) == repr(goal)
    assert sf.resume("run", lambda: Wage(9.0)).get_attr("wage") == [9, 9]
    sf.train("ppo", Wage, env_kwargs=options, seeds=2, steps=16, out="group", **SMALL)
    sf.resume_seeds("group", Wage, steps=32)
    assert sf.resume("group/seed-1", Wage).history[-1]["episode_return"] == 3
    sf.PPO("FrozenLake-v1", env_kwargs={"reward_schedule": (1, 0, 0)}, out="id", **SMALL).learn(16).close()
    assert sf.resume("id").get_attr("spec")[0].kwargs["reward_schedule"] == (1, 0, 0)


def test_an_option_that_no_file_holds_has_to_be_passed_again():
    sf.PPO(Wage, env_kwargs={"goal": Rules()}, out="run", **SMALL).learn(16).close()
    with pytest.raises(ValueError, match=r"'goal' was a Rules.*pass it again"):
        sf.resume("run", Wage)
    assert sf.resume("run", Wage, env_kwargs={"goal": Rules(1)}).get_attr("goal")[0] == Rules(1)


def test_a_snapshot_keeps_no_option_of_the_constructor():
    sf.PPO("Pendulum-v1", env_kwargs={"g": 9.0}, out="run", **SMALL).learn(16).close()
    assert sf.resume("run", env_kwargs={"g": 2.0}).get_attr("g") == [2, 2]
    assert sf.resume("run", lambda: gym.make("Pendulum-v1", g=3.0)).get_attr("g") == [3, 3]


def test_the_command_line_resumes_with_the_changes_and_repeats_a_config_with_versions():
    with sf.PPO("Pendulum-v1", env_kwargs={"g": 9.0}, out="run", **SMALL) as agent:
        agent.learn(16).set_attr("max_speed", 0)
    command("resume", "run", "--steps", 32)
    command("train", "ppo", "Pendulum-v1", "--config", "run/config.toml", "--out", "again")
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace(f'gymnasium = "{gym.__version__}"', 'gymnasium = "0.1"'))
    with pytest.warns(UserWarning, match=re.escape(f"gymnasium 0.1 (now {gym.__version__})")):
        assert sf.resume("run").get_attr("max_speed") == [0, 0]


@pytest.mark.parametrize(
    ("env", "options", "count"),
    [
        ("FrozenLake-v1", {"map_name": None}, 1),
        (lambda: gym.make("FrozenLake-v1", desc=generate_random_map(6)), None, 2),
    ],
)
def test_a_random_map_follows_from_the_seed(env, options, count):
    def maps(agent):
        return [desc.tobytes() for desc in agent.get_attr("desc")]

    with sf.PPO(env, env_kwargs=options, seed=1, out="run", **SMALL) as agent:
        first = maps(agent.learn(16))
    assert len(set(first)) == count
    assert (
        maps(sf.resume("run", env)) == first == maps(sf.PPO(env, env_kwargs=options, seed=1, **SMALL | {"workers": 1}))
    )
    assert maps(sf.PPO(env, env_kwargs=options, seed=2, **SMALL)) != first


def test_evaluation_has_the_layouts_that_the_training_copies_drew():
    def make():
        return Wage(np.random.default_rng().random())

    agent = sf.PPO(make, seed=5, **SCORED)
    wages = agent.get_attr("wage")
    assert (score(agent), sf.evaluate(agent.policy, make).mean) == pytest.approx((np.mean(wages), wages[0]))


def test_settings_are_changed_by_set_and_never_by_assignment():
    agent = sf.PPO("CartPole-v1", n_envs=2, n_steps=8, lr_schedule="constant")
    with pytest.raises(AttributeError, match=r"agent\.set\(ent_coef="):
        agent.ent_coef = 0
    with pytest.raises(ValueError, match="n_envs is fixed"):
        agent.set(n_envs=4)
    agent.learn(32, lambda _: agent.set(learning_rate=0.125))
    assert agent.config["learning_rate"] == agent.history[1]["learning_rate"] != agent.history[0]["learning_rate"]
