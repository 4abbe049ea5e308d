"""The examples run, and so do the manual's blocks. Cargo runs those in Rust."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import surefoot as sf
from helpers import command

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


#: What makes a command short. It takes the place of any budget in the manual.
BRIEF = {"train": "--steps 1k", "tune": "--steps 1k --trials 1 --fresh-seeds 1", "analyze": "--steps 50k"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pages_with("python")
def test_python_blocks_run(page):
    for block in blocks(page, "python"):
        exec(block, {})


@pages_with("sh")
def test_commands_run(page):
    for line in re.findall(r"^(?:surefoot|cargo run --release --) (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        words = shlex.split(re.sub(r"--steps \S+", "", line), comments=True)
        command(*words, *BRIEF.get(words[0], "").split())


def test_toml_blocks_load():
    for name in ("settings", "finite-mdps", "tuning"):
        Path(f"{name}.toml").write_text(blocks(ROOT / f"docs/{name}.md", "toml")[0])
    assert command("train", "ppo", "planar/Hopper", "--config", "settings.toml", "--steps", "1")["steps"] > 0
    assert sf.FiniteMDP.load("finite-mdps.toml").solve().value
    assert "net_arch" in sf.tune("ppo", "CartPole-v1", steps=1, trials=1, fresh_seeds=1, space="tuning.toml").settings


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples_improve(example, capsys):
    runpy.run_path(str(example))
    scores = [float(score) for score in re.findall(r": (-?[\d.]+)", capsys.readouterr().out)]
    assert scores[-1] > scores[0] / 2


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
