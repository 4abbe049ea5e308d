"""Tianshou's REINFORCE and natural gradient on CartPole."""

import gymnasium as gym
import torch
from tianshou.algorithm import NPG, Reinforce
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic
from tianshou.utils.torch_utils import policy_within_training_step
from timing import with_torch


def rate(algorithm, net_arch, n_envs, n_steps, **_):
    envs, batch = DummyVectorEnv([lambda: gym.make("CartPole-v1")] * n_envs), n_envs * n_steps

    def trunk():
        return Net(state_shape=4, hidden_sizes=net_arch, activation=torch.nn.Tanh)

    policy = ProbabilisticActorPolicy(
        actor=DiscreteActor(preprocess_net=trunk(), action_shape=2, softmax_output=False),
        dist_fn=lambda logits: torch.distributions.Categorical(logits=logits),
        action_space=gym.spaces.Discrete(2),
        action_scaling=False,
    )
    parts = {"policy": policy, "optim": AdamOptimizerFactory()}
    if algorithm == "NPG":
        parts |= {"critic": DiscreteCritic(preprocess_net=trunk()), "optim_critic_iters": 4, "max_batchsize": batch}
    learner = (NPG if algorithm == "NPG" else Reinforce)(**parts)
    collector = Collector(learner, envs, VectorReplayBuffer(batch, n_envs))
    collector.reset()

    def iterate():
        with policy_within_training_step(policy):
            collector.collect(n_step=batch)
            learner.update(collector.buffer, batch_size=None, repeat=1)
        collector.reset_buffer(keep_statistics=True)

    return batch / with_torch(iterate)
