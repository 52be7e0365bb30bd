"""The command for a missing extra works wherever the kit came from."""

import json
from importlib import metadata

import pytest

from counterproof.generation import extras

METADATA = """Name: counterproof
Requires-Dist: click>=8.2
Requires-Dist: openai>=3.0; extra == "openai"
Requires-Dist: counterproof[openai]; extra == "azure"
"""


def test_a_clone_names_the_packages_of_an_extra_and_of_those_that_it_includes():
    assert extras.install_command("vertex").startswith('pip install "anthropic>=')
    assert '"google-genai>=' in extras.install_command("vertex")


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///a/kit.whl", "archive_info": {}}, "file:///a/kit.whl"),
        ({"url": "file:///a/kit", "vcs_info": {"vcs": "git", "commit_id": "12ab"}}, "git+file:///a/kit@12ab"),
    ],
)
def test_an_installed_copy_needs_no_clone(tmp_path, monkeypatch, origin, source):
    (tmp_path / "METADATA").write_text(METADATA)
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(extras, "_PROJECT_FILE", tmp_path / "absent")
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.Distribution.at(tmp_path))

    assert extras.install_command("azure") == 'pip install "openai>=3.0"'
    assert extras.own_source() == source
