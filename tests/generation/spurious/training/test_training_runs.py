"""The grid: its submissions, resuming, shards, cached features, tuning and test-only runs."""

import shutil
import sys
from dataclasses import replace

import pytest

pytest.importorskip("torch")

from in_process import in_process
from support import edit_json, load, run
from training_support import QUICK, Listener, changed_study, design_of, plan_for, visible, write_study

from counterproof.cli.commands import counterproof as command_group
from counterproof.formats import InputError, UsageError
from counterproof.formats.submission import Slot, parse_submission
from counterproof.generation.job_arrays import Cluster
from counterproof.generation.run_folders import lock_folder
from counterproof.generation.spurious.training import ARCHITECTURES, tuning
from counterproof.generation.spurious.training.encoders import ImageEncoder
from counterproof.generation.spurious.training.run_folder import merge
from counterproof.generation.spurious.training.settings import load_settings, presets
from counterproof.generation.training import train, train_on_cluster, tune
from counterproof.publishing import freeze
from counterproof.scoring import score
from counterproof.verification import verify

pytestmark = pytest.mark.slow

RANDOM = ("augmentation=[rotate]", "lora_dropout=0.1", "epochs=1")
"""So that a cell that drew on another's random numbers would show."""
TUNING = (
    "tuning_epochs=1",
    "tuning_trials=3",
    "tuning_weight_trials=1",
    "tuning_alignment_trials=1",
    "cav_least_examples=2",
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    """All five architectures, trained by one command. Tests must not change it."""
    output = tmp_path_factory.mktemp("whole") / "run"
    train(plan_for(data, output, *RANDOM))
    return output


def invoke(*arguments):
    return command_group.main(list(map(str, arguments)), standalone_mode=False)


def test_each_architecture_gets_a_whole_submission_that_freezes_and_verifies(data, whole, tmp_path):
    design, files = design_of(data), [whole / name / "submission.json" for name in ARCHITECTURES]
    for name, file in zip(ARCHITECTURES, files, strict=True):
        submission = parse_submission(load(file), name)
        assert {*submission.outputs} == {
            Slot(each.name, str(t)) for each in design.test_set for t in design.conditions()
        }
        assert all(output.values.keys() == {"0", "1"} for output in submission.outputs.values())
        assert (submission.name, submission.inputs) == (f"{name} (tiny-random-clip)", design.inputs())
        assert submission.run["settings"]["epochs"] == 1 and {"torch", "peft"} <= submission.run["versions"].keys()
        assert not any(word in file.read_text() for word in (str(data), str(whole), "probabilities"))
    assert verify(freeze(data / "study", files, output=tmp_path / "bundle", iterations=100).path).ok


def test_a_holder_trains_the_same_model_from_a_bundle_that_withholds_the_names(data, whole, tmp_path):
    bundle = freeze(data / "study", [whole / "vlm"], output=tmp_path / "bundle", iterations=100).path
    (file,) = train(plan_for(data, tmp_path / "run", *RANDOM, study=bundle / "studies/small", architecture=["vlm"]))
    assert load(file)["results"] == load(whole / "vlm/submission.json")["results"]
    assert score(file, artifacts=bundle)["comparable"]


def test_a_cell_keeps_its_history_and_probabilities_and_says_which_concept_it_skipped(whole):
    result = load(whole / "mica/cells/p100-split1/result.json")
    assert [stage["stage"] for stage in result["training"]["history"]] == ["alignment", "classification"]
    assert [each["concept"] for each in result["training"]["concept_vectors"] if each.get("skipped")] == ["rare"]
    by_protocol = {}
    for entry in result["predictions"]:
        assert entry["probabilities"][entry["class"]] == max(entry["probabilities"])
        by_protocol.setdefault(entry["image"], set()).add(tuple(entry["probabilities"]))
    assert (len(by_protocol["36.png"]), len(by_protocol["38.png"])) == (1, 3), "only a marked image may differ"


def test_an_interrupted_run_resumes_to_the_same_files_in_any_order(data, whole, tmp_path):
    train(plan_for(data, tmp_path, *RANDOM, architecture=["mica", "pcbm"]))
    with pytest.raises(KeyboardInterrupt):
        train(plan_for(data, tmp_path, *RANDOM), Listener(stop_at=13))
    # As a kill between a cell's two files leaves it.
    (tmp_path / "mica/cells/p100-split0/result.json").unlink()
    train(plan_for(data, tmp_path, *RANDOM), listener := Listener())
    assert listener.steps == [*range(12, 21)] and visible(tmp_path) == visible(whole)


def test_changed_settings_are_refused_by_name(data, whole):
    with pytest.raises(UsageError, match=r"different run(.|\n)*head_rate was .*, and is now 0.5"):
        train(plan_for(data, whole, *RANDOM, "head_rate=0.5"))
    with pytest.raises(UsageError, match="--frozen was false, and is now true"):
        train(plan_for(data, whole, *RANDOM, frozen=True))


def test_a_second_writer_is_refused(data, tmp_path):
    with lock_folder(tmp_path), pytest.raises(UsageError, match="another run is writing here"):
        train(plan_for(data, tmp_path))


def test_a_run_that_diverged_at_once_can_be_tried_with_another_rate(data, tmp_path):
    with pytest.raises(UsageError, match="vlm at 0% on split 0: the loss was not finite"):
        train(plan_for(data, tmp_path, "head_rate=1e30", architecture=["vlm"], frozen=True))
    assert train(plan_for(data, tmp_path, architecture=["vlm"], frozen=True)) == [tmp_path / "vlm/submission.json"]


def test_shards_merge_to_the_files_of_one_run_and_gaps_are_named(data, whole, tmp_path):
    for number in (3, 1):
        assert train(plan_for(data, tmp_path / f"shards/{number}", *RANDOM, shard=f"{number}/3")) == []
    with pytest.raises(InputError, match="gap: shard 2/3 lacks 5 cells"):
        merge([tmp_path / "shards"], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()
    train(plan_for(data, tmp_path / "shards/2", *RANDOM, shard="2/3"))
    invoke("merge", tmp_path / "shards", "--output", tmp_path / "merged")
    assert visible(tmp_path / "merged") == visible(whole)
    edit_json(tmp_path / "shards/2/run.json", lambda described: described["settings"].update(seed=1))
    with pytest.raises(InputError, match="seed was 42, and is now 1"):
        merge([tmp_path / "shards"], tmp_path / "other")


def test_a_job_array_gives_the_files_of_one_run(data, tmp_path):
    options = {"architecture": ["vlm"], "frozen": True}
    train(plan_for(data, tmp_path / "whole", **options))
    cluster = Cluster(tmp_path / "array/slurm", "local")
    train_on_cluster(plan_for(data, tmp_path / "array", **options), 1, cluster, Listener())
    assert visible(tmp_path / "array") == visible(tmp_path / "whole")


def test_a_frozen_grid_encodes_each_distinct_picture_once_over_all_shards(data, tmp_path, monkeypatch):
    encoded, pooled = [], ImageEncoder.pooled

    def counting(encoder, pixels):
        encoded.extend(picture.numpy().tobytes() for picture in pixels if picture.any())
        return pooled(encoder, pixels)

    monkeypatch.setattr(ImageEncoder, "pooled", counting)
    for number in (1, 2):
        train(plan_for(data, tmp_path / str(number), frozen=True, shard=f"{number}/2"))
    # Every image clean, two thirds of them marked, and the 8 marked test images inverted.
    assert len(encoded) == len(set(encoded)) == 48 + 32 + 8
    next(tmp_path.glob(".features/*/000003.safetensors")).write_bytes(b"torn")
    train(plan_for(data, tmp_path / "3", frozen=True, feature_cache=tmp_path / ".features"))
    assert len(encoded) == 88 + 8
    merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")
    assert visible(tmp_path / "merged") == visible(tmp_path / "3")
    assert load(tmp_path / "3/mica/submission.json")["model"]["name"] == "mica (tiny-random-clip, frozen, stage 2 only)"


def test_saved_weights_give_the_same_predictions_without_training(data, whole, tmp_path, monkeypatch):
    monkeypatch.delattr("torch.optim.AdamW")
    train(plan_for(data, tmp_path, test_only=whole))
    assert {name for name, held in visible(whole).items() if visible(tmp_path)[name] != held} == {"run.json"}


def test_a_retest_takes_other_test_images_but_no_other_training_images(data, whole, tmp_path):
    fewer = changed_study(data, tmp_path / "a", lambda design: replace(design, examples=design.examples[:-2]))
    (file,) = train(plan_for(data, tmp_path / "run", test_only=whole, study=fewer, architecture=["pcbm"]))
    assert len(load(file)["results"]) == 10 * 6
    other = changed_study(data, tmp_path / "b", lambda design: replace(design, examples=design.examples[2:]))
    with pytest.raises(UsageError, match="was trained on other images"):
        train(plan_for(data, tmp_path / "refused", test_only=whole, study=other))


def test_damaged_weights_are_not_tested(data, whole, tmp_path):
    copy = shutil.copytree(whole, tmp_path / "copy")
    shutil.copy(copy / "vlm/cells/p000-split1/weights.safetensors", copy / "vlm/cells/p000-split0")
    with pytest.raises(InputError, match="is not the file that training wrote"):
        train(plan_for(data, tmp_path / "run", test_only=copy, architecture=["vlm"]))


def test_tuning_resumes_and_is_scored_on_clean_patients_that_nothing_else_uses(data, tmp_path, monkeypatch):
    scored, train_model = [], tuning.train_model

    def watched(architecture, shared, job):
        classifier, record = train_model(architecture, shared, job)
        logits, used = classifier.logits, {picture.example.source for picture in (*job.training, *job.validation)}
        classifier.logits = lambda pictures: scored.append((pictures, used)) or logits(pictures)
        return classifier, record

    monkeypatch.setattr(tuning, "train_model", watched)
    tuned = tune(plan_for(data, tmp_path / "whole", *TUNING))
    assert len(scored) == 2 * (3 + 1 + 1 + 1)
    assert all(each.roles and not marks and each.source not in used for shown, used in scored for each, marks in shown)
    with pytest.raises(KeyboardInterrupt):
        tune(plan_for(data, tmp_path / "broken", *TUNING), Listener(stop_at=2))
    tune(plan_for(data, tmp_path / "broken", *TUNING))
    assert visible(tmp_path / "broken") == visible(tmp_path / "whole") and len(scored) == 24

    trials, settings = load(tuned.with_name("trials.json")), load_settings("general", tuned)
    assert len({str(trial["values"]) for trial in trials["shared"]}) == 3 and settings.epochs == 2
    for listed in trials.values():
        assert max(listed, key=lambda trial: sum(trial["scores"]))["values"].items() <= settings.to_json().items()


def test_flags_override_a_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "mine.toml").write_text("epochs = 3\nlora_rank = 4\n[search]\nhead_rate = [0.1]\n")
    settings = load_settings("mammography", tmp_path / "mine.toml", ["epochs=5", "search.lora_rank=[2, 4]"])
    assert (settings.epochs, settings.lora_rank, settings.batch_size, settings.weight_decay) == (5, 4, 8, 1e-3)
    assert [settings.search[key] for key in ("head_rate", "lora_rank", "lora_dropout")] == [[0.1], [2, 4], [0.1, 0.2]]
    assert all(load_settings(name).to_json(tuning=True).keys() == presets()["general"].keys() for name in presets())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch=3", "'epoch' is not a setting. Did you mean epochs"),
        ("epochs=0", "--set, at epochs: must be a whole number from 1"),
        ("head_rate=nan", "must be a number"),
        ("augmentation=[spin]", "must be one of rotate"),
        ("search.seed=[1]", "unknown key 'seed'"),
        ("search.head_rate={low=2,high=1}", "0 < low < high"),
        ("epochs", "must be KEY=VALUE"),
        ("lora_targets=[c_fc]", "no layer that can be adapted is named c_fc"),
        ("cav_least_examples=99", "every concept has under 99"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_written(data, tmp_path, change, message):
    with pytest.raises((InputError, UsageError), match=message):
        train(plan_for(data, tmp_path / "run", change))
    assert not (tmp_path / "run").exists()


def test_a_study_without_concepts_trains_the_baselines_only(data, tmp_path, capsys):
    def without_concepts(design):
        return replace(design, concepts=(), examples=tuple(replace(each, concepts="") for each in design.examples))

    study = changed_study(data, tmp_path / "study", without_concepts)
    command = ["train", "--study", study, "--images", data / "images", "--backbone", "tiny-random-clip", "--frozen"]
    command += ["--output", tmp_path / "run", *(f"--set={change}" for change in QUICK)]
    with pytest.raises(UsageError, match="has no concepts, which multitask, pcbm, mica cannot do without"):
        invoke(*command)
    invoke(*command, "--architecture", "vlm,non-vlm")
    assert capsys.readouterr().out.count("submission.json") == 2


def test_a_missing_extra_gets_the_install_command_and_help_needs_none():
    script = "import sys; sys.modules['torch'] = None; from counterproof.cli import main; sys.exit(main())"
    done = run(sys.executable, "-c", script, "train", "--study", "a", "--output", "b")
    assert done.returncode == 2 and 'pip install "optuna>=' in done.stderr
    assert "--slurm-option" in run(sys.executable, "-c", script, "train", "--help").stdout


def test_an_unknown_architecture_is_a_usage_error():
    done = in_process("train", "--study", "a", "--output", "b", "--architecture", "vlm,cbm")
    assert done.returncode == 2 and "--architecture cbm: is not known" in done.stderr
