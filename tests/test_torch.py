"""The user's own modules, and the built-in networks in PyTorch, on the CPU against the native path."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import surefoot as sf
import torch
from gymnasium import spaces
from helpers import Match, Spot
from modules import UPDATES, assert_same_step, first_step, mlp
from torch import nn


@pytest.mark.parametrize(("algorithm", "settings"), UPDATES)
@pytest.mark.parametrize(
    ("env", "network"),
    [
        ("Pendulum-v1", {}),
        ("CartPole-v1", {"net_arch": [100, 50, 25], "activation": "elu"}),
        (lambda: Spot((3, 21, 13)), {"conv_layers": [(5, 3, 2), (17, 2, 1)]}),
        (lambda: Spot((19, 26, 3), axis=0), {"conv_layers": [(33, 5, 3), (7, 1, 2)], "frame_stack": 2}),
        (lambda: Spot((37, 41)), {"policy": "nature_cnn", "normalize_observations": False}),
        (lambda: Spot((11, 9), np.float32), {"policy": "cnn", "activation": "tanh"}),
    ],
)
def test_a_device_takes_the_native_step_and_saves_an_ordinary_policy(algorithm, settings, env, network):
    native, placed = (
        algorithm(env, n_envs=2, n_steps=64, workers=0, device=device, **settings, **network)
        for device in (None, "cpu")
    )
    assert_same_step(first_step(native), first_step(placed))
    observations, _ = native.collect().observations, placed.collect()
    np.testing.assert_allclose(placed.value(observations), native.value(observations), rtol=0.02, atol=0.02)
    placed.save("policy.safetensors")
    np.testing.assert_array_equal(sf.load("policy.safetensors").parameters(), placed.parameters())


@pytest.mark.parametrize(("algorithm", "settings"), UPDATES)
def test_an_own_module_takes_the_native_step(algorithm, settings):
    # The two critics differ in their hidden layers, which must not reach the policy through the gradient's norm.
    module, settings = mlp(3, 1), settings | {"n_steps": 32, "max_grad_norm": None}
    native, own = algorithm("Pendulum-v1", **settings), algorithm("Pendulum-v1", policy=module, **settings)
    own.set_parameters(native.parameters())
    assert_same_step(first_step(native), first_step(own))
    np.testing.assert_array_equal(nn.utils.parameters_to_vector(module.parameters()).detach(), own.parameters()[:-1])


class Odd(nn.Module):
    """Has a random buffer, a frozen layer, dropout and batch statistics."""

    def __init__(self, outputs):
        super().__init__()
        self.register_buffer("mixer", torch.randn(3, 16))
        self.frozen = nn.Linear(16, 16).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(0.5), nn.Tanh(), nn.Linear(16, outputs))

    def forward(self, x):
        return self.rest(self.frozen(x @ self.mixer))


@pytest.mark.parametrize(
    ("algorithm", "settings"), [(sf.PPO, {"learning_rate": 0.01}), (sf.TRPO, {"learning_rate": 0.01})]
)
def test_own_modules_learn_save_and_resume(algorithm, settings):
    torch.manual_seed(0)
    policy, critic = Odd(3), Odd(1)
    frozen, untrained = policy.frozen.weight.clone(), critic.rest[3].weight.clone()
    agent = algorithm(Match, policy=policy, critic=critic, gamma=0.5, n_steps=32, out="run", **settings).learn(6000)
    assert sf.evaluate(agent, Match).mean == 8
    assert torch.equal(policy.frozen.weight, frozen)
    assert not torch.equal(critic.rest[3].weight, untrained)
    cues, actions = np.eye(3, dtype=np.float32), np.arange(3)
    for copy in (sf.load("run", policy=Odd(3)), pickle.loads(pickle.dumps(agent.policy))):
        np.testing.assert_array_equal(copy.log_prob(cues, actions), agent.log_prob(cues, actions))
    agent.close()
    with pytest.raises(ValueError, match="pass it again as `policy`"):
        sf.load("run")
    with pytest.raises(ValueError, match="pass it again as `critic`"):
        sf.resume("run", Match, policy=Odd(3))
    np.testing.assert_array_equal(sf.resume("run", Match, policy=Odd(3), critic=Odd(1)).value(cues), agent.value(cues))


def test_a_module_gets_observations_in_their_structure():
    class Mixed(Spot):
        def __init__(self):
            super().__init__((12, 14, 3))
            self.observation_space = spaces.Dict(
                flag=spaces.Discrete(4), pair=spaces.Tuple([self.observation_space, spaces.Box(0, 1, (2, 3))])
            )

    seen = []

    class Looks(nn.Linear):
        def forward(self, x):
            seen.append((x["flag"].shape, *(part.shape for part in x["pair"])))
            return super().forward(x["flag"])

    sf.PPO(Mixed, policy=Looks(4, 3))
    assert seen == [((2, 4), (2, 3, 12, 14), (2, 2, 3))]


def test_attention_takes_trust_region_steps():
    attention = nn.TransformerEncoderLayer(2, 2, 8, batch_first=True)
    module = nn.Sequential(nn.Unflatten(1, (2, 2)), attention, nn.Flatten(), nn.Linear(4, 2))
    assert sf.TRPO("CartPole-v1", policy=module, n_steps=32, cg_max_steps=3).learn(1).history[0]["accepted"]


def test_the_batch_goes_to_the_device_once_an_update(monkeypatch):
    from surefoot._torch.engine import Engine

    uploads, upload = [], Engine.upload
    monkeypatch.setattr(Engine, "upload", lambda self, *rows: uploads.append(rows[0]) or upload(self, *rows))
    agent = sf.TRPO("CartPole-v1", device="cpu")
    batch = agent.collect()
    uploads.clear()
    agent.update(batch)
    assert uploads == [len(batch)] * 2


def test_mistakes_are_named_and_a_failed_pass_changes_nothing():
    with pytest.raises(ValueError, match=r"must give \[2, 2\].*not \[2, 5\]"):
        sf.PPO("CartPole-v1", policy=mlp(4, 5))
    with pytest.raises(ValueError, match="device 'abacus'"):
        sf.PPO("CartPole-v1", device="abacus")
    with pytest.raises(ValueError, match="workers"):
        sf.PPO(Match, policy=mlp(3, 3), workers=2)

    class Picky(nn.Linear):
        def forward(self, x):
            if len(x) == 100:
                raise ZeroDivisionError("not a hundred")
            return super().forward(x)

    agent = sf.PPO("CartPole-v1", policy=Picky(4, 2), n_steps=25, batch_size=100)
    before = agent.parameters()
    with pytest.raises(ZeroDivisionError, match="not a hundred"):
        agent.learn(1)
    np.testing.assert_array_equal(agent.parameters(), before)


def test_torch_is_not_imported_unasked():
    code = "import sys, surefoot as sf; sf.PPO('CartPole-v1', device='auto').learn(1); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
