"""`init spurious` and `perturb`. Every dataset here is invented, those in FGADR's and EMBED's layouts too."""

import csv
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from counterproof.cli.init import init
from counterproof.cli.perturb import perturb
from counterproof.formats.errors import CounterproofError, InputError, UsageError
from counterproof.formats.spurious import TRAIN, VALIDATION, condition_named, parse_design
from counterproof.formats.strict_json import content_digest
from counterproof.formats.study import read_study
from counterproof.generation.spurious.datasets import Columns, read_class_folders, read_dataset
from counterproof.generation.spurious.embed import read_lesion_mask
from counterproof.generation.spurious.pictures import SpuriousPictures


def run(command, *arguments):
    return " ".join(CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output.split())


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")


class Data:
    def __init__(self, folder):
        self.folder, self.images, self.study = folder, folder / "images", folder / "study"
        self._random = np.random.default_rng(0)

    def image(self, name):
        save(self.images / name, self._random.integers(60, 160, (24, 16), np.uint8))
        return name

    def rows(self, count=40):
        """Two classes, and two images of each patient."""
        labels = ["benign", "benign", "malignant", "malignant"] * count
        return [
            {"image": self.image(f"{labels[n]}/{n}.png"), "label": labels[n], "patient": f"p{n // 2}"}
            for n in range(count)
        ]

    def init(self, rows=None, *options):
        shutil.rmtree(self.study, ignore_errors=True)
        if rows:
            with (self.folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
            options = ("--annotations", self.folder / "labels.csv", *options)
        return run(init, "spurious", "--images", self.images, "--output", self.study, *options)

    @property
    def design(self):
        return parse_design(read_study(self.study))

    def example(self, ending):
        return next(example for example in self.design.examples if example.name.endswith(ending))

    def caption(self, ending):
        return SpuriousPictures(self.study, self.images).caption(self.example(ending))


@pytest.fixture
def data(tmp_path):
    return Data(tmp_path)


@pytest.mark.slow
def test_phantoms_are_the_same_everywhere_and_need_no_images(tmp_path):
    said = run(init, "spurious", "--phantoms", "--output", tmp_path / "study")
    pictures = SpuriousPictures(tmp_path / "study", None)
    design = pictures.design

    assert "phantom-spurious" in said and "450 images from 360 patients" in said and "synthetic" in said
    assert content_digest(design.to_json()) == "deb078a8bbe69e6d315f6566181ba902b11fda2c8c113b453cb896482928fa7e"
    for example in design.test_set:
        red, green, blue = pictures.clean(example).transpose(2, 0, 1)
        shows_yellow = ((red > 240) & (green > 215) & (blue < 90)).any()
        assert shows_yellow == (example.concepts[0] == "1") == ("exudates" in pictures.caption(example))


def test_splits_are_stratified_keep_patients_whole_and_differ(data):
    data.init(data.rows(100))
    design = data.design

    assert Counter(example.label for example in design.test_set) == {0: 10, 1: 10}
    for split in design.splits:
        assert Counter(example.label for example in design.part(split, VALIDATION)) == {0: 8, 1: 8}
    assert len({(example.source, example.roles) for example in design.examples}) == 50
    assert len({tuple(design.part(split, TRAIN)) for split in design.splits}) == 5


def test_the_seed_decides_the_study_and_row_order_does_not(data):
    rows = data.rows()
    data.init(rows)
    first = data.design
    data.init(rows[::-1])
    assert data.design == first
    data.init(rows, "--seed", 1)
    assert data.design.test_set != first.test_set


def test_identical_files_join_their_patients(data):
    rows = data.rows()
    shutil.copy(data.images / "benign/0.png", data.images / "malignant/2.png")
    shutil.copy(data.images / "malignant/3.png", data.images / "benign/4.png")

    said = data.init(rows)

    assert {data.example(f"/{n}.png").source for n in range(6)} == {"p0"}
    assert "different labels: benign/0.png = malignant/2.png" in said


def test_a_test_column_is_obeyed_and_its_leaks_are_named(data):
    rows = [{**row, "split": "test" if n < 4 else "train"} for n, row in enumerate(data.rows())]
    data.init(rows)
    assert {example.source for example in data.design.test_set} == {"p0", "p1"}

    with pytest.raises(InputError, match=r"benign/1.png and benign/0.png \(the patient p0\)"):
        data.init([rows[0], {**rows[1], "split": "val"}, *rows[2:]])
    shutil.copy(data.images / "benign/0.png", data.images / "benign/8.png")
    with pytest.raises(InputError, match=r"benign/8.png and benign/0.png \(linked by identical files\)"):
        data.init(rows)
    assert not data.study.exists()


def test_a_class_needs_three_patients(data):
    rows = data.rows()
    rare = [{"image": data.image(f"rare/{n}.png"), "label": "rare", "patient": f"r{n}"} for n in range(3)]
    assert "rare: 1 training, 1 validation, 1 test" in data.init(rows + rare)
    with pytest.raises(InputError, match=r"'rare' \(2 images from 2 patients\)"):
        data.init(rows + rare[:2])
    assert "Dropped 2 images of rare" in data.init(rows + rare[:2], "--classes", "malignant,benign")
    assert data.design.classes == ("malignant", "benign")


def test_columns_can_be_named_and_what_is_dropped_is_counted(data):
    rows = [
        {"path": row["image"], "grade": 9.0 + n // 2 % 2, "group": row["patient"], "cyst": ["yes", "0", ""][n % 3]}
        for n, row in enumerate(data.rows())
    ]
    rows[-1]["grade"] = "NA"
    options = ("--label-column", "grade", "--patient-column", "group", "--concept-columns", "cyst")

    said = data.init([*rows, rows[0]], *options)

    assert data.design.classes == ("9", "10")
    assert [data.example(f"/{n}.png").concepts for n in range(3)] == ["1", "0", "?"]
    assert "Dropped 1 row with no label" in said and "Dropped 1 repeated row" in said


def test_concepts_may_be_listed_in_one_column(data):
    data.init([{**row, "concepts": "" if n else "Shadow; cyst"} for n, row in enumerate(data.rows())])
    assert [data.caption(f"/{n}.png") for n in range(2)] == ["Findings: cyst, shadow.", "Findings: none."]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "benign."}, "classes 'benign' and 'benign.'"),
        ({"patient": "P0"}, "patients 'P0' and 'p0'"),
        ({"patient": "NA"}, "line 2: gives no patient"),
        ({"image": "../a.png"}, "line 2: .* leaves the root"),
        ({"image": "absent.png"}, "absent.png: is not in"),
        ({"image": "malignant/2.png"}, "line 4: describes malignant/2.png differently from .* line 2"),
        ({"has_cyst": "maybe"}, "line 2, column 'has_cyst': 'maybe' is neither"),
        ({"Has Cyst": "2"}, "line 2, column 'Has Cyst'"),
        ({"split": "3"}, "line 2, column 'split'"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(data, change, message):
    first, *rest = data.rows(12)
    with pytest.raises(InputError, match=message):
        data.init([first | change, *rest])


@pytest.mark.parametrize(
    "options",
    [("--kinds", "dots,smudge"), ("--classes", "benign,other"), ("--patient-column", "id"), ("--phantoms",)],
)
def test_options_that_cannot_be_met_are_refused(data, options):
    data.rows(12)
    with pytest.raises(UsageError, match=r"--kinds|--classes|--annotations|--images"):
        data.init(None, *options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("sep=;\n", "is empty"),
        ("image,label\n", "no rows"),
        ("a.png,x\nb.png,y\n", "no column 'image'"),
    ],
)
def test_a_table_without_rows_or_header_is_refused(data, text, message):
    data.rows(4)
    (data.folder / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        data.init(None, "--annotations", data.folder / "labels.csv")


def test_a_folder_for_each_class_leaves_out_masks_and_clutter(data):
    data.rows()
    for name in ("benign/0_mask.png", "benign/._0.png", "loose.png", "benign/notes.txt"):
        data.image(name)

    said = data.init()

    assert data.design.classes == ("benign", "malignant") and len(data.design.examples) == 40
    assert "1 file named as a mask" in said and "No patients are named" in said


def test_class_folders_under_train_and_test_fix_the_test_set(data):
    names = [data.image(f"{part}/{label}/{n}.png") for part in ("test", "train") for label in "ab" for n in range(3)]
    data.init()
    assert [example.name for example in data.design.test_set] == names[:6]


def test_changed_images_and_captions_are_refused_and_withheld_captions_are_replaced(data):
    data.init([{**row, "caption": "A round mass.", "has_mass": 1} for row in data.rows()])
    assert data.caption("/0.png") == "A round mass." and "round" not in (data.study / "study.json").read_text()

    (data.study / "captions.json").write_text("{}")
    with pytest.raises(InputError, match=r"captions\.json: is not the file"):
        data.caption("/0.png")
    (data.study / "captions.json").unlink()
    assert data.caption("/0.png") == "Findings: mass."
    data.image("benign/1.png")
    with pytest.raises(InputError, match=r"1\.png: is not the image"):
        SpuriousPictures(data.study, data.images)


def test_fgadr_concepts_come_from_its_masks(data):
    lines = [f"{data.image(f'Original_Images/{n:04}_1.png').partition('/')[2]},{n % 5}\r\n" for n in range(20)]
    (data.images / "DR_Seg_Grading_Label.csv").write_text("".join(lines))
    for lesion, level in (("HardExudate", 255), ("Hemohedge", 0), ("IRMA", 1)):
        save(data.images / f"{lesion}_Masks/0001_1.png", np.full((24, 16), level, np.uint8))

    said = data.init()

    assert (data.example("0001_1.png").label, data.example("0001_1.png").concepts) == (1, "101")
    assert data.caption("0001_1.png") == "眼底所见 硬性渗出 视网膜内微血管异常"
    assert data.caption("0000_1.png") == "眼底所见 无明显异常"
    assert data.design.same[4] == ("blur", "dots") and "Left out the concept microaneurysms" in said


def embed_rows(data):
    blank = ("mass_shape", "mass_margin", "asymmetry_type", "associated_features", "calcification_morphology")
    return [
        {
            **dict.fromkeys(blank, ""),
            "image_id": n,
            "acc_anon": 900 + n,
            "empi_anon": 100 + n // 2,
            "laterality": "L",
            "view_position": "CC",
            "anon_dicom_path": f"/mnt/embed/{data.image(f'cohort_1/{n}/1.2.{n}.png').removesuffix('png')}dcm",
            "birads_image": n // 2 % 6,
            "breast_density": "B",
            "asymmetry": "No",
            "calcifications": "No",
        }
        for n in range(36)
    ]


def test_embed_gives_nine_concepts_captions_patients_and_masks(data):
    nrrd = pytest.importorskip("nrrd")
    rows = embed_rows(data)
    rows[8] |= {"mass_margin": "{'Mass1': 'Spiculated', 'Mass2': nan}", "mass_shape": "{'Mass1': 'Irregular'}"}
    rows[8] |= {"asymmetry": "Yes", "asymmetry_type": "['Focal']", "associated_features": "['Calcifications']"}
    rows[4] |= {"mass_margin": "{1: 'Circumscribed'}", "breast_density": "", "asymmetry_type": "['Focal']"}
    rows[4] |= {"calcifications": "yes", "calcification_morphology": "Typically Benign"}
    segments = np.zeros((2, 16, 24, 1), np.uint8)
    segments[0, 3, 20] = segments[1, 5, 1] = 1
    (data.folder / "masks/908").mkdir(parents=True)
    nrrd.write(str(data.folder / "masks/908/LCC_Segmentations.seg.nrrd"), segments)

    said = data.init(rows, "--masks", data.folder / "masks")

    assert "Dropped 6 rows of BI-RADS 0" in said and "30 images from 15 patients" in said
    assert [(each.label, each.concepts) for each in map(data.example, (".2.2", ".2.4", ".2.8"))] == [
        (0, "000100000"),
        (1, "11????000"),
        (2, "000100111"),
    ]
    assert data.caption(".2.8").startswith("Mammogram of the left breast, showing a mass (shape irregular, margin spic")
    assert np.argwhere(Image.open(data.study / "masks/cohort_1/8/1.2.8.png")).tolist() == [[1, 5], [20, 3]]


def test_embed_without_a_column_of_patients_takes_them_from_the_paths(data):
    rows = [{key: value for key, value in row.items() if key != "empi_anon"} for row in embed_rows(data)]
    assert "The patient is the folder under the cohort's" in data.init(rows)
    assert data.example(".2.8").source == "8"
    with pytest.raises(InputError, match="Add the column empi_anon"):
        data.init([row | {"anon_dicom_path": ""} for row in rows])
    with pytest.raises(InputError, match="line 4, column 'mass_margin'"):
        data.init([*rows[:2], rows[2] | {"mass_margin": "{'Mass1': 'Obsc"}])


def test_a_mask_that_is_damaged_or_of_another_size_is_refused(tmp_path):
    nrrd = pytest.importorskip("nrrd")
    nrrd.write(str(path := tmp_path / "a.seg.nrrd"), np.ones((4, 6), np.uint8))
    assert read_lesion_mask(path, (4, 6)).all()
    with pytest.raises(InputError, match="its image is 8 x 12"):
        read_lesion_mask(path, (8, 12))
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="not a whole NRRD"):
        read_lesion_mask(path, (4, 6))


@pytest.mark.slow
def test_perturb_writes_each_picture_once_as_training_would_see_it(data):
    data.init(data.rows())
    output, pictures = data.folder / "pictures", SpuriousPictures(data.study, data.images)
    design = pictures.design
    examples = {example.name: example for example in design.examples}
    choice = ("--conditions", "same_p50,inverted_p100,none_p0", "--splits", "1,3")

    run(perturb, "--study", data.study, "--images", data.images, "--output", output, *choice)

    lines = [json.loads(line) for line in (output / "index.jsonl").read_text().splitlines()]
    assert len(lines) == 3 * (8 + 2 * 32)
    for line in lines:
        example, condition = examples[line["image"]], condition_named(line["condition"])
        if line["role"] == "test":
            signature = design.test_marks(example, condition)
        else:
            signature = pictures.training_marks(line["split"], line["role"][0], condition.prevalence).get(
                example.name, ()
            )
        assert (line["artifacts"], line["label"]) == (list(signature), example.label)
        assert np.array_equal(
            Image.open(output / line["path"]), pictures.draw(pictures.clean(example), example, signature)
        )
    files = [path.read_bytes() for path in output.glob("*/*.png")]
    assert len(files) == len(set(files)) == 32 * 2 + 8 * 3
    assert json.loads((output / "inputs.json").read_text()) == design.inputs().to_json()
    assert Image.open(output / "contact-sheet.png").mode == "RGB"


@pytest.mark.parametrize("option", [("--conditions", "same_p33"), ("--splits", "7"), ("--protocol", "shovir")])
def test_perturb_refuses_what_the_study_does_not_have(data, option):
    data.init(data.rows(12))
    with pytest.raises(CounterproofError, match=option[0]):
        run(perturb, "--study", data.study, "--images", data.images, "--output", data.folder / "pictures", *option)
    assert not (data.folder / "pictures").exists()


def test_a_stray_folder_does_not_turn_train_and_test_into_classes(tmp_path):
    for name in ("train/cyst/a.png", "test/mass/b.png", "docs/readme.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    records = read_class_folders(tmp_path).records.values()
    assert {(record.label, record.is_test) for record in records} == {("cyst", False), ("mass", True)}
    (tmp_path / "docs/figure.png").touch()
    with pytest.raises(InputError, match="also images in docs"):
        read_class_folders(tmp_path)


@pytest.mark.parametrize("part", ["trainval", "Train_Val"])
def test_a_part_has_the_same_names_in_folders_and_tables_as_in_an_official_split(tmp_path, part):
    names = {f"{part}/cyst/a.png": ("cyst", False), "test/mass/b.png": ("mass", True)}
    for name in names:
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        (tmp_path / "images" / name).touch()
    rows = [f"{name},{label},{name.partition('/')[0]}" for name, (label, _) in names.items()]
    (table := tmp_path / "labels.csv").write_text("\n".join(["image,label,split", *rows]))

    for annotations in (None, table):
        records = read_dataset(annotations, None, tmp_path / "images", Columns()).records
        assert {name: (record.label, record.is_test) for name, record in records.items()} == names


@pytest.mark.parametrize("text", ["image\na.png\n", "\0\x01" * 9, "a.png\n"])
def test_a_table_of_one_column_is_refused_with_a_cause(tmp_path, text):
    (table := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=r"labels\.csv"):
        run(init, "spurious", "--images", tmp_path, "--annotations", table, "--output", tmp_path / "study")
