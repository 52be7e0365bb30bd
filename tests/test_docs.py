"""The README, the guides and the architecture page do what they say, and every link leads somewhere."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from in_process import in_process
from support import ROOT, run

GUIDES = ("README.md", "docs/reviewer.md", "docs/model-builder.md", "docs/author.md")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# `make test` is this very run, and test_packaging.py installs the kit for real.
ALREADY_DONE = ("make test", "make quick", "pip install")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # a `python:` model adds its folder
    for name in ("artifacts", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "reviewer_verify.py").symlink_to(ROOT / "reviewer_verify.py")
    return tmp_path


def run_commands(block, folder, guide):
    """The README starts the installed command. The guides have many more, so they share this process's imports."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for command in block.replace("\\\n", "").splitlines():
        if not command.startswith(ALREADY_DONE):
            program, *arguments = shlex.split(command, comments=True)
            if program == "counterproof" and guide != "README.md":
                done = in_process(*arguments)
            else:
                done = run("sh", "-c", command, cwd=folder, env=environment)
            assert done.returncode == command.endswith("# exits with 1"), f"{command}\n{done.stdout}{done.stderr}"
            printed += done.stdout
    return printed


@pytest.mark.parametrize("guide", GUIDES)
@pytest.mark.slow
def test_each_command_runs_and_prints_what_the_page_shows(guide, clone):
    text = (ROOT / guide).read_text(encoding="utf-8")
    if "ssh-keygen" in text and not shutil.which("ssh-keygen"):
        pytest.skip("ssh-keygen is not installed")
    blocks, printed = BLOCK.findall(text), ""
    assert {"sh", "text"} <= {language for language, _ in blocks} <= {"sh", "text", "python"}
    for language, block in blocks:
        if language == "sh":
            printed = run_commands(block, clone, guide)
        elif language == "python":
            assert run(sys.executable, "-c", block, cwd=clone).returncode == 0
        else:
            lines = iter(line.rstrip() for line in printed.splitlines())
            for shown in filter(lambda line: line != "...", block.splitlines()):
                assert shown in lines, printed


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []
    assert set(PAGES[1:]) <= {target for target, _ in links_of(PAGES[0])}


def test_pages_that_the_code_names_exist():
    sources = [path for path in ROOT.glob("[a-z]*/**/*.py") if path.relative_to(ROOT).parts[0] != "tests"]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
