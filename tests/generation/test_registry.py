"""The registry's table of models, and what it says of this environment."""

import json
import re
import sys

import pytest
from in_process import in_process
from support import ROOT, run

from counterproof.formats.errors import UsageError
from counterproof.generation.backends.base import ModelOptions
from counterproof.generation.registry import REGISTRY, LocalEntry, registry_model, survey

LOCAL = [entry for entry in REGISTRY.values() if isinstance(entry, LocalEntry)]
TRUST = {"trust_remote_code": True}


def prompt_of(key):
    return (ROOT / "prompts" / f"{key}-v1.txt").read_text().strip()


def loaded(key, folder, **options):
    return registry_model(key, str(folder), ModelOptions(**options)).load()


def install(monkeypatch, **versions):
    monkeypatch.setattr("counterproof.generation.versions._installed_version", versions.get)


def test_the_keys_are_shovirs_and_each_prompt_is_shipped():
    keys = "medgemma maira-2 cxrmateed nv-reason-cxr-3b chexone chexagent libra llavarad radialog gemini gpt54"
    models = {key: registry_model(key, None, ModelOptions()) for key in REGISTRY}

    assert list(models) == keys.split()
    assert [key for key, model in models.items() if not model.takes_prompt] == ["maira-2", "cxrmateed"]
    assert all(model.prompt == f"{key}-v1" and prompt_of(key) for key, model in models.items() if model.takes_prompt)


@pytest.mark.parametrize("entry", LOCAL, ids=lambda entry: entry.key)
def test_the_advised_requirements_file_meets_the_entrys_needs(entry, monkeypatch):
    text = (ROOT / "environments" / f"{entry.environment}.txt").read_text()
    listed = dict(re.findall(r"^([a-z][\w-]*)(?:==(\S+))?", text, re.MULTILINE))
    install(monkeypatch, **listed)

    assert [need.package for need in entry.needs if need.package not in listed] == []
    assert [need.unmet() for need in entry.needs if not need.own_file and need.unmet()] == []


def test_the_listing_fits_a_terminal_and_agrees_with_its_json():
    text, rows = in_process("models").stdout, json.loads(in_process("models", "--json").stdout)

    assert max(len(line) for line in text.splitlines() if not line.startswith("  run ")) <= 80
    assert [row["key"] for row in rows] == list(REGISTRY)
    for row in rows:
        assert f"{row['key']}: {'ready' if row['ready'] else 'not ready'}\n  id       {row['id']}\n" in text
        assert bool(row["commands"]) == bool(row["missing"]) != row["ready"]
        assert all(command in text for command in row["commands"])


@pytest.mark.slow
def test_the_listing_imports_no_model_library_and_opens_no_socket():
    code = (
        "import sys; from counterproof.cli.generate import models\n"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and sys.exit(event))\n"
        "models([], standalone_mode=False)\n"
        "sys.exit(' '.join({'torch', 'transformers', 'openai', 'google.genai'} & set(sys.modules)) or 0)"
    )
    done = run(sys.executable, "-c", code)

    assert (done.returncode, done.stderr) == (0, "")


def test_readiness_follows_the_installed_versions_and_keys(monkeypatch):
    install(monkeypatch, transformers="4.51.3", torch="2.7.1+cpu", torchvision="0.22.1", timm="1.0", openai="3.0.0")
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    missing = {each.entry.key: each.missing for each in survey()}
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")

    assert missing["maira-2"] == ("sentencepiece", "protobuf")
    assert missing["chexone"] == ("transformers>=4.56.1 (found 4.51.3)",)
    assert missing["gpt54"] == ("a usable OPENAI_API_KEY",)
    assert [each.entry.key for each in survey() if not each.missing] == ["medgemma", "cxrmateed", "gpt54"]


def test_the_wrong_transformers_is_refused_with_the_command_that_mends_it(monkeypatch, tmp_path):
    install(monkeypatch, transformers="4.3.9")

    with pytest.raises(UsageError) as refusal:
        loaded("chexagent", tmp_path, **TRUST)

    assert str(refusal.value).startswith("chexagent: needs transformers==4.39.* (found 4.3.9), torch, ")
    assert str(refusal.value).endswith(f'run: pip install "{ROOT}" -r "{ROOT}/environments/chexagent.txt"')


def test_an_unrelated_package_named_libra_is_told_from_the_real_one(monkeypatch, tmp_path):
    install(monkeypatch, transformers="4.51.3", torch="2.4.0")
    (tmp_path / "libra").mkdir()
    (tmp_path / "libra" / "__init__.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(UsageError, match="found another package of that name"):
        loaded("libra", tmp_path)
    (tmp_path / "libra" / "mm_utils.py").touch()
    assert [each.entry.key for each in survey() if "libra" in each.entry.id and not each.missing] == [
        "libra",
        "llavarad",
    ]


def test_a_hosted_entry_says_where_its_images_would_go(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    assert registry_model("gpt54", None, ModelOptions()).remote_host == "api.openai.com"
