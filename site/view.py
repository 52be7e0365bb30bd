"""Put a verification into plain words for the reviewer's page. It decides nothing: every verdict is the verifier's."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from counterproof import __version__
from counterproof.formats.errors import CounterproofError, InputError
from counterproof.formats.messages import counted, printable, some_of
from counterproof.formats.stores import Folder
from counterproof.verification.results import (
    CLAIMS_CHECK,
    DIGEST_CHECK,
    IDENTITY_CHECK,
    NOT_PROVEN,
    SIGNATURE_CHECK,
    Check,
    Verification,
    is_identity_unchecked,
)
from counterproof.verification.review import Given

Json = dict[str, Any]

_MARKS = {"failed": "wrong", "not_checked": "unchecked", "passed": "agreed"}
"""From worst to best. A cell with several numbers gets the worst of their marks."""
_PARTS = {
    "lower": "lower bound",
    "upper": "upper bound",
    "n_units": "number of cases",
    "n_sources": "number of sources",
    "n_counted": "count",
}
_QUESTIONS = {
    "--study": "Which study are the tables about?",
    "--model": "Which model are the tables about, where no label says?",
    "--metric": "Which metric do the tables give, where no label says?",
}
_NEEDS_A_TERMINAL = {
    SIGNATURE_CHECK: "The release is signed, but a browser cannot check that signature. Use reviewer_verify.py with "
    "--allowed-signers and the author's key.",
}
_ADVICE = re.compile(
    r"(?<=\.) [A-Z](?:(?!\. ).)*?(?<!\S)--(?:row|column|study|model|metric|json|artifacts)\b.*|(?<=\.) --json .*"
)
_NOT_BEST = ("cell that is marked as the best is not", "cells that are marked as the best are not")
_TOO_CLOSE = ("best cell cannot be told from the runner-up", "best cells cannot be told from the runner-up")
_NO_CELL = ("result in the text is in no table", "results in the text are in no table")
_MOST_IN_SUMMARY, _LETTERS_AROUND = 20, 45


class Setting(NamedTuple):
    option: str
    label: str
    chosen: str

    @property
    def value(self) -> str:
        return f"{self.label}={self.chosen}" if self.label else self.chosen


class Menus:
    """Remembers each label's choices, since a label that has been settled is no longer among the findings."""

    def __init__(self) -> None:
        self._choices: dict[tuple[str, str], Sequence[str]] = {}

    def offer(self, numbers: Iterable[Json], settings: Sequence[Setting]) -> list[Json]:
        chosen = {(each.option, each.label): each.chosen for each in settings}
        unsettled = {(its["option"], its["label"]): its["choices"] for each in numbers if (its := each.get("settle"))}
        self._choices = {key: its for key, its in self._choices.items() if key in chosen or key in unsettled}
        self._choices |= {key: its for key, its in unsettled.items() if key not in chosen}
        return [
            {
                "option": option,
                "label": label,
                "question": f"“{printable(label)}” means" if label else _QUESTIONS[option],
                "choices": choices,
                "chosen": chosen.get((option, label)),
            }
            for (option, label), choices in self._choices.items()
        ]

    def refusal(self, error: CounterproofError, settings: Sequence[Setting]) -> Json:
        """The menus stay, so that a choice which was refused can be taken back."""
        return {
            "headline": "There is no verdict yet.",
            "findings": [{"heading": "What is in the way", "items": [_item(str(error))]}],
            "menus": self.offer([], settings),
        }


def waiting(*, has_manuscript: bool) -> Json:
    if not has_manuscript:
        return {}
    return {
        "headline": "Now add the release.",
        "sentences": ["None of these files holds one. It is usually a .zip among the supplementary files."],
    }


def describe(
    result: Verification,
    given: Given,
    manuscript: Sequence[Path],
    digest: str | None,
    menus: Menus,
    settings: Sequence[Setting],
) -> Json:
    data = next((check.data for check in result.checks if check.name == CLAIMS_CHECK), {})
    numbers = data.get("numbers", [])
    headline, *sentences = _verdict_in_words(result, data, has_manuscript=bool(manuscript))
    offered = menus.offer(numbers, settings)
    view = {
        "verdict": result.verdict,
        "headline": headline,
        "sentences": sentences,
        "to_weigh": _to_weigh(data),
        "hint": _hint(offered),
        "problems": list(_problems(result, numbers)),
        "menus": offered,
        "tables": list(_tables(data)),
        "findings": [each for each in _findings(result, data) if each["items"]],
        "unchecked": list(_unchecked(result, numbers)),
        "limits": _limits(result, has_numbers=bool(numbers)),
        "checks": list(map(_check, result.checks)),
        "digest": _digest(result, digest),
        "json": json.dumps(result.to_json(), indent=2),
    }
    return view | {"summary": _summary(view, given, manuscript, digest, settings)}


def _verdict_in_words(result: Verification, data: Mapping[str, Any], *, has_manuscript: bool) -> Iterator[str]:
    """These sentences hold nothing from the user's files, so that no file can put words into the verdict."""
    failed = {check.name.partition(":")[0]: check for check in result.checks if check.status == "failed"}
    checked, wrong, left = (data.get(name, 0) for name in ("checked", "wrong", "not_checked"))
    if failed.keys() - {CLAIMS_CHECK}:
        yield _why_release_fails(failed)
        yield from ["So the manuscript was not compared with it."] * has_manuscript
        return
    if any(check.status == "incomplete" and not check.name.startswith(CLAIMS_CHECK) for check in result.checks):
        yield "The release’s files are intact, but its results cannot be computed again here."
        yield "It withholds the true answers, so its numbers are only the authors’ word."
        return
    if not has_manuscript:
        yield "The release’s tables follow from its raw outputs."
        yield "No manuscript has been added, so no printed number was checked."
        if any(check.name == "beside" for check in result.checks):
            yield "If the paper is among the files that came with the release, unpack it and add it here."
    elif wrong:
        yield f"{counted(wrong, 'printed number differs', 'printed numbers differ')} from what the raw outputs give."
        rest = f", and {left} could not be checked" * bool(left)
        yield f"{counted(checked - wrong, 'other agrees', 'others agree')}{rest}."
    elif not checked:
        yield (
            "No number in the manuscript could be matched with the release."
            if data
            else "The manuscript could not be read."
        )
        yield "This does not mean that any number is wrong. The release’s own tables follow from its raw outputs."
    elif result.verdict == "PASSED":
        yield "The results in the paper’s tables follow from the raw outputs."
        yield f"{counted(checked, 'number was', 'numbers were')} checked, at the precision printed."
        if aside := data.get("no_result"):
            yield f"{counted(aside, 'other was', 'others were')} not counted as results, and so not checked."
        if figures := data.get("figures"):
            yield f"{counted(figures, 'figure was', 'figures were')} not read, so look there for pictures of tables."
    elif result.verdict == "INCOMPLETE":
        yield "No wrong number was found, but not everything could be checked."
        rest = f"{left} could not be checked" if left else "part of the manuscript could not be read"
        yield f"{counted(checked, 'number agrees', 'numbers agree')} with the raw outputs, and {rest}."
    else:
        yield "The manuscript does not agree with the release."
    if is_identity_unchecked(result):
        yield "Nothing shows yet that this is the release that the authors published. The paper’s digest would."


def _to_weigh(data: Mapping[str, Any]) -> str:
    """Count the findings that speak against the paper, so that a pass does not hide them."""
    doubts = Counter(filter(None, map(_doubt, data.get("best", ()))))
    doubts[_NO_CELL] = sum(not each["cells"] for each in data.get("quoted", ()))
    said = [counted(doubts[wording], *wording) for wording in (_NOT_BEST, _TOO_CLOSE, _NO_CELL) if doubts[wording]]
    return f"To weigh, though no verdict rests on it: {'; '.join(said)}." if said else ""


def _doubt(best: Json) -> tuple[str, str] | None:
    return _NOT_BEST if best["is_best"] is False else _TOO_CLOSE if best["told_apart"] is False else None


def _hint(menus: Sequence[Json]) -> str:
    count = sum(not each["chosen"] for each in menus)
    return f"To check more, say below what {counted(count, 'label means', 'labels mean')}." if count else ""


def _why_release_fails(failed: Mapping[str, Check]) -> str:
    first = next(iter(failed.values()))
    if first.name in ("archive", "checksums") and all(problem.kind == "unreadable" for problem in first.problems):
        return "This file is not a release that can be read."
    if "checksums" in failed:
        return "The release’s files are not those that it lists."
    if DIGEST_CHECK in failed:
        return "This is not the release that the digest names."
    if "replay" in failed:
        return "The release’s own tables do not follow from its raw outputs."
    return "The release fails one of its own checks."


def _item(text: str, cell: int | None = None, is_doubtful: bool = False) -> Json:
    return {"text": printable(text), "cell": cell, "mark": "weigh" if is_doubtful else None}


def _without_options(text: str) -> str:
    """Reword a message for the page, which has menus in place of options and calls a bundle a release."""
    return _ADVICE.sub("", text).replace("he bundle", "he release")


def _cause(number: Json) -> str:
    explanations = (each["text"] for each in number["explanations"])
    return " ".join(map(_without_options, [number["cause"], *explanations]))


def _problems(result: Verification, numbers: Sequence[Json]) -> Iterator[Json]:
    wrong = [each for each in numbers if each["status"] == "failed"]
    for check in result.checks:
        if check.name == CLAIMS_CHECK and wrong:
            yield from (_item(f"{_capital(each['place'])}: {_cause(each)}", each.get("cell")) for each in wrong)
        else:
            yield from (_item(_without_options(str(problem))) for problem in check.problems)


def _unchecked(result: Verification, numbers: Sequence[Json]) -> Iterator[Json]:
    by_cause: dict[str, list[Json]] = defaultdict(list)
    for each in numbers:
        if each["status"] == "not_checked":
            by_cause[_cause(each)].append(each)
    for cause, alike in by_cause.items():
        yield _item(f"{some_of((each['printed'][:40] for each in alike), 4)}: {cause}", alike[0].get("cell"))
    for check in result.checks:
        is_told = check.name in (IDENTITY_CHECK, f"{CLAIMS_CHECK}-coverage") or check.data
        if check.name == f"{CLAIMS_CHECK}-unread":
            yield from (_item(f"Not read: {note}") for note in check.notes)
        elif check.status in ("not_checked", "incomplete") and not is_told:
            study = check.name.partition(":")[2]
            text = _NEEDS_A_TERMINAL.get(check.name) or _without_options(check.summary)
            text += " That needs reviewer_verify.py in a terminal." * (" --" in text and check.name != SIGNATURE_CHECK)
            yield _item(f"{study}: {text}" if study else text)
    if names := [n.rpartition(": ")[0] for check in result.checks if check.name == "layout" for n in check.notes]:
        yield _item(f"What these files of the release say, beyond their checksums: {some_of(names, 12)}.")
    if is_identity_unchecked(result):
        yield _item("Whether this is the published release. Its files were only checked against each other.")


def _limits(result: Verification, *, has_numbers: bool) -> list[Json]:
    claims = NOT_PROVEN["review" if has_numbers else "verify"] if has_numbers or result.verdict != "FAILED" else ()
    return [_item(f"{claim[0].upper()}{claim[1:-1]}.") for claim in claims]


def _findings(result: Verification, data: Mapping[str, Any]) -> Iterator[Json]:
    """In each list, what speaks against the paper comes first, since a long list is cut short."""
    best = sorted(data.get("best", ()), key=lambda each: (each["is_best"] is None, each["is_best"], not _doubt(each)))
    yield {"heading": "Cells marked as the best", "items": list(map(_best_item, best))}
    wrong = {each.get("cell") for each in data.get("numbers", ()) if each["status"] == "failed"}
    quoted = sorted(
        data.get("quoted", ()), key=lambda each: (not _is_unsupported(each, wrong), not each["is_abstract"])
    )
    items = [_item(_quote(each), next(iter(each["cells"]), None), _is_unsupported(each, wrong)) for each in quoted]
    yield {"heading": "Results quoted in the text", "items": items}
    of_claims = [check for check in result.checks if check.name == CLAIMS_CHECK and check.data]
    # Those of `claims` repeat what the replay says of the models in the paper.
    checks = of_claims or [check for check in result.checks if check.name.startswith("replay:")]
    notes = dict.fromkeys(_without_options(note) for check in checks for note in check.notes)
    yield {"heading": "Worth knowing", "items": [_item(_capital(note)) for note in notes]}


def _best_item(best: Json) -> Json:
    about = f"{best['replayed']['endpoint']}, " if best["replayed"] else ""
    text = f"{best['printed']} ({about}{best['place']}): {_without_options(best['text'])}"
    return _item(text, best["cell"], bool(_doubt(best)))


def _is_unsupported(quote: Json, wrong: set[int]) -> bool:
    return all(cell in wrong for cell in quote["cells"])


def _quote(quote: Json) -> str:
    """Show a number with the words around it, less any word that was cut in half at either end."""
    before, after = quote["before"], quote["after"]
    before = before if len(before) < _LETTERS_AROUND else "… " + before[-_LETTERS_AROUND:].partition(" ")[2]
    after = after if len(after) < _LETTERS_AROUND else after[:_LETTERS_AROUND].rpartition(" ")[0] + " …"
    where = "the abstract" if quote["is_abstract"] else "the text"
    words = before + quote["printed"].lstrip("<>≤≥") + after
    return f"{quote['printed']} in {where}, {quote['place']} (“{words}”): {quote['text']}"


def _tables(data: Mapping[str, Any]) -> Iterator[Json]:
    by_cell: dict[int | None, list[Json]] = defaultdict(list)
    for each in data.get("numbers", ()):
        by_cell[each.get("cell")].append(each)
    remarks: dict[int | None, list[Json]] = defaultdict(list)
    for each in data.get("best", ()):
        text = f"It is marked as the best. {_without_options(each['text'])}"
        remarks[each["cell"]].append(_item(text, is_doubtful=bool(_doubt(each))))
    for table in data.get("tables", ()):
        place = table["place"]
        title = table["title"] or (_capital(place) if "table " in place else f"The table{f' at {place}' * bool(place)}")
        yield {
            "title": printable(title),
            "caption": printable(table["caption"].removeprefix(table["title"]).strip()),
            "rows": [[_cell(cell, by_cell[cell["id"]], remarks[cell["id"]]) for cell in row] for row in table["rows"]],
        }


def _cell(cell: Json, numbers: Sequence[Json], remarks: Sequence[Json]) -> Json:
    evidence = [{"mark": _MARKS.get(each["status"]), "text": printable(_evidence(each))} for each in numbers]
    statuses = {each["status"] for each in numbers}
    return cell | {
        "text": printable(cell["text"]),
        "mark": next((mark for status, mark in _MARKS.items() if status in statuses), None),
        "settle": next((each["settle"] for each in numbers if each["settle"]), None),
        "is_doubtful": any(each["mark"] for each in remarks),
        "evidence": [*evidence, *remarks],
    }


def _evidence(number: Json) -> str:
    printed, replayed = number["printed"], number["replayed"]
    if number["status"] == "failed":
        return _capital(_cause(number))
    if number["status"] != "passed":
        return f"{printed}: {_cause(number)}"
    if not replayed:
        return f"{printed} is the size of the sample in the release."
    what = _key(replayed) + (f" minus {_key(replayed['versus'])}" if "versus" in replayed else "")
    value = "undefined" if replayed["value"] is None else f"{replayed['value']:.8g}"
    part = (_PARTS.get(replayed["part"]) or replayed["part"]) + (f" ({replayed['kind']})" if "kind" in replayed else "")
    apart = f" This model is not comparable with the others: {' '.join(number['not_comparable'])}"
    text = (
        f"{printed} was read as the {part} for {what}, in the study {replayed['study']}. The raw outputs give {value}."
    )
    return " ".join(filter(None, [text + apart * bool(number["not_comparable"]), number["cause"]]))


def _key(cell: Mapping[str, Any]) -> str:
    within = (f"{kind} {cell[kind]}" for kind in ("class", "group", "condition", "run") if cell.get(kind))
    return ", ".join([f"{cell['endpoint']} of {cell['model']}", *within])


def _check(check: Check) -> Json:
    texts = [check.summary, *map(str, check.problems), *check.notes]
    return {"heading": printable(f"{check.name}: {check.status.replace('_', ' ')}"), "items": list(map(_item, texts))}


def _digest(result: Verification, digest: str | None) -> Json:
    status = next((check.status for check in result.checks if check.name == DIGEST_CHECK), None)
    if status is None:
        return {"text": "The digest could not be compared." * bool(digest)}
    return {
        "mark": _MARKS[status],
        "text": f"This is {'not ' * (status != 'passed')}the release that the digest names.",
    }


def _summary(
    view: Json, given: Given, manuscript: Sequence[Path], digest: str | None, settings: Sequence[Setting]
) -> str:
    def section(heading: str, items: Sequence[Json]) -> list[str]:
        more = [f"- And {len(items) - _MOST_IN_SUMMARY} more."] * (len(items) > _MOST_IN_SUMMARY)
        return ["", f"{heading}:", *(f"- {each['text']}" for each in items[:_MOST_IN_SUMMARY]), *more] if items else []

    store = None if isinstance(given.release, InputError) else given.release.store
    release = str(given.path) if store is None or isinstance(store, Folder) else f"{store} (SHA-256 {store.sha256})"
    subject = f"{', '.join(map(str, manuscript))} against {release}" if manuscript else release
    read_as = [
        _item(f"“{each.label}” as {each.chosen}" if each.label else f"the {each.option[2:]} as {each.chosen}")
        for each in settings
    ]
    options = [word for each in settings for word in (each.option, each.value)] + ["--expect-sha256", digest] * bool(
        digest
    )
    command = shlex.join(map(str, ["python3", "reviewer_verify.py", given.path, *manuscript, *options]))
    lines = [
        printable(f"I checked {subject} with Counterproof {__version__}."),
        "",
        " ".join([f"Result: {view['verdict']}.", view["headline"], *view["sentences"], view["digest"]["text"]]).strip(),
        *filter(None, [view["to_weigh"]]),
        *section("What does not hold", view["problems"]),
        *section("I read", read_as),
        *(line for each in view["findings"] for line in section(each["heading"], each["items"])),
        *section("What was not checked", view["unchecked"]),
        *section("What these checks cannot prove", view["limits"]),
        "",
        printable(f"To repeat this: {command}"),
    ]
    return "\n".join(lines)


def _capital(text: str) -> str:
    """Capitalise a sentence, unless it begins with a name."""
    return text[0].upper() + text[1:] if re.match("(model|line|record|page|table|row|the) ", text) else text
