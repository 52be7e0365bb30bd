"""The titles that authors usually give to columns. Each is written as `fold` gives it."""

from ...formats.cell_values import fold
from ...scoring.audits.metric_names import word_set
from ..scores.column_kinds import Kind, kind_of

_ITEMS = """
    item itemid questionid qid sampleid id uid idcode imageid imageindex dicomid sopinstanceuid imagename imagepath
    imgid imgpath image img filename fname filepath file path ecgid examid recordid scanid slideid studyid
    studyinstanceuid caseid study case sample record index idx
"""
ITEMS = _ITEMS.split()
"""From the likeliest to name the item to the least likely."""
ROW_COUNTERS = word_set("index idx")
KEYS = {
    "model": ("model", "modelname", "modelid", "method"),
    "condition": ("condition",),
    "run": ("run", "seed", "runid", "randomseed"),
    "dataset": ("dataset", "datasetname", "datasetid", "testset", "benchmark"),
}
TRUTHS = word_set("""
    reference references groundtruth gt truth ytrue truelabel gtlabel gtanswer correctoption correctanswer question
""")
"""These are facts about an item, whichever file holds them."""
CONTENTS = TRUTHS | word_set("""
    label labels findinglabels class target answer prediction predictions pred ypred yscore yprob predicted prob
    probability score report reports caption text reply response output extracted
""")
USUAL = CONTENTS | {*ITEMS, "source", "patientid", *(title for titles in KEYS.values() for title in titles)}


def id_rank(title: str) -> int | None:
    """Return how likely a column is to name the items, with 0 as the likeliest, or None if its title is no id's."""
    if (folded := fold(title)) in ITEMS:
        return ITEMS.index(folded) + len(ITEMS) * (folded in ROW_COUNTERS)
    kind = kind_of(title)
    if kind is Kind.ID and folded.endswith("id") and not any(folded in its for its in KEYS.values()):
        return len(ITEMS)
    return len(ITEMS) + 1 if kind is Kind.PATIENT and folded != "pt" else None
