"""The manual's examples run, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(console|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    """The lines after a prompt, with their continuations and here-documents."""
    pattern = r"^\$ (.*<<-? ?'?(\w+)'?.*\n(?:.*\n)*?\2$|(?:.*\\\n)*.*)"
    return [match[1] for match in re.finditer(pattern, block, re.MULTILINE)]


def is_plain_hcci(command):
    """Whether a shell would do no more than split it into the arguments of `hcci`."""
    unquoted = re.sub(r"'[^']*'", "", command)
    return command.startswith("hcci ") and not re.search(r"[|&;<>()$`*?\[{~]", unquoted)


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, hcci, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, block in examples(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        assert commands(block), f"a console block with no command:\n{block}"
        for command in commands(block):
            # The tutorial's commands each start a process. That would double the time of the others.
            if page.name == "tutorial.md" or not is_plain_hcci(command):
                done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
                assert done.returncode == 0, f"{command}\n{done.stderr}"
            else:
                done = hcci(*shlex.split(command.replace("\\\n", ""), comments=True)[1:])
                assert done.status == 0, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_heading(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_generated_reference_is_current():
    for name, text in runpy.run_path(ROOT / "docs" / "make_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run: python docs/make_reference.py"
