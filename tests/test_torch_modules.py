"""Modules with any tensors, any last layer and any of PyTorch's global switches."""

import contextlib
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import surefoot as sf
import torch
from helpers import Match
from modules import RECURRENT, UPDATES, Recurrent, assert_same_step, first_step, matmul_precision, mlp, precision_flags
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:the environment has no snapshots")
CUES, ACTIONS = np.eye(3, dtype=np.float32), np.arange(3)
SMALL = {"n_envs": 2, "n_steps": 32, "workers": 0}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Kept(nn.Linear):
    """Has tensors that float32 cannot hold, which depend on `key` and reach its outputs."""

    def __init__(self, outputs, key):
        super().__init__(3, outputs)
        buffers = {
            "mask": torch.tensor([0, -torch.inf, torch.nan][:: 1 if key % 2 else -1]),
            "token": torch.tensor(2**40 + key),
            "flags": torch.tensor([True, key % 2 == 1]),
            "offset": torch.tensor([1e15 + key], dtype=torch.float64),
            "halves": torch.full((2, 2), key / 3, dtype=torch.bfloat16).T,
            "turns": torch.tensor([key + 1j / 3], dtype=torch.complex128),
            "graph": (key * torch.eye(3)).to_sparse(),
            "nothing": torch.empty(0, 2, dtype=torch.int16),
            "calls": torch.zeros(()),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.limit = nn.Parameter(torch.tensor([torch.inf, key]), requires_grad=False)
        self.third = nn.Parameter(torch.tensor(key / 3, dtype=torch.float64), requires_grad=False)

    def forward(self, x):
        self.calls += 1
        return super().forward(x * (self.token % 16) + (self.offset - 1e15).float() + self.calls)


def assert_same_tensors(module, expected):
    for name, tensor in expected.state_dict().items():
        torch.testing.assert_close(module.state_dict()[name], tensor, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("algorithm", [sf.PPO, sf.TRPO])
def test_tensors_of_any_type_and_value_are_kept_exactly(algorithm):
    policy, critic = Kept(3, 1), Kept(1, 3)
    with algorithm(Match, policy=policy, critic=critic, out="run", **SMALL) as agent:
        assert first_step(agent).any()
        agent.set_parameters(agent.parameters())
    assert (policy.token.item(), policy.offset.item(), policy.calls.item()) == (2**40 + 1, 1e15 + 1, 0)
    assert safetensors.torch.load_file("run/policy.safetensors")["module.token"].item() == 2**40 + 1
    loaded = sf.load("run", policy=(other := Kept(3, 4)))
    assert_same_tensors(other, policy)
    for copy in (loaded, pickle.loads(pickle.dumps(agent.policy))):
        np.testing.assert_array_equal(copy.log_prob(CUES, ACTIONS), agent.log_prob(CUES, ACTIONS))
    with sf.resume("run", Match, policy=Kept(3, 4), critic=(other := Kept(1, 6))) as resumed:
        assert_same_tensors(other, critic)
        np.testing.assert_array_equal(resumed.value(CUES), agent.value(CUES))
    with pytest.raises(OSError, match=r"no tensor `module.flags` of shape \[5\]"):
        sf.load("run", policy=Kept(3, 1).apply(lambda module: module.register_buffer("flags", torch.ones(5))))


def test_a_layer_that_was_saved_frozen_can_be_loaded_to_learn():
    policy = mlp(3, 3).double()
    policy[0].requires_grad_(False)
    sf.PPO(Match, policy=policy, **SMALL).save("policy.safetensors")
    sf.load("policy.safetensors", policy=(thawed := mlp(3, 3)))
    assert torch.equal(thawed[0].weight, policy[0].weight.float())


def test_lazy_layers_get_their_shapes_and_the_weights():
    def network():
        return nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.Tanh(), nn.LazyLinear(3))

    agent = sf.PPO(Match, policy=(policy := network()), **SMALL).learn(1)
    agent.save("policy.safetensors")
    sf.load("policy.safetensors", policy=(other := network()))
    assert_same_tensors(other, policy)
    np.testing.assert_array_equal(nn.utils.parameters_to_vector(other.parameters()).detach(), agent.parameters())
    assert (policy[1].training, policy[1].num_batches_tracked) == (True, 0)


@contextlib.contextmanager
def doubles_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


class Creating(nn.Linear):
    def forward(self, x):
        return super().forward(x @ torch.eye(3, dtype=self.weight.dtype if x.dtype == torch.float32 else None))


@pytest.mark.parametrize(("algorithm", "settings"), UPDATES)
@pytest.mark.parametrize(
    "switch", [doubles_by_default, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_global_switches_change_no_step(algorithm, settings, switch):
    def steps(context):
        torch.manual_seed(0)
        policy, critic = Creating(3, 1), mlp(3, 1)
        with context():
            own = {"policy": policy.to(torch.get_default_dtype()), "critic": critic.to(torch.get_default_dtype())}
            return [first_step(algorithm("Pendulum-v1", **SMALL, **settings, **it)) for it in (own, {"device": "cpu"})]

    for pair in zip(steps(contextlib.nullcontext), steps(switch), strict=True):
        assert_same_step(*pair)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_a_module_keeps_its_type_and_computes_in_float32_at_least(dtype):
    seen, policy = set(), mlp(3, 3).to(dtype)
    policy.register_forward_hook(lambda _, inputs, outputs: seen.add(outputs.dtype))
    assert first_step(sf.PPO(Match, policy=policy, **SMALL)).any()
    assert (policy[0].weight.dtype, seen) == (dtype, {torch.promote_types(dtype, torch.float32)})


def test_passes_use_full_precision_and_leave_the_flags_as_they_were():
    seen, policy = set(), mlp(3, 3)
    policy.register_forward_hook(lambda *_: seen.update(precision_flags()))
    with matmul_precision("medium"):
        before = precision_flags()
        sf.PPO(Match, policy=policy, **SMALL).learn(1)
        assert (seen, precision_flags(), torch.get_float32_matmul_precision()) == ({"ieee"}, before, "medium")
    # What inherited its precision still does.
    with torch.backends.flags(fp32_precision="tf32"):
        assert torch.backends.mkldnn.conv.fp32_precision == "tf32"


@pytest.mark.parametrize("kind", RECURRENT)
def test_recurrent_layers_take_trust_region_steps(kind):
    def step():
        torch.manual_seed(0)
        return first_step(sf.TRPO("CartPole-v1", policy=Recurrent(kind, 2), cg_max_steps=3, **SMALL))

    # Without oneDNN, each of them has a forward mode.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        expected = step()
    assert_same_step(step(), expected)


class Skipping(nn.Module):
    """Ends in a linear layer that gives only a part of its output."""

    def __init__(self):
        super().__init__()
        self.skip, self.rest = nn.Linear(3, 1, bias=False), mlp(3, 1)

    def forward(self, x):
        return self.skip(x) + self.rest(x)


CRITICS = {
    "linear": lambda: mlp(3, 1),
    "tanh": lambda: nn.Sequential(mlp(3, 1), nn.Tanh()),
    "softplus": lambda: nn.Sequential(mlp(3, 1), nn.Softplus()),
    "skip": Skipping,
}


class Paid(Match):
    """Pays `scale` times the cue's number and one more for the right action."""

    def __init__(self, scale):
        super().__init__(length=1)
        self.scale = scale

    def step(self, action):
        cue = self.cue
        observation, reward, *rest = super().step(action)
        return observation, self.scale * (cue + reward), *rest


@pytest.mark.parametrize(("critic", "scale"), list(zip(CRITICS, (1e-6, 1e9, 1e-6, 1e3), strict=True)))
def test_a_critic_learns_values_of_any_scale(critic, scale):
    settings = SMALL | {"n_steps": 64, "n_epochs": 4, "learning_rate": 0.01}
    agent = sf.PPO(lambda: Paid(scale), critic=CRITICS[critic](), **settings)
    assert not agent.value(CUES).any()
    np.testing.assert_allclose(agent.learn(4000).value(CUES) / scale, [1, 2, 3], atol=0.15)


@pytest.mark.parametrize("critic", CRITICS)
def test_a_new_scale_changes_no_value_and_resumes_exactly(critic):
    settings = SMALL | {"normalize_observations": False, "recenter_values": False, "learning_rate": 0.001}
    with sf.PPO(lambda: Paid(1e-3), critic=CRITICS[critic](), out="run", **settings) as agent:
        values = agent.learn(256).value(CUES)
    assert np.ptp(values) > 2e-5
    config = Path("run/config.toml")
    config.write_text(re.sub(r"(?m)^learning_rate = .*", "learning_rate = 0.0", config.read_text()))
    with sf.resume("run", lambda: Paid(1e-3), critic=CRITICS[critic]()) as resumed:
        np.testing.assert_array_equal(resumed.value(CUES), values)
        resumed.set_attr("scale", 1.0)
        np.testing.assert_allclose(resumed.learn(256).value(CUES), values, atol=2e-6)
