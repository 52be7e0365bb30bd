"""`label`: a file of reports in, and one line of labels out for each."""

import json
import sys

import pytest
from click.testing import CliRunner
from support import run

from counterproof.cli.labels import label
from counterproof.formats import InputError, UsageError
from counterproof.generation.labelling import label_reports
from counterproof.scoring.labellers import DEFAULT_LABELLER, LABELLERS

REPORT = "Cardiomegaly. No pneumothorax. Possible pneumonia."
LABELS = {"Cardiomegaly": "positive", "Pneumonia": "uncertain", "Pneumothorax": "negative"}


@pytest.fixture
def reports(tmp_path):
    return tmp_path / "reports.jsonl"


def labelled(reports, records, **options):
    """The lines written, and the warnings. A record that is text goes into the file as it is."""
    lines = [record if isinstance(record, str) else json.dumps(record) for record in records]
    reports.write_text("\n".join(lines) + "\n", encoding="utf-8")
    done = label_reports(reports, output=reports.with_name("labels.jsonl"), **options)
    written = reports.with_name("labels.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in written.split("\n")[:-1]], "\n".join(done.warnings)


@pytest.mark.parametrize("labeller", LABELLERS)
def test_each_line_gets_its_id_its_labels_and_their_evidence(reports, labeller):
    text = f"<think>Is it a fracture?</think>{REPORT}"
    (first, second), warnings = labelled(
        reports, [{"id": "007", "text": text}, {"id": 0, "text": "Edema."}], labeller=labeller
    )

    assert (first["id"], first["status"], first["labels"], first["labeller"]) == ("007", "ok", LABELS, labeller)
    assert {span["finding"]: span["state"] for span in first["evidence"]} == LABELS
    assert all(span["finding"].lower() in text[span["start"] : span["end"]].lower() for span in first["evidence"])
    assert (second["id"], second["labels"], warnings) == (0, {"Edema": "positive"}, "")


def test_a_line_without_usable_text_is_kept_and_never_called_normal(reports):
    texts = ["", " \n", "...", "<think>Clear lungs.</think>", "<think>Clear lungs", None, float("nan"), REPORT]
    rows, warnings = labelled(reports, [{"id": "lacking"}, *({"id": n, "text": text} for n, text in enumerate(texts))])

    assert [row["status"] for row in rows] == ["missing", *["empty"] * 4, "cut_off", "missing", "missing", "ok"]
    assert [row["labels"] for row in rows] == [*[{}] * 8, LABELS]
    assert "3 lines with no text got the status 'missing' and no labels: line 1, line 7, line 8." in warnings


def test_a_missing_id_is_the_line_number_and_a_repeated_one_is_reported(reports):
    rows, warnings = labelled(reports, [{"text": REPORT}, "", {"id": None, "text": REPORT}, {"id": 3, "text": REPORT}])
    assert [row["id"] for row in rows] == [1, 3, 3]
    assert "2 lines without an 'id'" in warnings and "More than one line has the id 3." in warnings


def test_odd_characters_neither_split_a_line_nor_change_an_id(reports):
    rows, _ = labelled(reports, ['{"ID": "é\\ud800", "Text": "Edema.\u2028No pneumothorax."}'])
    assert [(row["id"], row["labels"]) for row in rows] == [
        ("é\ud800", {"Edema": "positive", "Pneumothorax": "negative"})
    ]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"id": 1, "findings": REPORT}], "no line has the key 'text'. Give --text-field .*: id, findings"),
        ([{"text": REPORT}, '{"text": "Edem'], "line 2, column 10: is not valid JSON"),
        ([{"text": REPORT}, {"text": ["Edema."]}], "line 2, at text: must be text"),
        ([{"id": [1], "text": REPORT}], "line 1, at id: must be text or a number"),
        (['{"id": 1e999, "text": "Edema."}'], "line 1, at id: must be text or a number"),
        ([{"Text": REPORT, "TEXT": "Edema."}], "has both 'Text' and 'TEXT'"),
        (['"Edema."'], "line 1: must be an object"),
        ([[{"text": REPORT}, 1]], r"at \[1\]: must be an object"),
        ([], "is empty"),
    ],
)
def test_a_bad_file_gets_a_message_and_leaves_the_earlier_output(reports, records, message):
    reports.with_name("labels.jsonl").write_text("earlier")
    with pytest.raises(InputError, match=message):
        labelled(reports, records)
    assert reports.with_name("labels.jsonl").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labeller": "rules"}, f"{DEFAULT_LABELLER}, chexbert"), ({"checkpoint": "weights"}, "Add --labeller chexbert")],
)
def test_options_that_do_not_fit_are_refused(reports, options, message):
    with pytest.raises(UsageError, match=message):
        labelled(reports, [{"text": REPORT}], **options)


def test_the_input_is_never_overwritten(reports):
    reports.write_text(before := json.dumps({"text": REPORT}))
    reports.with_name("link").symlink_to(reports)
    for output in reports, reports.with_name("link"):
        with pytest.raises(UsageError, match="is an input"):
            label_reports(reports, output=output)
    with pytest.raises(UsageError, match="lies inside the input"):
        label_reports(reports, output=reports / "labels.jsonl")
    assert reports.read_text() == before


def test_the_command_reads_another_field_of_a_file_saved_on_windows(reports):
    reports.write_text(json.dumps({"id": "a", "text": "Edema.", "findings": REPORT}) + "\r\n", encoding="utf-16")
    output = reports.parent / "new" / "labels.jsonl"
    done = CliRunner().invoke(label, [str(reports), "--text-field", "findings", "--output", str(output)])
    assert f"1 line, 1 labelled by {DEFAULT_LABELLER}." in done.stdout
    assert json.loads(output.read_text())["labels"] == LABELS


@pytest.mark.slow
def test_without_torch_the_rules_work_and_chexbert_gives_the_install_command(reports):
    reports.write_text(json.dumps({"text": REPORT}))
    program = "import sys; sys.modules['torch'] = None; from counterproof.cli import main; sys.exit(main())"
    command = (sys.executable, "-c", program, "label", reports, "--output", "labels.jsonl")
    assert run(*command, cwd=reports.parent).returncode == 0
    done = run(*command, "--labeller", "chexbert", cwd=reports.parent)
    assert done.returncode == 2 and '"torch>=' in done.stderr
    assert json.loads(reports.with_name("labels.jsonl").read_text())["labels"] == LABELS
