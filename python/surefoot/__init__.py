"""Fast policy-gradient reinforcement learning, from REINFORCE to TRPO and PPO."""

from surefoot._agent import Agent, Batch
from surefoot._algorithms import A2C, A3C, NPG, PPO, REINFORCE, TRPO, ActorCritic, PolicyGradient, resume
from surefoot._evaluation import Evaluation, evaluate
from surefoot._native import VERSION, SurefootError
from surefoot._policy import Policy, load

__version__ = VERSION

__all__ = [
    "A2C",
    "A3C",
    "NPG",
    "PPO",
    "REINFORCE",
    "TRPO",
    "ActorCritic",
    "Agent",
    "Batch",
    "Evaluation",
    "Policy",
    "PolicyGradient",
    "SurefootError",
    "evaluate",
    "load",
    "resume",
]
