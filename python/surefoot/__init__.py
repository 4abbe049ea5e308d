"""Fast policy-gradient reinforcement learning, from REINFORCE to TRPO and PPO."""

from surefoot import _registration
from surefoot._agent import Agent, Batch
from surefoot._algorithms import A2C, A3C, NPG, PPO, REINFORCE, TRPO, ActorCritic, PolicyGradient, resume
from surefoot._atari import Atari
from surefoot._evaluation import Evaluation, analyze, evaluate
from surefoot._mdp import Analysis, Exact, FiniteMDP, Improvement, Solution
from surefoot._native import VERSION, SurefootError
from surefoot._policy import Policy, load

__version__ = VERSION

_registration.register()

__all__ = [
    "A2C",
    "A3C",
    "NPG",
    "PPO",
    "REINFORCE",
    "TRPO",
    "ActorCritic",
    "Agent",
    "Analysis",
    "Atari",
    "Batch",
    "Evaluation",
    "Exact",
    "FiniteMDP",
    "Improvement",
    "Policy",
    "PolicyGradient",
    "Solution",
    "SurefootError",
    "analyze",
    "evaluate",
    "load",
    "resume",
]
