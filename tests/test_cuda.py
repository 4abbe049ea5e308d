"""What only a GPU can show. These tests are skipped without one."""

import numpy as np
import pytest
import surefoot as sf
import torch
from helpers import Match, Spot
from modules import RECURRENT, UPDATES, Recurrent, assert_same_step, first_step, matmul_precision, mlp, precision_flags
from torch import nn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def tf32():
    with matmul_precision("high"):
        yield


@pytest.mark.parametrize(("algorithm", "settings"), UPDATES)
@pytest.mark.parametrize("kind", RECURRENT)
def test_recurrent_layers_take_the_step_that_they_take_on_the_cpu(algorithm, settings, kind):
    def step(device):
        torch.manual_seed(0)
        modules = {"policy": Recurrent(kind, 2), "critic": Recurrent(kind, 1)}
        return first_step(algorithm("CartPole-v1", n_steps=32, device=device, **modules, **settings))

    assert_same_step(step("cuda"), step("cpu"))
    assert torch.backends.cudnn.enabled


@pytest.mark.usefixtures("tf32")
@pytest.mark.parametrize("env", ["Pendulum-v1", lambda: Spot((4, 84, 84))])
def test_values_and_steps_are_those_of_float32_under_tf32_and_autocast(env):
    flags, settings = precision_flags(), {"n_envs": 2, "n_steps": 128, "workers": 0, **UPDATES[0][1]}
    native, placed = (sf.PPO(env, device=device, **settings) for device in (None, "cuda"))
    with torch.autocast("cuda"):
        step = first_step(placed)
    expected = first_step(native)
    assert np.linalg.norm(step - expected) < 1e-4 * np.linalg.norm(expected)
    assert precision_flags() == flags


@pytest.mark.usefixtures("tf32")
def test_a_row_has_the_same_probability_alone_and_in_a_batch():
    torch.manual_seed(0)
    layers = [nn.Conv2d(4, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(3)]
    agent = sf.PPO(lambda: Spot((4, 32, 32)), policy=nn.Sequential(*layers), device="cuda", workers=0, n_steps=32)
    batch = agent.collect()
    alone = [agent.log_prob(*pair) for pair in zip(batch.observations[:32], batch.actions, strict=False)]
    np.testing.assert_allclose(alone, batch.log_probs[:32], atol=2e-6, rtol=0)


def test_cuda_means_the_device_that_was_current_at_the_start():
    from surefoot._torch.device import pinned

    with torch.cuda.device(last := torch.cuda.device_count() - 1):
        assert pinned("cuda") == torch.device("cuda", last)


def test_a_module_on_the_gpu_learns_and_its_file_opens_on_the_cpu():
    def network(outputs, token):
        module = mlp(3, outputs)
        module.register_buffer("token", torch.tensor([token]))
        return module

    torch.manual_seed(0)
    modules = {"policy": network(3, 2**40 + 1).cuda(), "critic": network(1, 0).double().cuda()}
    with torch.cuda.stream(torch.cuda.Stream()):
        agent = sf.PPO(Match, gamma=0.5, n_steps=32, learning_rate=0.01, **modules).learn(3000)
    agent.save("policy.safetensors")
    assert sf.evaluate(sf.load("policy.safetensors", policy=(copy := network(3, 0))), Match).mean == 8
    assert copy.token.item() == 2**40 + 1


@pytest.mark.parametrize(("env", "is_used"), [("CartPole-v1", False), (lambda: Spot((4, 84, 84)), True)])
def test_auto_takes_the_gpu_for_large_networks_only(env, is_used):
    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    agent = sf.PPO(env, device="auto", n_envs=2, n_steps=64, workers=0)
    before = allocations()
    agent.learn(1)
    assert (allocations() > before) == is_used


@pytest.mark.parametrize(("width", "device"), [(64, "cpu"), (2048, "cuda")])
def test_auto_moves_only_a_large_module(width, device):
    seen, module = [], nn.Sequential(nn.Linear(4, width), nn.Linear(width, width), nn.Linear(width, 2))
    module.register_forward_hook(lambda _, inputs, outputs: seen.append(outputs.device.type))
    sf.PPO("CartPole-v1", policy=module, device="auto", n_steps=8).learn(1)
    assert (seen[-1], module[0].weight.device.type) == (device, "cpu")
