"""Reading the manual's code blocks, and running its shell lines with budgets that a test can afford."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from helpers import command

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
#: What makes a command short. It takes the place of any budget in the manual.
BRIEF = {
    "train": "--steps 1k",
    "resume": "--steps 5k",
    "tune": "--steps 1k --trials 1 --fresh-seeds 1",
    "analyze": "--steps 50k",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def at_root(*words):
    done = subprocess.run(words, cwd=ROOT, env=os.environ | {"DEV_BUILD": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_line(line):
    line = re.sub(r"--(steps|trials) \S+", "", line).replace("0-99", "0-1").replace(" 64 ", " 2 ")
    match shlex.split(line, comments=True):
        case ["surefoot", *words] | ["cargo", "run", "--release", "--", *words]:
            command(*words, *BRIEF.get(words[0], "").split())
        case ["cargo", "run", "--release", *words]:
            # With one package chosen, Cargo would compile it again for other features.
            assert at_root("cargo", "run", *(words[2:] if words[0] == "-p" else words))
        case ["pip", "install", target, *words]:
            # `scripts/check-installs` installs for real.
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert target in [".", *(f".[{extra}]" for extra in extras)]
            dry = ["--dry-run", "--no-deps", "--no-build-isolation"]
            assert "surefoot" in at_root(sys.executable, "-m", "pip", "install", *dry, target, *words).splitlines()[-1]
        case ["python", "benchmarks/speed"]:
            assert "x direct" in at_root(sys.executable, "benchmarks/speed", "exact", "--rows", "grid, 100 states")
        case words:
            assert words == ["scripts/test"], f"nothing runs `{line}`"


def run_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        run_line(line)
