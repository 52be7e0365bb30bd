"""The sentences and their expected labels are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterproof.formats.occlusion import CHEXPERT_CLASSES
from counterproof.scoring.labellers.chexpert_rules_v1 import find_mentions
from counterproof.scoring.labellers.mentions import states_of

EFFUSION, PNEUMOTHORAX, HEART = "Pleural Effusion", "Pneumothorax", "Cardiomegaly"
YES, NO, MAYBE = "positive", "negative", "uncertain"

REPORTS = {
    "Small left pleural effusion.": {EFFUSION: YES},
    "No effusion, edema or pneumothorax.": {EFFUSION: NO, "Edema": NO, PNEUMOTHORAX: NO},
    "No pneumothorax, small right effusion.": {PNEUMOTHORAX: NO, EFFUSION: YES},
    "No mass, large effusion, or pneumothorax.": {"Lung Lesion": NO, EFFUSION: NO, PNEUMOTHORAX: NO},
    "No pneumothorax but there is an effusion.": {PNEUMOTHORAX: NO, EFFUSION: YES},
    "There is no pneumothorax and a large effusion.": {PNEUMOTHORAX: NO, EFFUSION: YES},
    "Effusion with no pneumothorax.": {EFFUSION: YES, PNEUMOTHORAX: NO},
    "Effusion, no pneumothorax.": {EFFUSION: YES, PNEUMOTHORAX: NO},
    "Effusion and pneumothorax are not seen.": {EFFUSION: NO, PNEUMOTHORAX: NO},
    "Small effusion, pneumothorax is not seen.": {EFFUSION: YES, PNEUMOTHORAX: NO},
    "No significant change in the 1.5 cm nodule.": {"Lung Lesion": YES},
    "The effusion has resolved.": {EFFUSION: NO},
    "The effusion has partially resolved.": {EFFUSION: YES},
    "Pneumonia cannot be excluded.": {"Pneumonia": MAYBE},
    "Pneumonia cannot be ruled out.": {"Pneumonia": MAYBE},
    "I can’t rule out pneumonia.": {"Pneumonia": MAYBE},
    "Basal opacity may be atelectasis.": {"Lung Opacity": YES, "Atelectasis": MAYBE},
    "Atelectasis versus pneumonia.": {"Atelectasis": MAYBE, "Pneumonia": MAYBE},
    "No opacity to suggest pneumonia.": {"Lung Opacity": NO, "Pneumonia": NO},
    "The heart is mildly enlarged.": {HEART: YES},
    "It shows a heart that is enlarged.": {HEART: YES},
    "The heart is not enlarged.": {HEART: NO},
    "Heart size is normal.": {HEART: NO},
    "The mediastinum appears widened.": {"Enlarged Cardiomediastinum": YES},
    "- **Pneumothorax:** absent\n- **Effusion:** present": {PNEUMOTHORAX: NO, EFFUSION: YES},
    "**Pneumothorax:** No pneumothorax is seen.": {PNEUMOTHORAX: NO},
    "Edema:\n- None\nEffusion: there is no fluid": {"Edema": NO, EFFUSION: NO},
    "Effusion: no change. Pneumonia: possible": {EFFUSION: YES, "Pneumonia": MAYBE},
    "Pneumothorax - no": {PNEUMOTHORAX: NO},
    "Edema, effusion and pneumothorax are absent.": {"Edema": NO, EFFUSION: NO, PNEUMOTHORAX: NO},
    "| Pneumothorax | No |\n| Edema | Yes |": {PNEUMOTHORAX: NO, "Edema": YES},
    "<think>Could be a mass.</think>Rib fracture.": {"Fracture": YES},
    "History: pneumonia\nFindings: consolidation.": {"Consolidation": YES},
    "No effusion on the left. Large effusion on the right.": {EFFUSION: YES},
    "Pericardial effusion and soft tissue edema, with mass effect.": {},
    "Apical pleural thickening. A chest tube is in place.": {"Pleural Other": YES, "Support Devices": YES},
    "A massive heart murmur.": {},
    "": {},
}


@pytest.mark.parametrize("report", REPORTS)
def test_report_gets_its_labels(report):
    assert states_of(find_mentions(report)) == REPORTS[report]


def test_a_span_points_at_the_words_in_the_original():
    report = "İ <think>x</think> **Large** PNEUMOTHORAX."
    (mention,) = find_mentions(report)
    assert report[mention.start : mention.end] == "PNEUMOTHORAX"


@given(st.lists(st.sampled_from(list(REPORTS)) | st.text(max_size=20)).map(" ".join))
def test_any_text_gives_known_classes_with_spans_inside_it(report):
    for mention in find_mentions(report):
        assert mention.finding in CHEXPERT_CLASSES
        assert 0 <= mention.start < mention.end <= len(report)
