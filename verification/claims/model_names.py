"""Find the models that a manuscript prints under a longer or a shorter name, or calls `Ours`.

Only names are looked at. A name is taken only where nothing else in the manuscript could be that model.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...formats.evaluation import is_baseline
from .printed.grid import Cell, PrintedTable
from .printed.numbers import looks_like_value
from .vocabulary import LabelReader, name_key

_LONGEST_NAME = 100
_OURS = r"(?:the )?(?:ours|(?:our|proposed)(?: (?:method|model|approach))?|this (?:work|paper|study))"
_CREDIT = re.compile(
    rf"(?<=[(\[,] ){_OURS}(?= ?[)\],]|$)|(?<=[(\[]){_OURS}(?=[)\],])|^{_OURS} ?[(:]"
    r"|[(\[][^()\[\]]{1,30} et al\.?[)\]]|[(\[][a-z]{2,10} ?['’][0-9]{2}[)\]]|\[[a-z+]{3,12}[0-9]{2}\]"
    r"|[(\[](?:19|20)[0-9]{2}[)\]]|^(?:\(?[a-h]\)|[0-9]{1,2}[.)]) ",
    re.IGNORECASE,
)
_SIZE = re.compile(r"(?<=[ (\[_-])[0-9]{1,4}(?:\.[0-9]{1,2})? ?[bm](?: param(?:eter)?s)?(?![a-z0-9])", re.IGNORECASE)
_SETTING = re.compile(
    r"(?<=[(\[ ])(?:(?:zero|few|[0-9]{1,2})[- ]shot|fine-?tuned|baseline|reproduced|re-?implemented"
    r"|(?:resnet|densenet|vit|swin)[\w/-]{0,8})(?=[)\],])|(?<=[0-9][bm][-_ ])(?:instruct|it|chat)(?![\w-])",
    re.IGNORECASE,
)


class _Parts(NamedTuple):
    family: str
    size: str
    setting: str

    @classmethod
    def of(cls, name: str) -> "_Parts":
        name = _CREDIT.sub(" ", name)
        size, setting = (name_key(" ".join(pattern.findall(name))) for pattern in (_SIZE, _SETTING))
        return cls(name_key(_SIZE.sub(" ", _SETTING.sub(" ", name))), size.partition("param")[0], setting)


def implied_models(tables: Sequence[PrintedTable], reader: LabelReader) -> dict[str, str]:
    """Return the model for each text that names one, though not as the bundle spells it."""
    texts = {cell.text for table in tables for row in table.rows for cell in row if 0 < len(cell.text) <= _LONGEST_NAME}
    models = {name for name in reader.vocabulary.names["model"] if not is_baseline(name)}
    texts = sorted(text for text in texts if not looks_like_value(text) or any(map(str.isalpha, text)))
    found = dict(_by_family(texts, models, reader))
    ours = [text for text in texts if re.fullmatch(_OURS, text.lower().strip("*†‡ ")) and not reader.read(text)]
    left = {model for table in tables for model in _left_over(table, ours, models, found, reader)}
    return found | (dict.fromkeys(ours, *left) if len(left) == 1 and "" not in left else {})


def _by_family(texts: Sequence[str], models: set[str], reader: LabelReader) -> Iterator[tuple[str, str]]:
    stored = {model: _Parts.of(model.rpartition("/")[2].rpartition(":")[2] or model) for model in models}
    families: dict[str, list[str]] = defaultdict(list)
    for model, parts in stored.items():
        families[parts.family].append(model)
    unknown = {text: _Parts.of(text) for text in texts if not reader.read(text)}
    spelled = {name for text in texts if (its := reader.name(text, "model")) for name in its.names["model"]}
    for text, printed in unknown.items():
        family = families.get(printed.family, []) if printed.family else []
        same = [model for model in family if stored[model][1:] == printed[1:]]
        if len(same) == 1:  # only a credit was added
            yield text, same[0]
            continue
        fitting = [m for m in family if all(a == b or not a or not b for a, b in zip(stored[m], printed, strict=True))]
        if len(fitting) == 1 and fitting[0] not in spelled:
            own = stored[fitting[0]].size
            kin = (each for each in unknown.values() if each.family.startswith(printed.family))
            if all(each == printed or (own and each.size not in ("", own)) for each in kin):
                yield text, fitting[0]


def _left_over(
    table: PrintedTable, ours: Sequence[str], models: set[str], found: dict[str, str], reader: LabelReader
) -> Iterator[str]:
    """Yield the model that `Ours` must be where all the others are named, or an empty name if none is left."""

    def named(cell: Cell) -> frozenset[str]:
        meaning = reader.name(cell.text, "model")
        return meaning.names["model"] if meaning else frozenset(filter(None, [found.get(cell.text)]))

    titles = {row[0] for row in table.rows if len({cell for cell in row if cell.text}) == 1}
    for line in (*table.rows, *zip(*table.rows, strict=True)) if ours else ():
        if any(cell.text in ours for cell in line):
            rest = [cell for cell in line if cell.text and cell.text not in ours and cell not in titles]
            left = models.difference(*map(named, rest))
            strangers = [cell for cell in rest if not named(cell) and cell is not line[0]]
            if not left or (len(left) == 1 and all(reader.vocabulary.kind_headed(each.text) for each in strangers)):
                yield min(left, default="")
