"""The state that `predict` needs, and the random numbers of a policy's copies."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import surefoot as sf

OBSERVATION = np.zeros(3)


def sample(policy):
    return float(policy.predict(OBSERVATION)[0][0])


def test_single_frames_need_a_state_and_whole_stacks_do_not():
    agent, frame = sf.PPO("CartPole-v1", frame_stack=2), np.zeros(4)
    for frames, starts in [(frame, None), (np.zeros((3, 4)), None), (np.zeros((2, 4)), [True, False])]:
        with pytest.raises(TypeError, match="state=None"):
            agent.predict(frames, episode_start=starts)
    assert agent.predict(np.zeros((2, 4)))[1] is None
    assert agent.predict(frame, episode_start=True)[1].tolist() == agent.predict(frame, None)[1].tolist() == [0] * 8
    with pytest.raises(TypeError, match="the one that predict last returned"):
        agent.predict(frame, True)


def test_no_copy_repeats_another():
    agent = sf.PPO("Pendulum-v1", n_envs=1, n_steps=8, eval_freq=8, n_eval_episodes=1, log_std_init=-2).learn(8)
    agent.save("policy.safetensors")
    policy = agent.policy
    data = pickle.dumps(policy)
    ways = [
        lambda: agent.policy,
        lambda: agent.best_policy,
        lambda: copy.copy(policy),
        lambda: copy.deepcopy(copy.deepcopy(policy)),
        lambda: pickle.loads(data),
        lambda: sf.load("policy.safetensors"),
    ]
    samples = [sample(agent), sample(policy), *(sample(way()) for way in ways for _ in range(3))]
    assert len(set(samples)) == len(samples)


def test_one_seed_gives_the_same_samples():
    first, second = (sf.PPO("Pendulum-v1", seed=3, log_std_init=-2) for _ in range(2))
    assert sample(first.policy) == sample(second.policy)
    # Taking a copy does not move the original's stream.
    assert sample(first.policy) != sample(first) == sample(second)
    twins = first.policy, second.policy
    for twin in twins:
        twin.set_random_seed(5)
    assert sample(twins[0]) == sample(twins[1])


SCRIPT = """
import multiprocessing, numpy, surefoot

def show(policy=None):
    print((policy or surefoot.load("policy.safetensors")).predict(numpy.zeros(3))[0][0], flush=True)

if __name__ == "__main__":
    import sys
    policy = surefoot.load("policy.safetensors")
    for method in sys.argv[1:]:
        for arguments in [(policy,), ()]:
            child = multiprocessing.get_context(method).Process(target=show, args=arguments)
            child.start()
            child.join()
    show(policy)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_processes_repeat_neither_each_other_nor_their_parent_and_a_script_repeats_itself():
    sf.PPO("Pendulum-v1", log_std_init=-2).save("policy.safetensors")
    Path("script.py").write_text(SCRIPT)
    first, second = (
        subprocess.run([sys.executable, "script.py", *methods], capture_output=True, text=True).stdout.split()
        for methods in (["fork", "fork", "spawn"], ["fork"])
    )
    assert len(set(first)) == 7
    assert (first[0], first[-1]) == (second[0], second[-1])
