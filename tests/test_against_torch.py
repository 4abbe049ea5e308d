"""Updates against an independent computation with PyTorch's autograd."""

import numpy as np
import pytest
import surefoot as sf
import torch

HIDDEN = [13, 7]
RAW = {
    "normalize_observations": False,
    "normalize_rewards": False,
    "noise_bonus": 0,
    "net_arch": HIDDEN,
    "n_envs": 3,
    "n_steps": 100,
}
CASES = [("Acrobot-v1", "tanh"), ("Pendulum-v1", "relu"), ("planar/Hopper", "elu")]


def distribution(agent, theta, observations, activation):
    space = agent.action_space
    discrete = not space.shape
    x, at = torch.as_tensor(observations, dtype=torch.float64), 0
    for layer, width in enumerate([*HIDDEN, int(space.n) if discrete else space.shape[0]]):
        size = width * x.shape[1]
        x = x @ theta[at : at + size].reshape(width, -1).T + theta[at + size : at + size + width]
        at += size + width
        if layer < len(HIDDEN):
            x = getattr(torch.nn.functional, activation)(x)
    if discrete:
        return torch.distributions.Categorical(logits=x)
    radius = torch.as_tensor(space.high, dtype=torch.float64)
    return torch.distributions.Independent(torch.distributions.Normal(radius * x, radius * theta[at:].exp()), 1)


def one_update(agent, activation):
    """The parameters before, their change, the policy and ratios as functions of them, and the advantages."""
    agent.set_parameters(np.random.default_rng(0).normal(0, 0.2, agent.parameters().shape))
    theta, batch = torch.tensor(agent.parameters(), dtype=torch.float64, requires_grad=True), agent.collect()
    agent.update(batch)

    def policy(parameters):
        return distribution(agent, parameters, batch.observations, activation)

    old = policy(theta.detach()).log_prob(torch.as_tensor(batch.actions))
    np.testing.assert_allclose(batch.log_probs, old, atol=1e-4)
    advantages = torch.as_tensor(batch.advantages, dtype=torch.float64)

    def ratios(parameters):
        return (policy(parameters).log_prob(torch.as_tensor(batch.actions)) - old).exp()

    return (
        theta,
        agent.parameters() - theta.detach().numpy(),
        policy,
        ratios,
        (advantages - advantages.mean()) / advantages.std(),
    )


def assert_same_vector(actual, expected, tolerance):
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("env", "activation"), CASES)
@pytest.mark.parametrize("epochs", [1, 4])
def test_ppo_follows_the_gradient_of_the_clipped_loss(env, activation, epochs):
    settings = {
        "optimizer": "sgd",
        "learning_rate": 0.2,
        "max_grad_norm": None,
        "ent_coef": 0.05,
        "clip_range": 0.01,
    }
    agent = sf.PPO(env, activation=activation, n_epochs=epochs, batch_size=300, **settings, **RAW)
    start, change, policy, ratios, advantages = one_update(agent, activation)
    theta, was_clipped = start, False
    for _ in range(epochs):
        ratio = ratios(theta)
        objective = torch.min(ratio * advantages, ratio.clamp(0.99, 1.01) * advantages).mean()
        was_clipped |= bool(((ratio - 1).abs() > 0.01).any())
        theta = theta + 0.2 * torch.autograd.grad(objective + 0.05 * policy(theta).entropy().mean(), theta)[0]
    assert was_clipped == (epochs > 1)
    assert_same_vector(change, (theta - start).detach().numpy(), 1e-4)


@pytest.mark.parametrize(("env", "activation"), CASES)
@pytest.mark.parametrize("algorithm", [sf.TRPO, sf.NPG])
def test_the_natural_step_solves_the_damped_fisher_system(env, activation, algorithm):
    agent = algorithm(
        env, activation=activation, target_kl=0.01, cg_damping=0.1, cg_max_steps=200, fisher_fraction=1, **RAW
    )
    theta, change, policy, ratios, advantages = one_update(agent, activation)
    gradient = torch.autograd.grad((ratios(theta) * advantages).mean(), theta)[0]

    def kl(parameters):
        return torch.distributions.kl_divergence(policy(theta.detach()), policy(parameters)).mean()

    fisher = torch.autograd.functional.hessian(kl, theta, vectorize=True)
    direction = torch.linalg.solve(fisher + 0.1 * torch.eye(len(theta)), gradient)
    record = agent.history[0]
    length = (2 * 0.01 / (direction @ fisher @ direction)).sqrt() * 0.8 ** (record.get("line_search_steps", 1) - 1)
    assert_same_vector(change, (length * direction).numpy(), 1e-3)
    assert record["kl"] == pytest.approx(kl(theta.detach() + torch.as_tensor(change)).item(), rel=1e-3)
