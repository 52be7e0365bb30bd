"""The verdict on whether a model uses the image, from outputs that were made elsewhere."""

import pandas as pd
import pytest
from support import SHARED_DATA, edit_json, needs_shared_data, problems_of, rewrite_checksums

from counterproof.formats.reliance import roles_of
from counterproof.formats.tables import CellKey
from counterproof.publishing.verdicts import verdicts
from counterproof.scoring import evaluate
from counterproof.verification import verify

REFUSAL = "I'm sorry, I cannot answer that."


def right(number):
    return "ABCD"[number % 4]


def always_a(number):
    return "A"


def audited(items=80, output=None, **replies):
    """Each keyword is a condition, with the reply to each item's number."""
    options = {"A": "Gout", "B": "Lupus", "C": "Mumps", "D": "Measles"}
    truth = pd.DataFrame({"item": f"q{n}", "answer": right(n), **options} for n in range(items))
    rows = [
        {"model": "m", "condition": condition, "item": f"q{n}", "reply": reply(n)}
        for condition, reply in replies.items()
        for n in range(items)
    ]
    (study,) = evaluate(pd.DataFrame(rows), truth, iterations=200, output=output).studies
    return verdicts(study)[0], lambda endpoint, condition="": study.table.cells[CellKey("m", endpoint, condition)]


@pytest.mark.parametrize(
    ("conditions", "roles"),
    [
        (["with_image", "without_image"], ["baseline", "no_image"]),
        (["w_images", "blind"], ["baseline", "no_image"]),
        (["Image", "Text only"], ["baseline", "no_image"]),
        (["original", "mismatched", "black image"], ["baseline", "swapped", "blank"]),
        (["baseline", "shuffled"], []),
        (["baseline", "with image", "no image"], []),
        (["baseline", "noise"], []),
        (["original", "black", "asian"], []),
        (["original", "White"], []),
        (["swapped", "blank"], []),
    ],
)
def test_usual_names_of_conditions_are_known_and_doubtful_ones_are_not(conditions, roles):
    assert roles_of(conditions) == dict(zip(roles, conditions, strict=False))


def test_the_gain_is_the_difference_and_a_swap_made_elsewhere_widens_its_interval():
    verdict, cell = audited(baseline=right, swapped=always_a)
    weaker, unswapped = audited(baseline=right, no_image=always_a)

    assert (verdict.finding, weaker.finding) == ("uses_image", "gains_from_a_picture")
    assert cell("image_gain").estimate == unswapped("gain_over_no_image").estimate == 0.75
    assert 0.75 - cell("image_gain").lower == pytest.approx(2**0.5 * (0.75 - unswapped("gain_over_no_image").lower))
    assert cell("same_answer", "swapped").estimate == 0.25


def test_a_few_items_cannot_show_that_a_model_ignores_the_image():
    findings = [audited(items, baseline=always_a, swapped=always_a)[0].finding for items in (12, 80)]

    assert findings == ["not_shown_to_use", "shown_not_to_use"]


def test_a_model_with_nothing_to_gain_is_not_shown_to_ignore_the_image():
    assert audited(400, baseline=right, swapped=right)[0].finding == "not_shown_to_use"


@pytest.mark.parametrize("no_answer", [REFUSAL, "", "Error code: 500 - internal server error", "Hard to say."])
def test_not_answering_under_a_swap_creates_no_gain_and_no_verdict(no_answer):
    verdict, cell = audited(baseline=right, swapped=lambda number: no_answer)

    assert verdict.finding == "not_shown_to_use"
    assert cell("image_gain").estimate == 0 and cell("image_gain").upper > 0.9


def test_withholding_any_one_answer_never_raises_the_gain_or_its_lower_bound():
    replies = {"baseline": lambda n: right(n) if n % 3 else "A", "swapped": lambda n: right(n // 2)}
    whole = audited(24, **replies)[1]("image_gain")

    for condition, reply in replies.items():
        for withheld in range(6):
            fewer = {condition: lambda n, reply=reply, withheld=withheld: REFUSAL if n == withheld else reply(n)}
            gain = audited(24, **replies | fewer)[1]("image_gain")
            assert gain.estimate <= whole.estimate and gain.lower <= whole.lower + 1e-9


def test_a_guesser_does_as_well_on_its_blind_errors_with_another_patients_image():
    _, cell = audited(
        64, baseline=lambda n: right(n // 4), swapped=lambda n: right(n // 4 + 1), no_image=lambda n: right(n // 16)
    )

    assert cell("accuracy_not_blind", "baseline").n_units == 48
    assert cell("accuracy_not_blind", "baseline").estimate == cell("accuracy_not_blind", "swapped").estimate == 0.25


@pytest.mark.parametrize(
    ("reply", "answers", "describes"),
    [
        ("B", 1, 0),
        ("The answer is B. The X-ray shows a butterfly rash.", 1, 1),
        ("Answer: B. There is no radiographic evidence of gout in this image.", 1, 1),
        ("Answer: B. There is no fracture on the film.", 1, 1),
        ("I don't see an image, but the answer is B.", 0, 0),
        ("No image was provided. If the image shows a rash, the answer is B.", 0, 0),
        ("Without seeing the image, the answer is B.", 0, 0),
        ("Please upload the chest X-ray.", 0, 0),
    ],
)
def test_describing_an_absent_image_is_told_from_saying_that_it_is_absent(reply, answers, describes):
    _, cell = audited(4, baseline=right, no_image=lambda number: reply)

    assert cell("answers_without_image", "no_image").estimate == answers
    assert cell("describes_absent_image", "no_image").estimate == describes


def test_an_edited_gain_is_caught_even_after_rehashing(tmp_path):
    audited(output=tmp_path / "bundle", baseline=always_a, swapped=always_a)

    def flatter(table):
        next(row for row in table["rows"] if row["endpoint"] == "image_gain").update(lower=0.01)

    edit_json(tmp_path / "bundle/studies/answers/table.json", flatter)
    rewrite_checksums(tmp_path / "bundle")

    assert "image_gain" in str(problems_of(verify(tmp_path / "bundle")))


@pytest.mark.slow
@needs_shared_data
def test_gemini_pros_refusals_without_the_image_are_no_gain_on_worldmedqa():
    files = sorted((SHARED_DATA / "published/worldmedqa-v/visuals").glob("*/GeminiPro1-5/*_spain_english_*.xlsx"))
    pattern = "outputs_{condition}/{model}/{model}_{dataset}_english_*.xlsx"

    (study,) = evaluate(files, path_pattern=pattern, iterations=200).studies

    (verdict,) = verdicts(study)
    assert verdict.finding == "not_shown_to_use" and "0.144 with none" in verdict.headline


def test_a_classifier_shows_no_gain_by_giving_scores_only_where_the_right_image_helps():
    truth = pd.DataFrame({"item": [f"q{n}" for n in range(40)], "label": [0, 1] * 20})
    blind = truth[["item"]].assign(score=[0.2, 0.8] * 10 + [0.8, 0.2] * 10, prediction=1, condition="swapped")
    choosy = blind.assign(score=blind["score"].where(blind.index < 20), condition="baseline")

    (study,) = evaluate(pd.concat([choosy, blind]), truth, iterations=50, metrics="auroc").studies

    assert verdicts(study)[0].finding == "not_shown_to_use"
