"""Torch modules and checks that the tests on the CPU and on a GPU share."""

import contextlib

import numpy as np
import surefoot as sf
import torch
from torch import nn

UPDATES = [(sf.PPO, {"optimizer": "sgd", "learning_rate": 0.1, "n_epochs": 2}), (sf.TRPO, {"cg_max_steps": 3})]
RECURRENT = [nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell]


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


class Recurrent(nn.Module):
    """Reads an observation as a sequence of numbers."""

    def __init__(self, kind, outputs):
        super().__init__()
        self.is_cell = issubclass(kind, nn.RNNCellBase)
        self.layer = kind(4, 8) if self.is_cell else kind(1, 8, num_layers=2, dropout=0.5, batch_first=True)
        self.head = nn.Linear(8, outputs)

    def forward(self, x):
        if self.is_cell:
            state = self.layer(x, self.layer(x))
            return self.head(state[0] if isinstance(state, tuple) else state)
        self.layer.flatten_parameters()
        return self.head(self.layer(x[..., None])[0][:, -1])


def first_step(agent):
    before = agent.parameters()
    return agent.learn(1).parameters() - before


def assert_same_step(a, b):
    assert np.linalg.norm(a) > 0
    assert np.linalg.norm(a - b) < 2e-3 * np.linalg.norm(a)


@contextlib.contextmanager
def matmul_precision(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def precision_flags():
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    owners = [torch.backends, torch.backends.cuda.matmul, cudnn, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv]
    return [owner.fp32_precision for owner in owners]
