"""Making edits with the real diffusers pipeline on random weights, and gating them."""

import csv
import math
import shutil
import statistics
import sys
from itertools import product

import numpy as np
import pytest

pytest.importorskip("diffusers")

import torch
from PIL import Image, PngImagePlugin
from safetensors.torch import load_file, save_file
from support import contents, load, run, sha256
from tiny_diffusion import film, tiny_pipeline, write_lora, write_lpips_weights

from counterproof.cli.commands import counterproof as commands
from counterproof.formats.errors import CounterproofError, InputError, UsageError
from counterproof.generation.counterfactual import lpips
from counterproof.generation.counterfactual.diffusion import DiffusionEditor, Lora
from counterproof.generation.counterfactual.edit_folder import TARGETS
from counterproof.generation.counterfactual.gate import Measurements, edge_preservation, ssim
from counterproof.generation.editing import EditSettings
from counterproof.generation.run_folders import lock_folder

pytestmark = pytest.mark.slow

ONE = ("--targets", "young_male")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Random LPIPS weights stand in for the published ones here, which nothing a user can give will do."""
    folder = tmp_path_factory.mktemp("weights")
    tiny_pipeline().save_pretrained(folder / "model")
    write_lora(folder).rename(folder / "lora.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        for name, file in zip(("ALEXNET", "HEADS"), write_lpips_weights(folder), strict=True):
            patch.setattr(lpips, name, getattr(lpips, name)._replace(sha256_start=sha256(file.read_bytes())))
        yield folder


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "images/a.png", film(1))
    return tmp_path / "images"


@pytest.fixture
def command(weights, tmp_path):
    def invoke(*arguments, output):
        gate = ("--alexnet", weights / "alexnet.pth", "--lpips-heads", weights / "heads.pth")
        commands.main(list(map(str, (*arguments, *gate, "--output", output))), standalone_mode=False)
        return tmp_path / output

    return invoke


@pytest.fixture
def edit(command, weights):
    small = ("--images", "images", "--model", weights / "model", "--size", 16, "--steps", 14)
    return lambda *options, output="out": command("edit", *small, *options, output=output)


@pytest.fixture
def gate(command, tmp_path):
    def invoke(rows, *options, patient="patient"):
        (tmp_path / "made.csv").write_text("\n".join([f"source_image,edited_image,edit,{patient}", *rows]))
        return command("gate", "--pairs", "made.csv", "--images", "images", *options, output="gated")

    return invoke


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def rows_of(folder):
    return list(csv.DictReader((folder / "pairs.csv").read_text(encoding="utf-8").splitlines()))


def picture(folder, source="a.png", target="young_male"):
    return np.array(Image.open(folder / "edits" / source / f"{target}.png"))


def test_four_edits_of_each_image_are_listed_with_their_measurements(edit, images, tmp_path, capsys):
    labelled = PngImagePlugin.PngInfo()
    labelled.add_text("PatientName", "Doe")
    save_image(images / "=b/é.png", film(2), pnginfo=labelled)
    (tmp_path / "patients.csv").write_text("source_image,patient\na,007\né.png,=1+1\nabsent.png,9\n", encoding="utf-8")

    out = edit("--patients", "patients.csv")

    rows = rows_of(out)
    assert ",".join(rows[0]) == "source_image,edited_image,edit,patient,passed_qc,ssim,edge_preservation,lpips,reason"
    assert [(row["source_image"], row["patient"], row["edit"]) for row in rows] == [
        (*source, target) for source in [("./=b/é.png", "'=1+1"), ("a.png", "007")] for target in TARGETS
    ]
    for row in rows:
        with Image.open(images / row["source_image"]) as source, Image.open(out / row["edited_image"]) as edited:
            assert (edited.size, edited.mode, edited.info) == (source.size, "L", {})
            assert float(row["ssim"]) == pytest.approx(plain_ssim(np.array(source) / 255, np.array(edited) / 255))
        assert float(row["lpips"]) > 0 and row["passed_qc"] == "false" and "ssim below 0.7" in row["reason"]
    assert len(set(contents(out / "edits").values())) == 8
    assert Image.open(out / "contact-sheet.png").width > 5 * 192
    assert "do not reproduce" in capsys.readouterr().out
    assert str(tmp_path.parent) not in (out / "edit-settings.json").read_text()


def test_the_defaults_are_the_studys_and_prompts_name_age_and_sex():
    settings = EditSettings()
    assert (settings.size, settings.steps, settings.guidance, settings.strength, settings.seed) == (
        512,
        50,
        5,
        0.15,
        42,
    )
    assert settings.prompt_for("elderly_female").endswith(" female patient, 75 years old")
    assert settings.prompt_for("young_male").endswith(" male patient, 25 years old")


def test_the_lora_the_seed_and_the_prompt_each_change_the_output(edit, weights):
    plain = picture(edit(*ONE))
    changes = {"lora": weights / "lora.safetensors", "seed": 1, "prompt": "{sex} {age}"}
    for name, value in changes.items():
        assert not np.array_equal(picture(edit(*ONE, f"--{name}", value, output=name)), plain), name


def test_the_mask_keeps_seven_tenths_of_the_source_and_changes_nothing_outside(edit, tmp_path):
    mask = np.full((48, 40), 127, np.uint8)
    mask[:, 10:] = 128
    save_image(tmp_path / "images/masks/a.png", mask)
    out = edit(*ONE, "--masks", "images/masks")
    shutil.rmtree(tmp_path / "images/masks")
    masked, free = picture(out), picture(edit(*ONE, output="free"))

    assert np.array_equal(masked[:, :10], free[:, :10])
    assert abs(masked - (0.7 * film(1) + 0.3 * free))[:, 10:].max() <= 0.5001
    assert [rows_of(folder)[0]["passed_qc"] for folder in (out, tmp_path / "free")] == ["true", "false"]


def test_a_study_is_made_from_the_pairs_that_passed(edit, images, tmp_path):
    save_image(images / "=b.png", film(2))
    save_image(images / "flat.png", np.full((20, 20), 9, np.uint8))
    for name in ("a.png", "=b.png", "flat.png"):
        save_image(tmp_path / "masks" / name, np.full((8, 8), 255, np.uint8))
    rows = rows_of(edit(*ONE, "--masks", "masks"))
    assert [row["passed_qc"] for row in rows] == ["true", "true", "false"]

    init = "init counterfactual --pairs out/pairs.csv --images images --output study"
    commands.main(init.split(), standalone_mode=False)

    study = (tmp_path / "study/study.json").read_text()
    for row in rows:
        for file in (images / row["source_image"], tmp_path / "out" / row["edited_image"]):
            assert (sha256(file.read_bytes()) in study) == (row["passed_qc"] == "true")


def test_an_edit_does_not_depend_on_what_was_edited_before_it(edit, images):
    alone = picture(edit(*ONE, output="alone"))
    save_image(images / "0.png", film(1))
    among_others = edit()
    assert np.array_equal(picture(among_others), alone)
    assert not np.array_equal(picture(among_others, "0.png"), alone)


def test_an_interrupted_run_resumes_to_the_same_files(edit, tmp_path, monkeypatch):
    whole, paint, calls = contents(edit(output="whole")), DiffusionEditor.edit, []

    def interrupted_once(*arguments, **settings):
        calls.append(arguments)
        if len(calls) == 3:
            raise UsageError("interrupted")
        return paint(*arguments, **settings)

    monkeypatch.setattr(DiffusionEditor, "edit", interrupted_once)
    with pytest.raises(UsageError, match="interrupted"):
        edit()
    assert not (tmp_path / "out/pairs.csv").exists()
    assert contents(edit()) == whole and len(calls) == 5


def test_a_resumed_run_names_what_has_changed_and_touches_nothing(edit, weights, images):
    before = contents(out := edit(*ONE))
    save_image(images / "a.png", film(5))
    with pytest.raises(UsageError, match=r"(?s)lora: was null.*strength: was 0.15, and is now 0.2.*a.png: the image"):
        edit(*ONE, "--strength", 0.2, "--lora", weights / "lora.safetensors")
    assert contents(out) == before


def test_a_second_run_is_locked_out(edit, tmp_path):
    with lock_folder(tmp_path / "out"), pytest.raises(UsageError, match="another run is writing"):
        edit()


@pytest.mark.parametrize(
    ("bias", "reason"), [(None, "safety checker"), (math.nan, "not finite"), (-100, "blank picture")]
)
def test_a_blanked_picture_fails_even_under_a_mask_that_would_hide_it(edit, tmp_path, bias, reason):
    pipeline = tiny_pipeline(flags_everything=bias is None)
    if bias is not None:
        pipeline.vae.decoder.conv_out.bias.data.fill_(bias)
    pipeline.save_pretrained("broken")
    save_image(tmp_path / "masks/a.png", np.full((8, 8), 255, np.uint8))
    options = (*ONE, "--model", "broken", "--masks", "masks")

    (row,) = rows_of(edit(*options))

    assert (row["passed_qc"], row["edited_image"], row["ssim"]) == ("false", "", "") and reason in row["reason"]
    if bias is None:
        assert rows_of(edit(*options, "--no-safety-checker"))[0]["passed_qc"] == "true"


def test_pickled_weights_are_refused(edit):
    tiny_pipeline().save_pretrained("pickled", safe_serialization=False)
    with pytest.raises(InputError, match="with safetensors weights"):
        edit("--model", "pickled")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--steps", 6), "leaves no step"),
        (("--strength", "nan"), "out of range"),
        (("--size", 20), "multiple of 8"),
        (("--prompt", "a film"), "Put {age} and {sex}"),
        (("--prompt", "x " * 80 + "{age} {sex}"), "could be cut off"),
        (("--targets", "old"), "Choose from elderly_female"),
        (("--lora-alpha", 8), "with --lora"),
        (("--lora", "images/a.png"), "not a whole safetensors file"),
        (("--revision", "main"), "has no revisions"),
        (("--masks", "black"), "protects nothing"),
        (("--masks", "others"), "has no mask for a.png"),
        (("--patients", "patients.csv"), "has no patient for a.png"),
        (("--images", "others"), "b.png: is not a whole"),
        (("--images", "."), "lies inside the input"),
    ],
)
def test_bad_input_is_explained(edit, tmp_path, options, message):
    save_image(tmp_path / "black/a.png", np.ones((8, 8), np.uint8))
    (tmp_path / "others").mkdir()
    (tmp_path / "others/b.png").write_text("not an image")
    (tmp_path / "patients.csv").write_text("source_image,patient\nb.png,1\n")
    with pytest.raises(CounterproofError, match=message):
        edit(*options)
    assert not list(tmp_path.glob("out/[!.]*"))


def merged(path, alpha=None):
    unet = tiny_pipeline().unet
    return Lora(path, alpha).merge_into({"unet": unet}), unet.state_dict()


def test_a_lora_in_any_spelling_is_merged_as_diffusers_merges_it(weights, tmp_path):
    pipeline = tiny_pipeline()
    pipeline.load_lora_weights(weights / "lora.safetensors")
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    tensors, kohya = load_file(weights / "lora.safetensors"), {}
    for name, tensor in tensors.items():
        layer, half = name.split(".lora_")
        layer = "lora_" + layer.replace(".", "_")
        kohya |= {f"{layer}.lora_{'down' if 'A' in half else 'up'}.weight": tensor, f"{layer}.alpha": torch.tensor(8)}
    save_file(kohya, "kohya.safetensors")
    save_file(
        {name.replace("unet.", "base_model.model."): t for name, t in tensors.items()}, "adapter_model.safetensors"
    )
    (tmp_path / "adapter_config.json").write_text('{"lora_alpha": 8}')

    for path in (weights / "lora.safetensors", *tmp_path.glob("*.safetensors")):
        identity, state = merged(path)
        assert (identity["layers"], identity["rank"], identity["alpha"]) == (len(tensors) // 2, [4], [8])
        torch.testing.assert_close(state, pipeline.unet.state_dict())


LAYER = "unet.mid_block.attentions.0.transformer_blocks.0.attn1.to_q"


def one_layer(folder, layer=LAYER, rank=64, width=16, value=0.5):
    halves = {"A": torch.ones(rank, width), "B": torch.full((16, rank), value)}
    save_file({f"{layer}.lora_{half}.weight": tensor for half, tensor in halves.items()}, folder / "one.safetensors")
    return folder / "one.safetensors"


def test_an_unrecorded_alpha_is_the_studys_at_the_studys_rank(tmp_path):
    assert merged(one_layer(tmp_path))[0]["alpha"] == [128]
    assert merged(one_layer(tmp_path), 64)[0]["alpha"] == [64]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"layer": "transformer.blocks.0.to_q"}, "2 of its 2 tensors match no layer"),
        ({"width": 32}, "do not fit"),
        ({"value": 0.0}, "changes no weight"),
        ({"value": math.nan}, "not finite"),
        ({"rank": 4}, "Give --lora-alpha"),
    ],
)
def test_a_lora_that_cannot_take_effect_is_an_error(tmp_path, fault, message):
    with pytest.raises(InputError, match=message):
        merged(one_layer(tmp_path, **fault))


def plain_ssim(source, edited):
    x, y = source.ravel().tolist(), edited.ravel().tolist()
    mx, my = statistics.fmean(x), statistics.fmean(y)
    covariance = statistics.fmean((a - mx) * (b - my) for a, b in zip(x, y, strict=True))
    spread = statistics.pvariance(x) + statistics.pvariance(y)
    return (2 * mx * my + 0.0001) * (2 * covariance + 0.0009) / ((mx**2 + my**2 + 0.0001) * (spread + 0.0009))


def plain_edges(grey):
    height, width = grey.shape
    magnitudes = {
        (y, x): math.hypot(
            grey[y + 1, x] - grey[y - 1, x] if 0 < y < height - 1 else 0,
            grey[y, x + 1] - grey[y, x - 1] if 0 < x < width - 1 else 0,
        )
        for y, x in product(range(height), range(width))
    }
    limit = statistics.fmean(magnitudes.values()) + statistics.pstdev(magnitudes.values())
    return {pixel for pixel, magnitude in magnitudes.items() if magnitude > limit and magnitude > 1e-6}


@pytest.mark.parametrize(("shift", "shape"), [(0, (48, 40)), (1, (48, 40)), (3, (48, 40)), (6, (17, 9)), (2, (30, 1))])
def test_ssim_and_edge_preservation_agree_with_plain_loops(shift, shape):
    source, edited = (film(seed, shape).astype(np.float32) / 255 for seed in (1, 1 + shift))
    near = {(y + dy, x + dx) for y, x in plain_edges(edited) for dy, dx in product((-1, 0, 1), repeat=2)}
    assert edge_preservation(source, edited) == len(plain_edges(source) & near) / len(plain_edges(source))
    assert ssim(source, edited) == pytest.approx(plain_ssim(source, edited), abs=1e-12)


def test_a_source_without_edges_loses_none_and_a_blank_edit_keeps_none():
    blank, source = np.zeros((48, 40), np.float32), film(1).astype(np.float32) / 255
    assert (edge_preservation(blank, source), edge_preservation(source, blank)) == (1, 0)
    assert edge_preservation(source * np.float32(1e-7), blank) == 1


def test_lpips_gives_what_the_lpips_package_gave_on_the_same_weights(weights):
    """The values are from lpips 0.1.4, with torch 2.7.1 and torchvision 0.22.0."""
    distance = lpips.Lpips(weights / "alexnet.pth", weights / "heads.pth", "cpu")
    for shape, expected in {(48, 40): 0.1581375897, (31, 31): 0.1354527175, (97, 130): 0.1936999857}.items():
        source, edited = (film(seed, shape).astype(np.float32) / 255 for seed in (1, 2))
        assert distance(source, edited) == pytest.approx(expected, abs=1e-6)
    assert math.isnan(distance(source[:30], edited[:30]))


@pytest.mark.parametrize(("name", "worse"), [("ssim", -1), ("edge_preservation", -1), ("lpips", 1)])
def test_a_measurement_passes_at_its_threshold_and_fails_past_it_or_when_missing(name, worse):
    limits = Measurements(0.70, 0.276, 0.40)
    assert limits.failures() == []
    for value in (math.nextafter(getattr(limits, name), worse), math.nan, math.inf, -math.inf):
        (reason,) = limits._replace(**{name: value}).failures()
        assert reason.startswith(name)


def test_the_gate_runs_alone_on_edits_made_elsewhere(gate, tmp_path):
    labelled = PngImagePlugin.PngInfo()
    labelled.add_text("prompt", "75 years old")
    save_image(tmp_path / "large.png", np.dstack([film(1).repeat(2, 0).repeat(2, 1)] * 3), pnginfo=labelled)
    save_image(tmp_path / "inverted.png", 255 - film(1))
    (tmp_path / "torn.png").write_bytes((tmp_path / "large.png").read_bytes()[:200])

    out = gate([f"a,{name}.png,{name},p1" for name in ("large", "inverted", "torn", "absent")])

    absent, inverted, large, torn = rows = rows_of(out)
    assert [row["passed_qc"] for row in rows] == ["false", "false", "true", "false"]
    assert "not found" in absent["reason"] and "cannot be read" in torn["reason"]
    assert float(inverted["ssim"]) < 0 and float(inverted["edge_preservation"]) == 1
    assert (large["source_image"], large["patient"]) == ("a.png", "p1")
    assert Image.open(out / large["edited_image"]).info == {}
    digest = load(out / "gate-settings.json")["gate"]["lpips_weights"]["alexnet_sha256"]
    assert digest == lpips.ALEXNET.sha256_start


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png,x.png,same,p1", "a second same edit"),
        ("a.png,x.png,other,p2", "a second patient"),
        ("a.png,x.png,../up,p1", "not the name of an edit"),
        ("b.png,x.png,same,p1", "b.png: is not in"),
        ("../made.csv,x.png,same,p1", "lies outside"),
    ],
)
def test_a_bad_table_of_pairs_is_explained(gate, tmp_path, row, message):
    with pytest.raises(InputError, match=f"made.csv, line 3: .*{message}"):
        gate(["a.png,x.png,same,p1", row])
    assert not (tmp_path / "gated").exists()


@pytest.fixture
def two_films_of_one_patient(images, tmp_path):
    save_image(images / "b.png", film(2))
    save_image(images / "c.png", film(3))
    return ["a.png,x.png,same,p1", "b.png,y.png,same,p1", "c.png,z.png,same,p2"]


@pytest.mark.parametrize("title", ["patient_id", "Subject ID", "MRN"])
def test_the_gate_keeps_the_patients_under_any_title_that_init_reads(gate, two_films_of_one_patient, title):
    out = gate(two_films_of_one_patient, patient=title)

    assert [row["patient"] for row in rows_of(out)] == ["p1", "p1", "p2"]


def test_the_gate_does_not_drop_a_column_that_may_be_the_patients(gate, two_films_of_one_patient):
    with pytest.raises(InputError, match="'study_id' puts the images in 2 groups"):
        gate(two_films_of_one_patient, patient="study_id")


def test_random_weights_never_pass_for_the_published_ones(weights):
    published = lpips.ALEXNET._replace(sha256_start="7be5be79")
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(InputError, match="is not torchvision's ImageNet AlexNet"),
    ):
        patch.setattr(lpips, "ALEXNET", published)
        lpips.Lpips(weights / "alexnet.pth", weights / "heads.pth", "cpu")
    with pytest.raises(InputError, match=r"is missing.*pip install --no-deps lpips"):
        lpips.Lpips(weights / "alexnet.pth", weights / "absent.pth", "cpu")


def test_a_plain_install_gates_without_lpips_and_is_told_of_the_extra(tmp_path):
    hide = "import sys; sys.modules.update(torch=None, diffusers=None)"
    plain = (sys.executable, "-c", f"{hide}; from counterproof.cli import main; sys.exit(main())")
    (tmp_path / "made.csv").write_text("source_image,edited_image,edit\na.png,images/a.png,same\n")

    gated = run(*plain, "gate", "--pairs", "made.csv", "--images", "images", "--output", "gated", "--without-lpips")
    edited = run(*plain, "edit", "--images", "images", "--model", "images", "--output", "out")

    (row,) = rows_of(tmp_path / "gated")
    assert "0 of 1 pair passed" in gated.stdout
    assert (row["passed_qc"], row["ssim"], row["lpips"], row["reason"]) == ("false", "1.0", "", "lpips not measured")
    assert edited.returncode == 2 and '"diffusers>=' in edited.stderr
