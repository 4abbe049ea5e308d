"""Real Ray. It runs only in namespaces of its own, which have no route out and end with everything in them."""

import subprocess
import sys
from pathlib import Path

import pytest

SEALED = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are Linux's")
@pytest.mark.timeout(400)
@pytest.mark.parametrize("scenario", ["on_one_machine", "on_three_nodes", "beside_others", "from_the_manual"])
def test_ray(scenario):
    script = Path(__file__).with_name("ray_scenarios.py")
    done = subprocess.run([*SEALED, sys.executable, script, scenario], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
