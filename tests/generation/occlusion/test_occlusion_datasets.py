"""Each dataset's annotations, on invented files in its documented layout."""

import copy
import json
import zipfile

import pytest

from counterproof.formats import InputError
from counterproof.formats.chexpert import CHEXPERT_CLASSES, NO_FINDING, label_vector
from counterproof.generation import chest_vocabulary as vocabulary
from counterproof.generation.occlusion.datasets import read_annotations
from counterproof.generation.occlusion.regions import OTHER, companions_key

HEART, EFFUSION, LESION = "Cardiomegaly", "Pleural Effusion", "Lung Lesion"
MIMIC = "p99/p99000001/s59000001/d1.jpg"
MASTER_TABLE = "StudyID,ImageID,label,PatientID\n1,a.png,x,007\n1,a.png,y,007\n2,b.png,normal,007\n"
TABLES = {
    "nih": "Image Index,Finding Label,Bbox [x,y,w,h],,,\n00000001_000.png,Mass,10.5,20.5,30.75,40.25\n",
    "ms-cxr": "dicom_id,category_name,label_text,path,x,y,w,h,image_width,image_height\n"
    f'd1,Cardiomegaly,"Big, round heart",files/{MIMIC},100,400,300,800,1000,4000\n',
    "vindr-cxr": "image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max\n"
    "a,Cardiomegaly,3,R1,10.0,10.0,50.0,50.0\na,Cardiomegaly,3,R2,12.0,10.0,50.0,50.0\n"
    "a,Nodule/Mass,8,R3,60.0,60.0,70.0,70.0\na,Nodule/Mass,8,R3,80.0,60.0,90.0,70.0\n"
    "a,Aortic enlargement,0,R1,1.0,1.0,5.0,5.0\nb,No finding,14,R1,,,,\nb,No finding,14,R2,,,,\n",
    "rsna": "patientId,x,y,width,height,Target\n001,10.0,20.0,30.0,40.0,1\n001,60.0,20.0,30.0,40.0,1\n002,,,,,0\n",
    "boxes": "image,finding,patient,report,x,y,w,h\n"
    'a.png,pleural_effusion,007,"Fluid, and a mass.",10,20,30,40\na.png,Nodule,007,,0.5,0.5,0.25,0.25\n'
    "a.png,Scar,007,,1,1,5,5\na.png,Edema,007,,,,,\nb.png,No Finding,007,Normal.,,,,\n",
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="annotations"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return write


@pytest.fixture
def read(write):
    return lambda *arguments: read_annotations(write(*arguments))


def boxes(dataset, name, width=100, height=100):
    return dataset.images[name].regions(name, width, height)


def said(dataset):
    return "\n".join(dataset.notes)


def entry(path="a.png", positive=(HEART,), **keys):
    return {"img_path": path, "report": "Large heart.", "labels": label_vector(positive, ()), **keys}


def region(bbox, *findings, **keys):
    return {"anatomy": "chest", "bbox": bbox, "findings": list(findings), **keys}


def sentence(text, *labels, boxes=()):
    return {"sentence_en": text, "abnormal": bool(labels), "labels": list(labels), "boxes": list(boxes)}


def scene_graph(image="d1", **attributes):
    corners = {"x1": 1, "original_x1": 10, "original_y1": 20, "original_x2": 50, "original_y2": 90}
    return {
        "image_id": image,
        "patient_id": 99000001,
        "objects": [{"bbox_name": "lung", **corners}, {"bbox_name": "neck", **corners, "original_x2": 10}],
        "attributes": [
            {"bbox_name": name, "phrases": ["Some\n words."], "attributes": [listed]}
            for name, listed in attributes.items()
        ],
    }


PADCHEST = [
    {
        "ImageID": "a.png",
        "findings": [
            sentence("Large heart.", "cardiomegaly", boxes=[[0.25, 0.5, 0.75, 0.75]]),
            {"sentence_en": "Clear lungs."},
            sentence("Effusion without change.", "pleural effusion", boxes=[[0, 0.5, 0.25, 1]]),
            sentence("Scoliosis.", "scoliosis", boxes=[[0.5, 0, 0.75, 1]]),
            {**sentence("A nodule.", "nodule "), "boxes": None, "extra_boxes": [[0, 0, 1, 1]]},
        ],
    },
    {"ImageID": "b.png", "findings": [sentence("Normal.")]},
]
CASE = entry(
    MIMIC,
    disease_regions=[region([10, 10, 50, 50], HEART, "Edema")],
    co_occurrence_regions=[region([60, 60, 90, 90], EFFUSION), region([1, 1, 5, 5], "hernia")],
)


@pytest.mark.parametrize("key", TABLES)
def test_a_table_is_known_by_its_content(read, key):
    assert read(TABLES[key]).key == key


@pytest.mark.parametrize("content", ["name,age\nx,3\n", {"images": []}, [1, 2], [], "words"])
def test_an_unknown_file_gets_the_list_of_formats(read, content):
    with pytest.raises(InputError, match=r"(?s)no annotations in a known format.*VinDr-CXR.*image, finding, then x"):
        read(content)


@pytest.mark.parametrize("key", TABLES)
def test_a_header_alone_is_refused(read, key):
    with pytest.raises(InputError, match="holds no boxes"):
        read(TABLES[key].splitlines()[0])


@pytest.mark.parametrize(
    ("key", "old", "new", "cause"),
    [
        ("nih", "Mass", "Scar", "line 2: 'Scar' is not a finding"),
        ("nih", ",40.25", "", "line 2: the box lacks"),
        ("ms-cxr", "Cardiomegaly", "Fracture", "line 2: 'Fracture' is not a category"),
        ("ms-cxr", ",1000,", ",0,", "line 2: needs image_width"),
        ("ms-cxr", f"files/{MIMIC}", "d1.jpg", "line 2: 'd1.jpg' is not a path"),
        ("vindr-cxr", "Aortic", "Aortal", "line 6: 'Aortal enlargement' is not"),
        ("vindr-cxr", "1.0,1.0,5.0,5.0", ",,,", "line 6: has a finding but no box"),
        ("vindr-cxr", "3,R2", "3,", "line 3: gives no rad_id"),
        ("rsna", ",0\n", ",no\n", "line 4: Target is 'no'"),
        ("rsna", "002", "001", "line 4: 001 has both"),
        ("rsna", "002,,,,", "002,1,1,5,5", "line 4: has a box, but Target 0"),
        ("boxes", "b.png", "../b.png", "line 6: '../b.png' leaves the root"),
        ("boxes", "b.png", "", "line 6: gives no image name"),
        ("boxes", "Scar,007", "Scar,NA", "line 4: gives no patient"),
        ("boxes", "Scar,007", "Scar,8", "line 4: a.png belongs to both"),
        ("boxes", "Scar,007", "Scar,1.2E+38", "line 4: the patient '1.2E.38' was rounded"),
        ("boxes", "Scar,007,", "Scar,007,Other.", "line 4: a.png has two different reports"),
        ("boxes", "Scar", "", "line 4: has a box, but no finding"),
        ("boxes", "Edema", "normal", "line 5: a.png has a finding, and also a row with none"),
        ("boxes", "x,y,w,h", "cx,cy,w,h", "no four columns that give a box"),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_cause(read, key, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(TABLES[key].replace(old, new))


def test_nih_boxes_are_truncated_and_one_outside_the_image_is_named(read):
    dataset = read(TABLES["nih"])
    assert boxes(dataset, "00000001_000.png") == {LESION: [(10, 20, 41, 60)]}
    with pytest.raises(InputError, match=r"00000001_000\.png: its Lung Lesion box.*outside the 32 x 32 image"):
        boxes(dataset, "00000001_000.png", 32, 32)


@pytest.mark.parametrize(("title", "cell"), [("", ""), (",split", ",test")])
def test_ms_cxr_boxes_follow_the_image_to_its_real_size(read, title, cell):
    header, row = TABLES["ms-cxr"].splitlines()
    dataset = read(f"{header}{title}\n{row}{cell}\n")
    assert boxes(dataset, f"files/{MIMIC}", 1000, 4000) == {HEART: [(100, 400, 400, 1200)]}
    assert boxes(dataset, f"files/{MIMIC}", 250, 500) == {HEART: [(25, 50, 100, 150)]}
    assert dataset.images[f"files/{MIMIC}"].source == "99000001"
    assert len(dataset.classes) == 8


def test_vindr_needs_a_majority_of_readers_not_of_boxes(read):
    dataset = read(TABLES["vindr-cxr"])
    image, normal = dataset.images.values()
    assert (image.findings, image.targets, image.uncertain) == ({HEART}, {HEART}, {LESION})
    assert boxes(dataset, "a") == {
        HEART: [(10, 10, 50, 50), (12, 10, 50, 50)],
        OTHER: [(1, 1, 5, 5), (60, 60, 70, 70), (80, 60, 90, 70)],
    }
    assert (normal.findings, normal.targets) == ({NO_FINDING}, set())
    assert NO_FINDING in dataset.classes and "Fracture" not in dataset.classes
    assert "no patient ids" in said(dataset) and "Aortic enlargement (1)" in said(dataset)


@pytest.mark.parametrize(
    ("row", "key"),
    [("a,Rib fracture", "vindr-cxr"), (f"{'0a' * 16},Edema", "vindr-cxr"), ("a,Edema", "boxes"), ("a,Mass", "boxes")],
)
def test_the_vindr_test_header_is_vindr_only_if_the_rows_are(read, row, key):
    dataset = read(f"image_id,class_name,x_min,y_min,x_max,y_max\n{row},1,1,5,5\n")
    assert dataset.key == key
    assert ("Fracture" in dataset.classes) == (key == "vindr-cxr")


def test_a_table_in_vindrs_form_keeps_its_patients(read):
    rows = "".join(f"{name},Cardiomegaly,R1,1,1,9,9,{patient}\n" for name, patient in ("a7", "b7", "c8"))
    table = "image_id,class_name,rad_id,x_min,y_min,x_max,y_max,{}\n" + rows

    assert [image.source for image in read(table.format("patient_id")).images.values()] == ["7", "7", "8"]
    assert "'study_id' puts the images in 2 groups" in read(table.format("study_id")).patient_problem


def test_two_columns_of_reports_must_agree(read):
    table = "image,finding,x,y,w,h,report,reference\na,Edema,1,1,9,9,Edema.,{}\n"

    assert read(table.format("Edema.")).images["a"].reference == "Edema."
    with pytest.raises(InputError, match="line 2: 'report' and 'reference' could each hold the reference"):
        read(table.format("Mild edema."))


def test_rsna_negatives_are_kept_but_are_not_called_normal(read):
    dataset = read(TABLES["rsna"].replace(",,,,", ",NA,NA,NA,NA"))
    assert boxes(dataset, "001") == {"Pneumonia": [(10, 20, 40, 60), (60, 20, 90, 60)]}
    assert dataset.classes == {"Pneumonia"} and not dataset.images["002"].findings


def test_a_plain_table_gives_patients_reports_truth_and_cases(read):
    dataset = read(TABLES["boxes"])
    image, normal = dataset.images.values()
    assert (image.source, image.reference) == ("007", "Fluid, and a mass.")
    assert (image.findings, image.targets) == ({EFFUSION, LESION, "Edema"}, {EFFUSION, LESION})
    assert list(boxes(dataset, "a.png", 200, 100).items()) == [
        (LESION, [(100, 50, 150, 75)]),
        (EFFUSION, [(10, 20, 40, 60)]),
        (OTHER, [(1, 1, 6, 6)]),
    ]
    assert normal.findings == {NO_FINDING} and dataset.classes == {*image.findings, NO_FINDING}
    assert "Nodule as Lung Lesion" in said(dataset) and "Scar (1)" in said(dataset)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Image,Label,X1,Y1,X2,Y2", "10,20,40,100"),
        ("filename,class,width,height,xmin,ymin,xmax,ymax", "100,100,10,20,40,100"),
        ("path,category,left,top,width,height", "10,20,30,80"),
        ("image_id,finding,bbox_x,bbox_y,bbox_w,bbox_h", "10,20,30,80"),
        ("image,finding,left,top,right,bottom", "0.1,0.2,0.4,1.002"),
        ("image,finding,x,y,w,h,image_width,image_height", "20,40,60,160,200,200"),
    ],
)
def test_the_usual_spellings_give_the_same_box(read, header, cells):
    dataset = read(f"{header}\na.png,Edema,{cells}\n")
    assert boxes(dataset, "a.png") == {"Edema": [(10, 20, 40, 100)]}
    assert dataset.images["a.png"].source == "a.png" and "no patient ids" in said(dataset)


def test_a_table_of_unknown_findings_is_told_the_classes(read):
    with pytest.raises(InputError, match=r"none of its findings \(3\).*Cardiomegaly"):
        read("image,label,x,y,w,h\na.png,3,1,1,5,5\n")


def test_a_shovir_region_with_four_boxes_is_not_one_flat_box(read, write):
    write(MASTER_TABLE, "master_table.csv")
    four = [[left, 0, left + 0.25, 0.5] for left in (0, 0.25, 0.5, 0.75)]
    dataset = read({"a.png": entry(regions=[region(four, "cardiomegaly", chexpert_categories=[HEART])])})
    assert boxes(dataset, "a.png") == {HEART: [(left, 0, left + 25, 50) for left in (0, 25, 50, 75)]}
    assert (dataset.key, dataset.images["a.png"].source) == ("shovir", "007")


def test_shovir_truth_is_chexbert_labels_and_the_boxes(read):
    regions = [region([10, 10, 50, 50], HEART), region([0, 0, 0, 0], "Fracture"), region([1, 1, 9, 9])]
    labels = label_vector(["Edema", NO_FINDING], [HEART, LESION])
    dataset = read({"d1": entry(MIMIC, [EFFUSION], regions=regions, chexbert_labels=labels)})
    image = dataset.images[MIMIC]
    assert (image.findings, image.uncertain, image.targets) == ({HEART, "Edema"}, {LESION}, {HEART})
    assert (image.source, image.reference) == ("99000001", "Large heart.")
    assert boxes(dataset, MIMIC) == {HEART: [(10, 10, 50, 50)]}
    assert "Dropped as empty: 1 box." in said(dataset) and "says otherwise: 1 finding." in said(dataset)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ([CASE], "Cardiomegaly_samples.json"),
        ({"d1": CASE}, "cardiomegaly_samples_filtered.json"),
        ({"d1::Cardiomegaly": CASE}, "renamed.json"),
    ],
)
def test_a_per_category_file_makes_cases_of_its_category_alone(read, content, name):
    dataset = read(content, name)
    assert dataset.images[MIMIC].targets == {HEART}
    assert list(boxes(dataset, MIMIC).items()) == [
        (HEART, [(10, 10, 50, 50)]),
        ("Edema", [(10, 10, 50, 50)]),
        (EFFUSION, [(60, 60, 90, 90)]),
        (OTHER, [(1, 1, 5, 5)]),
        (companions_key(HEART), [(1, 1, 5, 5), (60, 60, 90, 90)]),
    ]


def test_a_renamed_per_category_file_is_read_only_if_its_category_is_plain(read):
    assert read([entry(disease_regions=[region([1, 1, 9, 9], HEART)])]).images["a.png"].targets == {HEART}
    with pytest.raises(InputError, match="does not show which category"):
        read([CASE])


def test_a_folder_of_categories_merges_by_image(write):
    write(MASTER_TABLE, "master_table.csv")
    heart, fluid = region([10, 10, 50, 50], HEART), region([40, 40, 90, 90], EFFUSION)
    write([entry(disease_regions=[heart], co_occurrence_regions=[fluid])], "by/Cardiomegaly_samples.json")
    write([entry(disease_regions=[heart], co_occurrence_regions=[])], "by/Cardiomegaly_samples_filtered.json")
    write([entry(disease_regions=[fluid], co_occurrence_regions=[heart])], "by/Pleural_Effusion_samples.json")
    dataset = read_annotations(write({"count": 1}, "by/summary.json").parent)
    regions = boxes(dataset, "a.png")
    assert (regions[companions_key(HEART)], regions[companions_key(EFFUSION)]) == ([], [(10, 10, 50, 50)])
    assert (dataset.images["a.png"].targets, dataset.images["a.png"].source) == ({HEART, EFFUSION}, "007")
    assert "summary.json" in said(dataset) and "twins: Cardiomegaly_samples.json" in said(dataset)


def test_padchest_keeps_boxed_plain_sentences_as_cases_and_the_rest_as_truth(read):
    dataset = read(PADCHEST)
    image, normal = dataset.images.values()
    assert (image.findings, image.uncertain, image.targets) == ({HEART, LESION}, {EFFUSION}, {HEART})
    assert boxes(dataset, "a.png") == {HEART: [(25, 50, 75, 75)], OTHER: [(0, 50, 25, 100), (50, 0, 75, 100)]}
    assert image.reference == "Large heart. Clear lungs. Effusion without change. Scoliosis. A nodule."
    assert normal.findings == {NO_FINDING}
    assert dataset.classes == set(CHEXPERT_CLASSES) - {"Pneumonia"}
    assert "without its CheXbert filter" in said(dataset) and "no patient ids" in said(dataset)


def test_padchest_patients_come_from_the_zipped_master_table(read, tmp_path):
    path = tmp_path / "master_table.csv.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._master_table.csv", b"\0\5")
        archive.writestr("master_table.csv", MASTER_TABLE)
    assert {image.source for image in read(PADCHEST).images.values()} == {"007"}
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="is not a zip archive that can be read"):
        read(PADCHEST)


def test_a_master_table_that_lacks_an_image_is_refused(read, write):
    write(MASTER_TABLE.replace("b.png", "c.png"), "master_table.csv")
    with pytest.raises(InputError, match=r"has no row for 1 image \(b\.png\)"):
        read(PADCHEST)


GRAPH = scene_graph(
    lung=["anatomicalfinding|yes|pleural effusion", "anatomicalfinding|no|pneumothorax", "disease|yes|copd/emphysema"],
    neck=["tubesandlines|yes|ij line", "nlp|yes|abnormal"],
)


def test_scene_graphs_tie_affirmed_findings_to_anatomy(write):
    one = read_annotations(write(GRAPH, "graphs/d1_SceneGraph.json"))
    both = read_annotations(write(scene_graph("d2", lung=["nlp|yes|normal"]), "graphs/d2_SceneGraph.json").parent)
    image = both.images["d1"]
    assert one.images == {"d1": image} and both.key == "chest-imagenome"
    assert (image.findings, image.targets) == ({EFFUSION, "Support Devices"}, {EFFUSION})
    assert (image.source, image.reference) == ("99000001", "Some words.")
    assert boxes(both, "d1") == {EFFUSION: [(10, 20, 50, 90)], OTHER: [(10, 20, 50, 90)]}
    assert both.images["d2"].findings == {NO_FINDING} and NO_FINDING not in one.classes


def test_a_detectors_stray_box_is_clipped_or_dropped_but_a_resized_image_is_refused(read):
    graph = copy.deepcopy(GRAPH)
    lung = graph["objects"][0]
    graph["objects"].append(lung | {"bbox_name": "spine"})
    lung["original_x2"] = 400
    assert boxes(read(graph), "d1")[EFFUSION] == [(10, 20, 100, 90)]
    lung["original_x1"] = 300
    dataset = read(graph)
    assert boxes(dataset, "d1") == {} and EFFUSION in dataset.images["d1"].findings
    with pytest.raises(InputError, match="If the images were resized"):
        boxes(dataset, "d1", 40, 40)


def test_a_folder_of_padchest_categories_gives_only_those_that_shovir_uses(write):
    write(MASTER_TABLE, "master_table.csv")
    edema = write([entry(disease_regions=[region([40, 40, 90, 90], "Edema")])], "by/Edema_samples.json")
    write([entry(disease_regions=[region([10, 10, 50, 50], HEART)])], "by/Cardiomegaly_samples.json")
    dataset = read_annotations(edema.parent)
    assert dataset.images["a.png"].targets == {HEART} and "Edema_samples.json" in said(dataset)
    assert read_annotations(edema).images["a.png"].targets == {"Edema"}


def test_a_folder_of_mixed_or_no_annotations_is_refused(write):
    with pytest.raises(InputError, match="no JSON annotations in it"):
        read_annotations(write(TABLES["rsna"], "labels.csv").parent)
    write(GRAPH, "a.json")
    with pytest.raises(InputError, match="holds both Chest ImaGenome"):
        read_annotations(write(PADCHEST, "b.json").parent)


def damaged(value):
    """Every copy of a JSON value that has one part missing or of the wrong type."""
    yield from (None, "x", -1.5, [], {}, [[]])
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            changed = copy.copy(value)
            for part in damaged(value[key]):
                changed[key] = part
                yield copy.copy(changed)
            del changed[key]
            yield changed


@pytest.mark.parametrize("document", [PADCHEST, GRAPH, [CASE], {"a": entry(regions=CASE["disease_regions"])}])
@pytest.mark.slow
def test_damaged_json_is_read_or_refused_by_name_but_never_crashes(read, document):
    for content in damaged(document):
        try:
            dataset = read(content, "Edema_samples.json")
        except InputError as error:
            assert "Edema_samples.json" in str(error)
        else:
            assert all(image.targets <= image.findings <= dataset.classes for image in dataset.images.values())


def test_every_mapping_leads_to_chexpert_classes():
    mappings = [value for value in vars(vocabulary).values() if isinstance(value, vocabulary.Vocabulary)]
    assert mappings and all(mapping.classes <= set(CHEXPERT_CLASSES) for mapping in mappings)


def test_a_box_that_lies_mostly_beyond_the_left_edge_is_named(read):
    table = "image,finding,x,y,w,h\na.png,Mass,-5,20,30,40\nb.png,Mass,-60,20,70,40\n"
    assert boxes(read(table), "a.png") == {LESION: [(0, 20, 25, 60)]}
    with pytest.raises(InputError, match=r"b\.png: its Lung Lesion box.*outside"):
        boxes(read(table), "b.png")


def test_findings_parted_by_bars_are_each_true(read):
    dataset = read("image,finding,x,y,w,h\na.png,Cardiomegaly|Mass|Hernia,,,,\nb.png,Mass,5,20,30,40\n")
    assert dataset.images["a.png"].findings == {HEART, LESION}
    assert "Hernia (1)" in said(dataset)
