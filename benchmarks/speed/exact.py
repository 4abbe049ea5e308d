"""The exact solvers beside the same job in SciPy."""

import numpy as np
import surefoot as sf
from scipy import sparse
from scipy.sparse import linalg
from timing import duration, in_rust, ratio, row, seconds, table

ACTIONS = 4


def moves_to(ends):
    return sparse.csr_array((np.ones(len(ends)), (np.arange(len(ends)), ends)), shape=(len(ends),) * 2)


def grid(side):
    """Each action's transitions on a grid whose moves slip."""
    row_of, column = np.divmod(np.arange(side * side), side)
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    moves = [moves_to(np.clip(row_of + a, 0, side - 1) * side + np.clip(column + b, 0, side - 1)) for a, b in steps]
    return [0.9 * move + 0.1 * sum(moves) / ACTIONS for move in moves]


def scattered(states):
    rng = np.random.default_rng(1)
    return [sum(moves_to(rng.integers(states, size=states)) for _ in range(3)) / 3 for _ in range(ACTIONS)]


def direct(system, rewards):
    """SuperLU, with the order and the pivoting that suit such a matrix best."""
    factors = linalg.splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return lambda side: factors.solve(rewards, side)


def iterative(system, rewards):
    return lambda side: linalg.bicgstab(system if side == "N" else system.T, rewards, rtol=1e-13)[0]


def solver(method, moves, rewards, gamma, policy):
    chain = sum(sparse.diags_array(policy[:, action]) @ move for action, move in enumerate(moves))
    return method(sparse.eye_array(len(rewards)) - gamma * chain, (policy * rewards).sum(1))


def policy_iteration(method, moves, rewards, gamma):
    policy, previous = np.full(rewards.shape, 1 / ACTIONS), -np.inf
    while (values := solver(method, moves, rewards, gamma, policy)("N")).sum() > previous * (1 + 1e-13):
        best = (rewards + gamma * np.stack([move @ values for move in moves], 1)).argmax(1)
        policy, previous = np.eye(ACTIONS)[best], values.sum()
    return values


def compare(name, moves, gamma, methods, solves):
    states = moves[0].shape[0]
    rewards, uniform = np.random.default_rng(0).random((states, ACTIONS)), np.full((states, ACTIONS), 1 / ACTIONS)
    mdp = sf.FiniteMDP(moves, rewards, np.arange(states) == 0, gamma)

    def cell(own, peer):
        time_taken = seconds(own)
        others = {method.__name__: seconds(lambda method=method: peer(method)) for method in methods}
        return f"{duration(time_taken)}, {ratio(time_taken, others)}"

    # An evaluation gives the visits as well as the values, which takes the transposed system.
    evaluation = cell(
        lambda: mdp.evaluate(uniform), lambda method: list(map(solver(method, moves, rewards, gamma, uniform), "NT"))
    )
    if solves:
        np.testing.assert_allclose(mdp.solve().v, policy_iteration(methods[0], moves, rewards, gamma), 1e-8)
    row(name, evaluation, cell(mdp.solve, lambda way: policy_iteration(way, moves, rewards, gamma)) if solves else "")


CASES = {
    "grid, 100 states": (lambda: grid(10), 0.99, [direct, iterative], True),
    "grid, 10,000 states": (lambda: grid(100), 0.99, [direct], True),
    "grid, 100,489 states": (lambda: grid(317), 0.99, [direct, iterative], False),
    "grid, 100,489 states, gamma 0.999": (lambda: grid(317), 0.999, [direct, iterative], False),
    "random, 1,000 states": (lambda: scattered(1000), 0.99, [iterative], True),
    "random, 100,000 states": (lambda: scattered(100_000), 0.99, [iterative], True),
}


def main(options):
    table("MDP", "evaluate, over SciPy", "solve, over SciPy")
    for name, (moves, *rest) in CASES.items():
        if options.wants(name):
            compare(name, moves(), *rest)
    table("mdp/GridWorld, 10,000 states", "Rust", "Python")
    mdp = sf.FiniteMDP.builtin("mdp/GridWorld", size=100)
    uniform = np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)
    for name, work, python in [
        ("evaluate", "exact", lambda: mdp.evaluate(uniform)),
        ("solve", "solve", mdp.solve),
        ("10 steps of exact TRPO", "improve", lambda: mdp.improve("trpo", 10)),
    ]:
        if options.wants(name):
            rust = in_rust(work, env="mdp/GridWorld", kwargs={"size": 100}, count=10)
            row(name, duration(rust), duration(seconds(python)))
