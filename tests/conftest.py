import signal

import gymnasium as gym
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The oldest supported Gymnasium has this task under its earlier id.
if "Taxi-v4" not in gym.registry:
    gym.register("Taxi-v4", gym.spec("Taxi-v3").entry_point, max_episode_steps=200)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Runs and MuJoCo's log go to the working folder."""
    monkeypatch.chdir(tmp_path)
