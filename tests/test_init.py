"""From NIH's tables to a study, and from a study to the pictures that a model sees."""

import io

import numpy as np
import pytest
from PIL import Image
from support import BOX_HEADER, SHARED_DATA, contents, counterproof, needs_shared_data, sha256

from counterproof.formats import InputError
from counterproof.formats.locations import SHIPPED_BUNDLE
from counterproof.formats.occlusion import Box, Film, View
from counterproof.generation.images import decode_image
from counterproof.generation.perturbations import perturb
from counterproof.generation.studies import init_occlusion


def init(dataset, output, **options):
    return init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", output, **options).design


def write_labels(dataset, patients):
    rows = "".join(f"{n:08}_000.png,Infiltration|Pleural_Thickening|Hernia,0\n" for n in range(patients))
    (dataset / "Data_Entry_2017.csv").write_text("Image Index,Finding Labels,Follow-up #\n" + rows)


def test_truth_is_the_boxes_and_only_boxed_classes_are_scored(dataset, tmp_path):
    design = init(dataset, tmp_path / "study")
    assert design.films[1].findings == design.films[1].targets == ("Lung Lesion", "Pleural Effusion")
    assert len(design.classes) == 7 and "Edema" not in design.classes


def test_labels_beside_the_boxes_join_the_truth_but_make_no_case(dataset, tmp_path):
    write_labels(dataset, 6)
    design = init(dataset, tmp_path / "study")
    assert design.films[0].findings == ("Lung Opacity", "Pleural Effusion", "Pleural Other")
    assert design.films[0].targets == ("Pleural Effusion",)
    assert len(design.classes) == 10 and "Fracture" not in design.classes


def test_a_label_table_that_lacks_a_film_is_refused(dataset, tmp_path):
    write_labels(dataset, 5)
    with pytest.raises(InputError, match=r"no row for 1 boxed image \(00000005_000\.png\)"):
        init(dataset, tmp_path / "study")


def test_mass_and_nodule_make_one_case_and_one_patient_is_one_source(dataset, tmp_path):
    (dataset / "images/00000001_000.png").rename(dataset / "images/00000000_001.png")
    rows = "00000000_000.png,Mass,1,1,5,5\n00000000_000.png,Nodule,9,9,5,5\n00000000_001.png,Infiltrate,1,1,5,5\n"
    (dataset / "BBox_List_2017.csv").write_text(BOX_HEADER + rows)
    films = init(dataset, tmp_path / "study").films
    assert [(film.source, film.targets) for film in films] == [
        ("00000000", ("Lung Lesion",)),
        ("00000000", ("Lung Opacity",)),
    ]


def test_a_box_list_saved_by_a_european_excel_gives_the_same_study(dataset, tmp_path):
    init(dataset, tmp_path / "clean")
    path = dataset / "BBox_List_2017.csv"
    header, *rows = path.read_text().replace(",", ";").replace(".5", ",5").replace(".25", ",25").splitlines()
    path.write_bytes("\r\n".join(["Boxes", header, *reversed(rows), ""]).encode("utf-8-sig"))
    init(dataset, tmp_path / "excel")
    assert contents(tmp_path / "excel") == contents(tmp_path / "clean")


def test_every_unusable_image_is_named_in_one_run(dataset, tmp_path):
    (dataset / "images/00000000_000.png").unlink()
    (dataset / "images/00000001_000.png").write_bytes((dataset / "images/00000001_000.png").read_bytes()[:900])
    Image.new("L", (32, 32)).save(dataset / "images/00000002_000.png")
    arguments = ("--annotations", dataset / "BBox_List_2017.csv", "--images", dataset, "--output", tmp_path / "study")
    done = counterproof("init", "occlusion", *arguments)
    assert done.returncode == 1
    for words in ("00000000_000.png: is not in", "00000001_000.png: is not a whole", "outside the 32 x 32 image"):
        assert words in done.stderr
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    "row", ["../00000000_000.png,Mass,1,1,5,5", "00000000_000.png,Scar,1,1,5,5", "00000000_000.png,Mass,1,1,5"]
)
def test_a_bad_row_is_refused_with_its_line(dataset, tmp_path, row):
    (dataset / "BBox_List_2017.csv").write_text(BOX_HEADER + row)
    with pytest.raises(InputError, match="line 2"):
        init(dataset, tmp_path / "study")


def test_boxes_given_as_corners_are_not_taken_for_sizes(dataset, tmp_path):
    (dataset / "BBox_List_2017.csv").write_text("Image Index,Finding Label,x1,y1,x2,y2\n00000000_000.png,Mass,1,1,5,5")
    with pytest.raises(InputError, match="columns called x, y, w and h"):
        init(dataset, tmp_path / "study")


def test_a_rebuilt_study_says_how_it_departs_from_the_frozen_one(dataset, study, tmp_path):
    write_labels(dataset, 6)
    rebuilt = init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", tmp_path / "again", like=study)
    assert [note.split(" than")[0] for note in rebuilt.notes[1:]] == ["NOT THE SAME STUDY: other truth"]


@needs_shared_data
@pytest.mark.parametrize(("folder", "films", "patients"), [("nih512", 180, 174), ("nih1024", 8, 8)])
def test_real_nih_tables(tmp_path, folder, films, patients):
    design = init(SHARED_DATA / "cxr" / folder, tmp_path / "study")
    assert (len(design.films), len({film.source for film in design.films})) == (films, patients)


@needs_shared_data
def test_the_shipped_study_can_be_rebuilt_from_the_dataset(tmp_path):
    shipped = SHIPPED_BUNDLE / "studies" / "nih-occlusion"
    init(SHARED_DATA / "cxr" / "nih512", tmp_path / "like", like=shipped)
    init(SHARED_DATA / "cxr" / "nih512", tmp_path / "sample", max_images=60)
    assert contents(tmp_path / "like") == contents(tmp_path / "sample")
    assert (tmp_path / "like" / "study.json").read_bytes() == (shipped / "study.json").read_bytes()


def decoded(image, **options):
    data = io.BytesIO()
    image.save(data, "PNG", **options)
    return decode_image(data.getvalue(), "image").tolist()


def test_images_are_stretched_not_clipped_and_turned_upright():
    assert decoded(Image.fromarray(np.array([[1000, 3000, 5000]], np.uint16))) == [[0, 127, 255]]
    grey = Image.fromarray(np.array([[10, 20, 30]], np.uint8))
    assert decoded(grey.convert("RGBA")) == [[0, 127, 255]]
    turned = Image.Exif()
    turned[0x0112] = 6
    assert decoded(grey, exif=turned) == [[0], [127], [255]]


FILM = Film("a.png", "a", "", ("Edema",), ("Edema",), "")
PIXELS_SHA256 = "93db34149447ef52a2e6e9e173620496f2f838567fa80fba3d53eb5e1096cd9c"
REGIONS = {"Edema": [Box(20, 30, 60, 50), Box(150, 150, 200, 200)]}
PIXELS = (np.add.outer(np.arange(200), np.arange(200)) // 2).astype(np.uint8)


def shown(condition, pixels=PIXELS, seed=3):
    return perturb(pixels, View(FILM, condition, "Edema" if condition == "oco_p100" else None), REGIONS, seed)


def test_occlusion_leaves_nothing_of_the_target_and_spares_the_rest():
    other_target = PIXELS.copy()
    other_target[30:50, 20:60] = other_target[150:, 150:] = 255
    assert (shown("oco_p100", other_target) == shown("oco_p100")).all()
    changed = shown("oco_p100") != PIXELS
    assert changed[30:50, 20:60].mean() > 0.9
    changed[27:53, 17:63] = changed[147:, 147:] = False
    assert not changed.any()


def test_noise_keeps_the_grey_level_and_nothing_else():
    noise = shown("all_noise_mean")
    assert abs(noise.mean() - np.median(PIXELS)) < 3
    assert abs(np.corrcoef(noise.ravel(), PIXELS.ravel())[0, 1]) < 0.1
    assert (shown("all_noise_mean", seed=4) != noise).any()
    assert (shown("baseline") == PIXELS).all()


def test_the_released_perturbations_keep_their_pixels():
    assert sha256(shown("all_noise_mean").tobytes() + shown("oco_p100").tobytes()) == PIXELS_SHA256
