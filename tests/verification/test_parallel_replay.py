"""Studies that are replayed in workers give the verdicts of studies that are replayed in turn."""

import shutil
import sys

import pytest
from support import ROOT, rewrite_checksums

from counterproof.formats import workers
from counterproof.publishing import freeze
from counterproof.verification import parallel_replay, studies, verify

pytestmark = pytest.mark.slow
NAMES = ("nih-reliance-answers", "nih-occlusion")


@pytest.fixture(scope="module")
def two_studies(tmp_path_factory):
    folders = [ROOT / "artifacts" / "studies" / name for name in NAMES]
    first, *rest = (path for folder in folders for path in (folder, *sorted(folder.glob("panel/*"))))
    return freeze(first, rest, output=tmp_path_factory.mktemp("parallel") / "bundle", iterations=50).path


def in_turn_and_in_parallel(bundle, monkeypatch):
    """Return both verdicts, and the studies that the second left to this process."""
    in_turn, replay, here = verify(bundle), studies.replay_study, []
    monkeypatch.setattr(parallel_replay, "_WORK_WORTH_WORKERS", 0)
    for module in (parallel_replay, workers):
        monkeypatch.setattr(module, "core_count", lambda: 2)
    monkeypatch.setattr(studies, "replay_study", lambda *given: here.append(given[1]) or replay(*given))
    return in_turn, verify(bundle), here


def test_a_changed_table_fails_and_only_its_study_is_replayed_again(two_studies, tmp_path, monkeypatch):
    bundle = shutil.copytree(two_studies, tmp_path / "bundle")
    table = bundle / "studies" / NAMES[0] / "table.json"
    table.write_text(table.read_text().replace('"n_sources": 30', '"n_sources": 31', 1))
    rewrite_checksums(bundle)

    in_turn, in_parallel, here = in_turn_and_in_parallel(bundle, monkeypatch)

    assert in_parallel == in_turn and not in_parallel.ok and here == [NAMES[0]]


def test_the_bytes_that_a_worker_replayed_are_held_to_the_manifest(two_studies, tmp_path, monkeypatch):
    bundle = shutil.copytree(two_studies, tmp_path / "bundle")
    table = bundle / "studies" / NAMES[0] / "table.json"
    table.write_text(table.read_text() + " ")

    in_turn, in_parallel, here = in_turn_and_in_parallel(bundle, monkeypatch)

    assert in_parallel == in_turn and here == []
    assert {check.name for check in in_parallel.checks if check.status == "failed"} >= {"layout"}


def test_with_no_processes_as_in_a_browser_the_studies_take_turns(two_studies, monkeypatch):
    monkeypatch.setattr(sys, "executable", "")

    in_turn, in_parallel, here = in_turn_and_in_parallel(two_studies, monkeypatch)

    assert in_parallel == in_turn and in_parallel.ok and sorted(here) == sorted(NAMES)
