"""Fast policy-gradient reinforcement learning, from REINFORCE to TRPO and PPO."""

from surefoot import _registration
from surefoot._agent import Agent, Batch
from surefoot._algorithms import A2C, A3C, NPG, PPO, REINFORCE, TRPO, ActorCritic, PolicyGradient, resume
from surefoot._atari import Atari
from surefoot._evaluation import Evaluation, analyze, evaluate, play
from surefoot._mdp import Analysis, Exact, FiniteMDP, Improvement, Solution
from surefoot._native import VERSION, SurefootError
from surefoot._policy import Policy, load
from surefoot._report import Checkup, Finding, Report, check, report
from surefoot._seeds import resume_seeds, train
from surefoot._tune.api import Tuning, tune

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
    "Checkup",
    "Evaluation",
    "Exact",
    "Finding",
    "FiniteMDP",
    "Improvement",
    "Policy",
    "PolicyGradient",
    "Report",
    "Solution",
    "SurefootError",
    "Tuning",
    "analyze",
    "check",
    "evaluate",
    "load",
    "play",
    "report",
    "resume",
    "resume_seeds",
    "train",
    "tune",
]
