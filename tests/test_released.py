"""What released versions saved gives the same actions, opens whole, and trains on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import surefoot as sf
from released import RUNS, STEPS, actions, log_probs

FOLDERS = sorted((Path(__file__).parent / "saved").glob("*/*/"))
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")


def assert_acts_as_it_did(policy, folder):
    expected, env = json.loads((folder / "expected.json").read_text()), RUNS[folder.name][1]
    # 0.1.0 counted a module's buffers among the parameters.
    buffers = 0.5 + 2 + 7 if folder.name == "torch" else 0
    assert np.abs(policy.parameters()).sum() + buffers == pytest.approx(expected["parameters"], rel=1e-6)
    np.testing.assert_allclose(actions(policy, env), expected["actions"], rtol=1e-4, atol=1e-4)
    if "log_probs" in expected:
        np.testing.assert_allclose(log_probs(policy, env), expected["log_probs"], atol=1e-5)


def test_every_kind_of_run_is_there():
    assert {folder.name for folder in FOLDERS} == set(RUNS)


@each_folder
def test_a_policy_gives_the_same_actions_also_once_it_is_saved_again(folder):
    code = {name: value for name, value in RUNS[folder.name][3]().items() if name != "critic"}
    policy = sf.load(folder, **code)
    assert_acts_as_it_did(policy, folder)
    policy.save("again.safetensors")
    assert_acts_as_it_did(sf.load("again.safetensors", **code), folder)


@each_folder
@pytest.mark.filterwarnings("ignore:the environment has no snapshots")
def test_a_run_opens_whole_and_trains_on(folder):
    _, env, settings, code = RUNS[folder.name]
    shutil.copytree(folder, "run")
    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    with sf.resume("run", env, **code()) as agent:
        assert_acts_as_it_did(agent, folder)
        assert [record["steps"] for record in agent.history] == [record["steps"] for record in records]
        assert (agent.best_policy is not None) == ("eval_freq" in settings)
        before = agent.parameters()
        agent.learn(STEPS)
    assert agent.num_timesteps == records[-1]["steps"] + STEPS
    assert not np.array_equal(agent.parameters(), before)
    assert all(record["kl"] < 0.5 for record in agent.history[len(records) :])
    with sf.resume("run", env, **code()) as again:
        assert np.array_equal(again.parameters(), agent.parameters())
