"""`init` takes a dataset's official test split, and never takes one patient's images as independent."""

import gzip
import json

import numpy as np
import pytest
from in_process import in_process
from PIL import Image
from support import contents, edit_json, load
from test_occlusion_datasets import entry, region, scene_graph, sentence

from counterproof.formats import InputError, UsageError
from counterproof.formats.study import read_study
from counterproof.generation.counterfactual.datasets import read_pair_table
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.spurious.studies import init_spurious
from counterproof.scoring.audits import audit_of

A, B, C = NIH = ["00000001_000", "00000002_000", "00000003_000"]
BOXES = "Image Index,Finding Label,Bbox [x,y,w,h],,,\n" + "".join(f"{each}.png,Mass,9,9,20,20\n" for each in NIH)
PARTS = dict(zip(NIH, ["test", "train", "validate"], strict=True))
MIMIC_TABLE = gzip.compress(("dicom_id,study_id,split\n" + "".join(f"{n},1,{p}\n" for n, p in PARTS.items())).encode())
MIMIC_SPLIT = {"mimic-cxr-2.0.0-split.csv.gz": MIMIC_TABLE}
MASTER = {"master_table.csv": "ImageID,PatientID,split\n" + "".join(f"{n}.png,{n},{p}\n" for n, p in PARTS.items())}
PADCHEST = [
    {"ImageID": f"{n}.png", "findings": [sentence("Big.", "cardiomegaly", boxes=[[0, 0, 0.5, 0.5]])]} for n in NIH
]
GRAPHS = [scene_graph(name, lung=["anatomicalfinding|yes|lung opacity"]) for name in NIH]
MS_CXR = "dicom_id,category_name,path,x,y,w,h,image_width,image_height,split\n" + "".join(
    f"{name},Edema,p1{name[7]}/s1/{name}.png,9,9,20,20,100,100,{part}\n" for name, part in PARTS.items()
)
VINDR = f"image_id,class_name,x_min,y_min,x_max,y_max,rad_id\n{A},Nodule/Mass,9,9,20,20,R1\n"
RSNA = "patientId,x,y,width,height,Target\n" + "".join(f"{name},9,9,20,20,1\n" for name in NIH)


def shovir(folder=""):
    return {name: entry(f"{folder}{name}.png", regions=[region([9, 9, 30, 30], "Cardiomegaly")]) for name in NIH}


def plain(title, cells, names=NIH):
    rows = (f"{name}.png,Edema,9,9,20,20,{cell}\n" for name, cell in zip(names, cells, strict=True))
    return f"image,finding,x,y,w,h,{title}\n" + "".join(rows)


def write_images(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(names):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (100, 100), np.uint8)).save(folder / f"{name}.png")


@pytest.fixture
def init(tmp_path):
    folder = tmp_path / "data" / "set"

    def run(annotations, beside=None, output="study", **options):
        write_images(folder / "images", [*NIH, "a", "b", "c"])
        for name, content in {"annotations": annotations, **(beside or {})}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return init_occlusion(folder / "annotations", folder / "images", tmp_path / output, **options).design

    return run


def films(design):
    return [film.name.rpartition("/")[2].removesuffix(".png") for film in design.films]


@pytest.mark.parametrize(
    ("annotations", "beside"),
    [
        (BOXES, {"test_list.txt": f"{A}.png\n"}),
        (BOXES, {"../Test_List.TXT": f"{A}.png\r\n\r\n".encode("utf-16")}),
        (BOXES, {"train_val_list.txt": f"{B}.png\n{C}.png"}),
        (PADCHEST, MASTER),
        (shovir(), MASTER),
        (shovir("p10/s1/"), MIMIC_SPLIT),
        (GRAPHS, MIMIC_SPLIT),
        (GRAPHS, {"../splits/test.csv": f",dicom_id\n0,{A}\n", "../splits/train.csv": f",dicom_id\n0,{B}\n"}),
        (MS_CXR, {}),
        (plain("split", PARTS.values()), {}),
        (plain("Subset", ["Test", "Train", "Train"]), {}),
        (plain("note", "xyz"), {"test_list.txt": f"{A}.png\n"}),
    ],
)
def test_the_test_split_is_the_default_and_an_option_chooses_another(init, tmp_path, annotations, beside):
    assert films(init(annotations, beside)) == [A]
    assert load(tmp_path / "study/study.json")["design"]["split"] == "test"
    assert B in films(train := init(annotations, beside, "train", split="train")) and A not in films(train)
    assert (films(whole := init(annotations, beside, "all", split="all")), whole.split) == (NIH, "all")


def test_a_sample_is_drawn_from_the_test_split_alone(init):
    assert films(init(MS_CXR, max_images=1)) == films(init(MS_CXR, output="more", max_images=2)) == [A]


@pytest.mark.parametrize(
    ("annotations", "split", "kept"),
    [
        (BOXES, "test", NIH),
        (VINDR.replace(",rad_id", "").replace(",R1", ""), "test", [A]),
        ("".join(line.rpartition(",")[0] + "\n" for line in MS_CXR.splitlines()), None, NIH),
        (plain("note", "xyz"), None, NIH),
    ],
)
def test_a_file_that_holds_only_test_images_or_has_no_split_is_taken_whole(init, annotations, split, kept):
    design = init(annotations)
    assert (design.split, films(design)) == (split, kept)


@pytest.mark.parametrize(
    ("annotations", "beside", "step"),
    [
        (PADCHEST, {}, "Put master_table.csv"),
        (
            PADCHEST,
            {"master_table.csv": MASTER["master_table.csv"].replace("split", "x").replace("te", "")},
            "original",
        ),
        (shovir("p10/s1/"), {}, "Put mimic-cxr"),
        (GRAPHS, {}, "Put its folder splits/"),
        (VINDR, {}, "--split train"),
        (plain("split", ["test", "", "train"]), {}, f"no split for {B}"),
        (plain("split", "123"), {}, "line 2: '1' is not train"),
    ],
)
def test_without_a_test_split_at_hand_init_stops_and_names_the_next_step(init, annotations, beside, step):
    with pytest.raises(InputError, match=step) as refusal:
        init(annotations, beside)
    assert "--split all" in str(refusal.value)
    assert A in films(init(annotations, beside, split="all"))


def test_a_split_that_the_dataset_lacks_is_refused(init):
    with pytest.raises(UsageError, match="has no official split"):
        init(plain("note", "xyz"), split="test")
    with pytest.raises(InputError, match="no boxed image in the train split"):
        init(BOXES, split="train")


def test_the_command_says_which_split_it_took(init, tmp_path):
    init(MS_CXR)
    files = ("--annotations", tmp_path / "data/set/annotations", "--images", tmp_path / "data/set/images")
    done = in_process("init", "occlusion", *files, "--split", "validation", "--output", tmp_path / "other")
    assert "Took the validation split, going by the column 'split' of annotations: 1 of 3 images." in done.stdout


def test_a_study_from_before_splits_and_patients_in_names_is_rebuilt_to_the_same_bytes(init, tmp_path):
    table = plain("split", PARTS.values())
    init(table, split="all")
    edit_json(tmp_path / "study/study.json", lambda study: study["design"].pop("split"))
    edit_json(tmp_path / "study/study.json", lambda s: [f.update(source=f["name"]) for f in s["design"]["films"]])

    init(table, output="again", like=tmp_path / "study")
    init(table, output="third", like=tmp_path / "again")

    assert load(tmp_path / "again/study.json") == load(tmp_path / "study/study.json")
    assert contents(tmp_path / "third") == contents(tmp_path / "again")
    with pytest.raises(UsageError, match="--like already chooses"):
        init(table, output="fourth", like=tmp_path / "study", split="test")


def test_rsna_needs_its_training_split_named_and_its_patients_from_the_mapping(init):
    mapping = [{"subset_img_id": name, "img_id": f"0000000{name == C:d}_00{name[7]}.png"} for name in NIH]
    with pytest.raises(InputError, match="--split train"):
        init(RSNA)
    with pytest.raises(InputError, match="Download pneumonia-challenge-dataset-mappings_2018"):
        init(RSNA, split="train")
    design = init(RSNA, {"pneumonia-challenge-dataset-mappings_2018.json": mapping}, split="train")
    assert [film.source for film in design.films] == ["00000000", "00000000", "00000001"]


@pytest.mark.parametrize(
    ("title", "sources"), [("MRN", 2), ("pt_no", 2), ("similar_group", 2), ("age", 3), ("site", 3), ("width", 3)]
)
def test_a_box_tables_patients_are_found_under_another_title(init, title, sources):
    assert len({film.source for film in init(plain(title, [70, 70, 81], "abc")).films}) == sources


def test_a_patient_inside_the_file_names_stops_init(init, tmp_path):
    names = ["P01_pa", "P01_lat", "P02_pa"]
    write_images(tmp_path / "data/set/images", names)
    with pytest.raises(InputError, match=r"'P01_lat.png' and 'P01_pa.png' share 'P01'"):
        init(plain("note", "xyz", names))
    write_images(tmp_path / "classes/ill", names)
    with pytest.raises(InputError, match="share 'P01'"):
        init_spurious(tmp_path / "classes", tmp_path / "other")


@pytest.mark.parametrize(("title", "cells", "is_told"), [("note", "xyz", True), ("patient", "xyz", False)])
def test_the_verifier_is_told_where_images_were_taken_as_independent(init, tmp_path, title, cells, is_told):
    init(plain(title, cells, "abc"))
    assert audit_of(read_study(tmp_path / "study/study.json")).items_are_independent is is_told


def test_another_column_that_groups_the_images_stops_init(init, tmp_path):
    with pytest.raises(InputError, match="'study_id' puts the images in 2 groups"):
        init(plain("study_id", [70, 70, 81], "abc"))
    pairs = "source_image,edited_image,edit,{}\na.png,a1.png,x,7\nb.png,b1.png,x,7\nc.png,c1.png,x,8\n"
    (table := tmp_path / "pairs.csv").write_text(pairs.format("MRN"))
    assert [row.patient for row in read_pair_table(table).rows] == ["7", "7", "8"]
    table.write_text(pairs.format("accession"))
    with pytest.raises(InputError, match="'accession' puts the images in 2 groups"):
        read_pair_table(table)


def test_an_empty_column_of_patients_counts_as_none(tmp_path):
    def patients(names, title="reason", cells=("", "", "", "")):
        rows = (f"{name}.png,e{name}.png,x,,{cell}\n" for name, cell in zip(names, cells, strict=True))
        (tmp_path / "pairs.csv").write_text(f"source_image,edited_image,edit,patient,{title}\n" + "".join(rows))
        return [row.patient for row in read_pair_table(tmp_path / "pairs.csv").rows]

    assert patients("abcd") == [None] * 4
    assert patients("abcd", "patient_id", "7788") == patients("abcd", "MRN", "7788") == list("7788")
    for title, cells in (("reason", [""] * 4), ("MRN", ["7", "", "", ""])):
        with pytest.raises(InputError, match="names no patients, but its images fall into 2 groups"):
            patients(["P1_ap", "P1_lat", "P2_ap", "P2_lat"], title, cells)


@pytest.mark.parametrize("has_list", [False, True])
def test_a_table_of_labels_keeps_nihs_test_set_or_its_own_and_its_patients_together(tmp_path, has_list):
    names = [f"{number // 2:08}_{number % 2:03}" for number in range(24)]
    write_images(tmp_path / "images", names)
    parts = [("test" if at < 4 else "train") if not has_list else "" for at in range(24)]
    rows = (f"{name}.png,{at % 2},{parts[at]}\n" for at, name in enumerate(names))
    (tmp_path / "labels.csv").write_text("image,label,partition\n" + "".join(rows))
    if has_list:
        (tmp_path / "test_list.txt").write_text("".join(f"{name}.png\n" for name in names[:4]))

    design = init_spurious(tmp_path / "images", tmp_path / "study", annotations=tmp_path / "labels.csv").design

    assert [example.name for example in design.test_set] == [f"{name}.png" for name in names[:4]]
    assert len({example.source for example in design.examples}) == 12
