"""A seeded sample of the damage sweep, which `benchmarks/damage.py` runs whole."""

from functools import cache

import pytest
from damage_sweep import subjects
from damage_sweep.forgers import RESEALED, UNTOUCHED
from damage_sweep.kinds import KINDS
from damage_sweep.sweep import FALSE_PASS, TRACEBACK, UNSOUND_USE, sweep, sweep_archive

from counterproof.scoring import replay, verified
from counterproof.spinefairbench.panel import FrozenPanel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("damage")
    return cache(lambda name: subjects.build(name, scratch))


def faults_of(trials):
    return [(trial.kind, trial.level, trial.files, *fault) for trial in trials for fault in trial.faults]


@pytest.mark.parametrize("name", subjects.NAMES)
def test_no_damage_passes_falsely_or_raises(subject, name):
    *others, refrozen = KINDS
    kinds = [*others[subjects.NAMES.index(name) % 3 :: 3], refrozen]
    trials = list(sweep(subject(name), 1, kinds=kinds, use_every=0))
    assert faults_of(trials) == []
    assert {trial.kind for trial in trials} == set(kinds)
    assert all(trial.caught_by for trial in trials if trial.level == UNTOUCHED)
    # The last forger leaves no digest stale, or the replay would never be put to the test.
    assert not any(
        "checksums" in t.caught_by for t in trials if t.level == RESEALED and "SHA256SUMS.txt" not in t.files
    )
    assert all(trial.passed_as for trial in trials if trial.kind == refrozen and trial.level != UNTOUCHED)


def test_no_command_uses_a_damaged_bundle_and_a_zip_gets_the_folders_verdict(subject):
    kinds = ("a digit", "a removed model", "a lost or cut file")
    trials = list(sweep(subject("scores"), 1, kinds=kinds, zip_every=1, use_every=1))
    assert faults_of([*trials, *sweep_archive(subject("scores"), 20)]) == []
    assert any(trial.uses for trial in trials) and all(trial.is_zipped for trial in trials)


def raising(*arguments):
    raise KeyError("a fault in the verifier")


@pytest.mark.parametrize(
    ("name", "kind", "broken", "fault"),
    [
        ("scores", "an edited output", (replay, "_cell_differences", lambda *cells: ()), FALSE_PASS),
        ("scores", "an edited output", (replay, "disagreement", raising), TRACEBACK),
        ("scores", "an edited output", (verified, "_refuse", lambda *problems: None), UNSOUND_USE),
        (subjects.RELEASE, "a shifted frozen value", (FrozenPanel, "differences", lambda *cells: ()), FALSE_PASS),
    ],
)
def test_the_sweep_reports_a_verifier_that_was_broken_on_purpose(subject, monkeypatch, name, kind, broken, fault):
    monkeypatch.setattr(*broken)
    trials = sweep(subject(name), 5, kinds=[kind], zip_every=0, use_every=fault == UNSOUND_USE)
    assert any(found == fault for trial in trials for found, _ in trial.faults)
