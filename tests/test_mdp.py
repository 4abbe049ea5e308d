"""Finite MDPs from Python, against NumPy and known optima."""

import gymnasium as gym
import numpy as np
import pytest
import scipy.sparse
import surefoot as sf
from gymnasium.envs.toy_text import FrozenLakeEnv

RNG = np.random.default_rng(0)
P, R, START = RNG.dirichlet(np.ones(5), (5, 3)), RNG.normal(size=(5, 3)), RNG.dirichlet(np.ones(5))
LOGITS = RNG.normal(size=(5, 3))


@pytest.mark.parametrize(
    "transitions",
    [
        P,
        P.tolist(),
        scipy.sparse.csr_array(P.reshape(15, 5)),
        [scipy.sparse.csc_matrix(P[:, a]) for a in range(3)],
        scipy.sparse.coo_array(P),
    ],
)
def test_every_form_evaluates_as_numpy_does(transitions):
    mdp = sf.FiniteMDP(transitions, R, START, gamma=0.9)
    pi = mdp.softmax(LOGITS)
    system = np.eye(5) - 0.9 * np.einsum("sa,sat->st", pi, P)
    v, exact = np.linalg.solve(system, (pi * R).sum(1)), mdp.evaluate(pi)
    occupancy = 0.1 * np.linalg.solve(system.T, START)
    assert exact.value == pytest.approx(START @ v)
    np.testing.assert_allclose(exact.advantage, R + 0.9 * P @ v - v[:, None])
    np.testing.assert_allclose(exact.occupancy, occupancy)
    np.testing.assert_allclose(mdp.policy_gradient(LOGITS), 10 * occupancy[:, None] * pi * exact.advantage)


@pytest.mark.parametrize(("name", "optimum"), [("Taxi-v4", 6.33), ("CliffWalking-v1", -12.25), ("FrozenLake-v1", 0.54)])
def test_toy_text_optima(name, optimum):
    assert sf.FiniteMDP.from_gymnasium(name, gamma=0.99).solve().value == pytest.approx(optimum, abs=0.005)


@pytest.mark.parametrize("method", ["cpi", "mm"])
def test_promises_are_kept(method):
    run = sf.FiniteMDP(P, R, START, gamma=0.9).improve(method, iterations=20)
    assert np.all(run.values[:-1] < run.lower_bounds)
    assert np.all(run.lower_bounds <= run.values[1:])
    assert run.policy.shape == (5, 3)


def test_errors_name_the_state_and_action():
    for entry, words in [(0.9, "sum"), (-0.1, "-0.1"), (np.nan, "NaN")]:
        broken = P.copy()
        broken[3, 1, 2] = entry
        with pytest.raises(ValueError, match=f"(?=.*state 3)(?=.*action 1)(?=.*{words})"):
            sf.FiniteMDP(broken, R, START)
    with pytest.raises(ValueError, match=r"rewards must have the shape \(5, 3\)"):
        sf.FiniteMDP(P, R.T, START)


@pytest.mark.parametrize("algorithm", [sf.TRPO, sf.NPG, sf.PPO, sf.A2C, sf.A3C, sf.ActorCritic, sf.REINFORCE])
@pytest.mark.parametrize("settings", [{"policy": "tabular"}, {"features": np.eye(15).reshape(5, 3, 15)}])
def test_training_on_an_mdp_nears_its_optimum(algorithm, settings):
    mdp = sf.FiniteMDP(P, R, START, gamma=0.8)
    agent = algorithm(mdp, max_episode_steps=30, **settings).learn(100_000)
    uniform, best = mdp.evaluate(np.full((5, 3), 1 / 3)).value, mdp.solve().value
    assert agent.config["gamma"] == 0.8
    assert mdp.evaluate(agent).value > best - 0.1 * (best - uniform)


def test_analyze_takes_a_toy_text_id():
    analysis = sf.analyze("FrozenLake-v1", steps=100_000)
    exact = sf.FiniteMDP.from_gymnasium("FrozenLake-v1").policy_gradient(np.zeros((16, 4)))
    np.testing.assert_allclose(analysis.gradient, exact)
    assert analysis.estimators["exact Q, less its mean"]["variance"] < analysis.estimators["reward-to-go"]["variance"]
    assert analysis.recommended in str(analysis)


def test_wrappers_that_change_rewards_are_applied():
    env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 7 * reward)
    env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.ClipReward(env, 0, 3))
    assert sf.FiniteMDP.from_gymnasium(env).solve().value == pytest.approx(3 * 0.542, abs=0.005)


def test_what_the_table_does_not_show_is_refused():
    class Tiring(FrozenLakeEnv):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward - 0.1 * (state == 14), *rest

    class Counted(FrozenLakeEnv):
        def step(self, action):
            self.has_stepped = True
            return super().step(action)

    for env, words in [
        (gym.wrappers.StickyAction(gym.make("FrozenLake-v1"), 0.5), "StickyAction"),
        (gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (Tiring(is_slippery=False), "Tiring does not follow"),
    ]:
        with pytest.raises(ValueError, match=words):
            sf.FiniteMDP.from_gymnasium(env)
    assert sf.FiniteMDP.from_gymnasium(Counted()).solve().value == pytest.approx(0.54, abs=0.005)


def test_a_policy_that_trained_with_masks_is_not_scored_without_them():
    mdp, agent = sf.FiniteMDP.from_gymnasium("Taxi-v4"), sf.PPO("Taxi-v4", workers=0, n_envs=1, n_steps=16).learn(1)
    with pytest.raises(TypeError, match="action_masks"):
        mdp.evaluate(agent)
    masks = np.random.default_rng(0).random(mdp.probabilities(agent, None).shape) < 0.5
    masks[:, 0] = True
    np.testing.assert_array_equal(mdp.probabilities(agent, masks) > 0, masks)
