"""The manual's code runs, its commands exist, and its links lead somewhere."""

import importlib
import re
import subprocess
import sys

import pytest

from support import ROOT
from support.fleet import SERVER
from tunefleet.cli import COMMANDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page):
    blocks = re.findall(r"(<!-- fragment -->\s*)?```python\n(.*?)```", page.read_text(), re.S)
    return [code for is_fragment, code in blocks if not is_fragment]


@pytest.mark.parametrize("page", [*filter(samples, PAGES)], ids=lambda page: page.name)
def test_a_pages_samples_run_in_order(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(samples(page)))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_every_link_has_its_page_and_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            text = target.read_text() if target.is_file() else ""
            headings = re.findall(r"^#+ (.*)", text, re.M)
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_every_flag_in_a_sample_command_exists():
    def flags(name):
        if name == "server":
            usage = subprocess.run([SERVER, "--help"], capture_output=True, text=True).stdout
            return usage + " --build-for"
        module = importlib.import_module(f"tunefleet.cli.{name}")
        return [flag for option in getattr(module, name).params for flag in option.opts]

    text = "".join(page.read_text() for page in PAGES)
    commands = re.findall(
        r"^tunefleet ([a-z]+)([^#\n]*)", "".join(re.findall(r"```sh(.*?)```", text, re.S)), re.M
    )
    assert len(commands) > 10
    assert {name for name, _ in commands} <= set(COMMANDS)
    used = {(name, flag) for name, rest in commands for flag in re.findall(r"--[a-z-]+", rest)}
    assert not [(name, flag) for name, flag in used if flag not in flags(name)]
