"""Make a study and its panel fit for strangers: no id, file name, path, host, reference or exception text."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.aliases import ITEM, PAIR, SHORTEST_CHECK, full_check, in_order
from ..formats.counterfactual import DRAW
from ..formats.errors import InputError, UsageError
from ..formats.evaluation import is_baseline
from ..formats.locations import PROMPTS
from ..formats.messages import counted, some_of
from ..formats.study import Study
from ..formats.submission import OK, Output, Slot, Submission
from ..formats.writing import dump_json
from ..generation.public_datasets import has_phantoms, public_dataset
from ..importers import Draft
from ..importers.masking import WITHHELD_ERROR, Mask, distinct_names, numbered, without_paths
from ..importers.shovir import without_dataset
from ..scoring.audits import Audit, audit_of
from ..scoring.audits.evaluation import Evaluation
from ..scoring.audits.ids import Names, id_layout, id_lists, item_kind, listed_id, renamed_item, renamed_study
from ..scoring.replies import ERROR
from ..scoring.text_overlap import NEEDS_TRUTH
from ..scoring.truth import References, references_of, with_confirmed_truth, withheld_references
from .evaluation_names import with_new_slots, with_plain_names, with_plain_runs
from .records import is_code, model_record, output_record, run_record
from .release.screening import refuse_keys

IDS, REFERENCES = PUBLISHABLE = ("ids", "references")

_NOT_THE_MODELS_WORDS = ("error", "filtered", "not_applicable")
_OVERLAP_ENDPOINTS = ("bleu_", "rouge_")
_LONG_CHECK, _FEWEST_STEPS = 32, 8
_DIGITS = re.compile("[0-9]{1,100}")


class _Published(NamedTuple):
    study: Study
    submissions: list[Submission]
    withheld: list[str]
    """What was left out or replaced, as phrases for the user."""


def parse_publish(publish: str | Iterable[str]) -> set[str]:
    given = [publish] if isinstance(publish, str) else publish
    parts = {part.strip().lower() for each in given for part in each.split(",")}
    if unknown := sorted(parts - {*PUBLISHABLE}):
        raise UsageError(f"--publish takes {IDS}, {REFERENCES} or both, but not {unknown[0]!r}.")
    return parts


def refuse_unused_truth(truth: Path | None, studies: Sequence[Study]) -> None:
    """Raise UsageError if a truth is given where none is withheld, since its owner would think that it was used."""
    if truth is not None and not any(each.withholds_references or each.withholds_truth for each in studies):
        raise UsageError(
            f"{truth}: would go unused, since no labels or references are withheld from "
            f"{some_of(each.name for each in studies)}. Leave out --truth. To score by another truth, use `evaluate`."
        )


def drafts_for_strangers(
    drafts: Sequence[Draft], publish: Collection[str], truth: Path | None, earlier: Mapping[str, Collection[str]]
) -> tuple[list[Draft], str | None]:
    """Return the drafts as the bundle holds them, and one line on what was withheld.

    `earlier` has, by study, the models of an earlier version. `truth` has the references that it withholds.
    Raises InputError if withholding would change a number.
    """
    refuse_unused_truth(truth, [draft.study for draft in drafts])
    results: list[Draft] = []
    phrases: list[str] = []
    for draft in drafts:
        _require_held(draft.study, publish)
        # By number, since a model's name may be the very address that holds the key.
        given = enumerate(draft.submissions, start=1)
        refuse_keys({f"{draft.study.name}, model {number}": _words_of(each) for number, each in given})
        notes = list(draft.notes)
        if draft.study.name in earlier:
            study, panel, withheld = _later_version(draft, earlier[draft.study.name])
            notes += _still_held(study, publish)
        else:
            study, panel, withheld = _first_version(draft, publish)
        if study.name != draft.study.name and len(drafts) > 1:
            study = replace(study, name=f"{study.name}-{len(results) + 1}")
        if draft.study.withholds_references:
            if truth:
                panel = withheld_references(study).counted(with_confirmed_truth(study, panel, truth), panel)
            notes += _uncounted(study, panel)
        results.append(draft._replace(study=study, submissions=panel, notes=notes))
        phrases += [f"{phrase} in {study.name}" if len(drafts) > 1 else phrase for phrase in withheld]
    if not phrases:
        return results, None
    is_publishable = any(each.study.id_checks or each.study.withholds_references for each in results)
    advice = f" For data that may be shared, see --publish {IDS},{REFERENCES}." * is_publishable
    return results, f"Withheld {'; '.join(phrases)}.{advice}"


def _words_of(submission: Submission) -> bytes:
    """Return a submission's file without the values that only repeat known names, since numbers hold no key."""
    names, outputs = set[str](), dict(submission.outputs)
    for slot, output in sorted(outputs.items()):
        if output.values and names.issuperset(output.values):
            outputs[slot] = output._replace(values=None)
        else:
            names.update(output.values or ())
    return dump_json(replace(submission, outputs=outputs).to_json())


def _first_version(draft: Draft, publish: Collection[str]) -> _Published:
    study, submissions = draft.study, draft.submissions
    audit, hides_ids = audit_of(study), _has_private_ids(study) and IDS not in publish
    sources = _numbered_sources(audit) if hides_ids else {}
    mask = Mask([*chain(*_lists_of(audit).values()), *sources, *draft.original_ids] if hides_ids else ())
    withheld, references = ["patient ids, item ids and file names"] * hides_ids, _private_references(study)
    if isinstance(audit, Evaluation):
        _require_plain_truth(audit, mask)
        study, submissions, renamed = with_plain_names(study, audit.design, submissions, mask)
        audit, withheld = audit_of(study) if renamed else audit, withheld + renamed
    study = _with_plain_design(replace(study, credit=mask.credit(study.credit)), mask)
    if references and REFERENCES in publish and hides_ids:
        study = references.blanked(study, mask.text)
    cleaner = _Cleaner(audit, mask, submissions, is_private=hides_ids or bool(study.id_checks), published=study)
    panel = [_with_plain_tools(cleaner.submission(each), study) for each in submissions]
    if references and REFERENCES not in publish:
        withheld.append(counted(references.count(study), "reference report"))
        study, panel = references.withheld(study, panel)
    if study.withholds_truth:
        withheld.append("the truth, the models' outputs, subgroups and exact figures, which only the truth opens")
    if hides_ids:
        study, panel = _without_ids(without_dataset(study), panel, sources, audit)
    return _Published(study, panel, [*withheld, *cleaner.withheld()])


def _later_version(draft: Draft, frozen: Collection[str]) -> _Published:
    """Clean only the added models. The rest stays as it was frozen, since others have its digests and use its ids."""
    study, mask = draft.study, Mask(draft.original_ids)
    added, renamed = with_plain_runs([each for each in draft.submissions if each.name not in frozen], mask)
    cleaner = _Cleaner(audit_of(study), mask, added, is_private=bool(study.id_checks), taken=frozen)
    panel = [each for each in draft.submissions if each.name in frozen]
    panel += [_with_plain_tools(cleaner.submission(each), study) for each in added]
    return _Published(study, panel, [*renamed, *cleaner.withheld()])


def _require_plain_truth(audit: Evaluation, mask: Mask) -> None:
    """Refuse options or answers that hold an id or a path.

    Replies are graded against them as they are written, so they cannot be blanked.
    """
    for item in () if audit.study.withholds_truth else audit.design.cases:
        text = audit.published_text(item)
        # A number may well be both an answer and another question's id.
        if text and _DIGITS.sub("", mask.credit(text)) != _DIGITS.sub("", text):
            raise InputError(
                f"{audit.study.name}: the options or answers of item {item} hold an id or a path. Remove it from the "
                "truth, or give --publish ids if it is an id that may be published."
            )


def _has_private_ids(study: Study) -> bool:
    return not (study.id_checks or has_phantoms(study) or public_dataset(study))


def _private_references(study: Study) -> References | None:
    references = None if has_phantoms(study) or study.withholds_truth else references_of(study)
    return references if references and references.count(study) else None


def _still_held(study: Study, publish: Collection[str]) -> Iterator[str]:
    held = {IDS: _has_private_ids(study), REFERENCES: _private_references(study)}
    if parts := [part for part, is_held in held.items() if is_held and part not in publish]:
        folder = f"BUNDLE/studies/{study.name}"
        yield (
            f"The earlier version publishes its {' and '.join(parts)}, so this one does too. To withhold them, freeze "
            f"afresh: counterproof freeze {folder} {folder}/panel/*.json --output NEW"
        )


def _uncounted(study: Study, panel: Sequence[Submission]) -> Iterator[str]:
    audit = audit_of(study)
    for submission in panel:
        if any(measure.why_empty == NEEDS_TRUTH for measure in audit.measures(audit.read(submission)).values()):
            yield f"{submission.name}: has no BLEU or ROUGE: {NEEDS_TRUTH}."


def _require_held(study: Study, publish: Collection[str]) -> None:
    for part, is_gone in ((IDS, study.id_checks), (REFERENCES, study.withholds_references)):
        if part in publish and is_gone:
            raise UsageError(
                f"{study.name}: its {part} were withheld when it was frozen, so --publish cannot put them in. "
                "Freeze the original study and its runs again."
            )


class _Cleaner:
    """Takes from a panel's submissions all that a bundle never holds, and counts it."""

    def __init__(
        self,
        audit: Audit,
        mask: Mask,
        panel: Sequence[Submission],
        *,
        is_private: bool,
        taken: Collection[str] = (),
        published: Study | None = None,
    ) -> None:
        """`published` is the study as the bundle will hold it, if its references may have been blanked."""
        self._audit, self._mask, self._is_private = audit, mask, is_private
        self._is_evaluation, references = isinstance(audit, Evaluation), references_of(audit.study)
        has_changed = self._is_evaluation and published and published.design.value != audit.study.design.value
        self._published = audit_of(published) if published and has_changed else audit
        self._counts_key = references.counts_key if references and audit.study.withholds_references else None
        self._names = distinct_names((each.name for each in panel), mask, taken)
        for name, short in self._names.items():
            if short in taken:
                raise InputError(f"model {name}: the panel already has {short!r}, its name without ids. Rename it.")
        backbones = (each.model.get("backbone") for each in panel)
        self._backbones = distinct_names((each for each in backbones if isinstance(each, str)), mask)
        self._errors = self._masked = 0
        self._has_hosts = any("host" in each.model for each in panel)

    def submission(self, submission: Submission) -> Submission:
        if self._is_evaluation and is_baseline(submission.name):
            return submission
        model = model_record(submission.model, self._mask) | {"name": self._names[submission.name]}
        if "backbone" in model:
            model["backbone"] = self._backbones[submission.model["backbone"]]
        draws = _numbered_draws(submission.outputs.values())
        outputs = {slot: self._output(output, draws) for slot, output in submission.outputs.items()}
        inputs, known = submission.inputs, self._audit.inputs.images
        cleaned = replace(
            submission,
            model=model,
            outputs=outputs,
            run=run_record(submission.run, self._mask),
            inputs=replace(
                inputs,
                perturbation=self._audit.inputs.perturbation and inputs.perturbation,
                images={name: digest for name, digest in inputs.images.items() if name in known},
                regions={name: digest for name, digest in inputs.regions.items() if name in known},
            ),
        )
        changed = [slot for slot, output in outputs.items() if output.report != submission.outputs[slot].report]
        if changed or self._published is not self._audit:
            self._require_same_numbers(submission, cleaned, changed)
        return cleaned

    def withheld(self) -> Iterator[str]:
        if self._errors:
            yield f"the text of {counted(self._errors, 'error')}"
        if self._masked:
            yield f"an id, path, host or error that {counted(self._masked, 'report')} repeated"
        if self._has_hosts:
            yield "the servers' hosts"
        if cut := [f"{name} is now {short}" for name, short in self._names.items() if name != short]:
            yield f"part of {counted(len(cut), 'model name')} ({', '.join(cut)})"

    def _output(self, output: Output, draws: Mapping[str, int]) -> Output:
        if output.status == OK and output.report is output.raw is output.metadata is None:
            return output  # it holds only numbers
        source = self._audit.sources[output.slot._replace(run="")]
        is_patient = self._is_private and source != listed_id(self._audit.study, output.slot.item)
        report = output.report and self._report(output, output.report, source if is_patient else "")
        self._masked += report != output.report
        self._errors += output.status == "error" and bool(output.raw)
        keeps_raw = not self._is_private and output.status not in _NOT_THE_MODELS_WORDS
        raw = self._mask.report(output.raw) if keeps_raw and output.raw else output.raw if keeps_raw else None
        metadata = dict(output_record(output.metadata or {}, self._mask, names_are_public=not self._is_private))
        if self._counts_key and self._counts_key in (output.metadata or {}):
            metadata[self._counts_key] = (output.metadata or {})[self._counts_key]
        if metadata.get(DRAW) is not None:
            metadata[DRAW] = draws.get(str(metadata[DRAW]), metadata[DRAW])
        return output._replace(report=report, raw=raw, metadata=metadata or None)

    def _report(self, output: Output, report: str, patient: str) -> str:
        if not self._is_evaluation:
            return self._mask.report(report, patient)
        # Only the audit knows an error's text from an answer such as "Type I error".
        if self._audit.read_output(output).status == ERROR:
            return WITHHELD_ERROR
        return self._mask.text(report, patient, self._audit.published_text(output.slot.item))

    def _require_same_numbers(self, before: Submission, after: Submission, changed: Sequence[Slot]) -> None:
        """Refuse blanking that changes a number.

        Only an occlusion study's BLEU and ROUGE may follow the published text, since an evaluation has printed its own
        already.
        """
        old = self._audit.measures(self._audit.read(before))
        new = self._published.measures(self._published.read(after))
        for endpoint, measure in old.items():
            may_fall = not self._is_evaluation and endpoint.name.startswith(_OVERLAP_ENDPOINTS)
            if measure.units != new[endpoint].units and not may_fall:
                whose = f"its reports repeat an id, path, host or error, as for {changed[0]}," if changed else None
                raise InputError(
                    f"model {before.name}: {whose or 'the references hold an id, path or host,'} and "
                    f"blanking that out would change {endpoint.key}. Remove those words "
                    "from the reports, or give --publish ids if they are ids that may be published."
                )


def _numbered_draws(outputs: Iterable[Output]) -> dict[str, int]:
    """Number the draws, unless all are small numbers. A draw may be a request's id, but need only be distinct."""
    draws = {str(draw) for output in outputs if (draw := (output.metadata or {}).get(DRAW)) is not None}
    if all(re.fullmatch("[0-9]{1,3}", draw) for draw in draws):
        return {}
    return {draw: number for number, draw in enumerate(sorted(draws), start=1)}


def _numbered_sources(audit: Audit) -> dict[str, str]:
    """Number the sources in sorted order. Resampling takes them in that order, so no interval changes."""
    sources = numbered("source", sorted(set(audit.sources.values())))
    # Which sources were held out follows from their ids, so one numbering for all would confirm a guess.
    trained_on = id_layout(audit.study).training_sources(audit.study)
    return sources | numbered("training-source", sorted(trained_on))


def _with_plain_tools(submission: Submission, study: Study) -> Submission:
    """Cut the paths from a submission's tools. One that the study names must stay as the study spells it."""
    scored = study.design.get("computed_by", {}).mapping()
    tools = {kind: it if it == scored.get(kind) else without_paths(it) for kind, it in submission.computed_by.items()}
    return replace(submission, computed_by=tools)


def _with_plain_design(study: Study, mask: Mask) -> Study:
    """Clear the places in a design where a path, a file's name or free text can stand."""
    design = dict(study.design.mapping())
    if "prompt" in design:
        design["prompt"] = _prompt_record(design["prompt"], "prompt")
    if "prompts" in design:
        design["prompts"] = {role: _prompt_record(prompt, role) for role, prompt in design["prompts"].items()}
    if "computed_by" in design:
        design["computed_by"] = {kind: without_paths(tool) for kind, tool in design["computed_by"].items()}
    if "films" in design:
        design["films"] = [_with_coded_reasons(film, mask) for film in design["films"]]
    return study.redesigned(design)


def _prompt_record(prompt: dict[str, str], role: str) -> dict[str, str]:
    """Rename a prompt of the user's own after its role, since its name is that of a private file."""
    ours = {f"spinefairbench-{role}", *(path.stem for path in PROMPTS.glob("*.txt"))}
    return prompt if prompt["name"] in ours else prompt | {"name": role}


def _with_coded_reasons(film: dict[str, Any], mask: Mask) -> dict[str, Any]:
    reasons = {
        target: {kind: why if is_code(why) and mask.name(why) == why else "withheld" for kind, why in kinds.items()}
        for target, kinds in film.get("not_applicable", {}).items()
    }
    return film | {"not_applicable": reasons} if reasons else film


def _without_ids(
    study: Study, panel: Sequence[Submission], sources: Mapping[str, str], original: Audit
) -> tuple[Study, list[Submission]]:
    layout, lists = id_layout(study), _lists_of(original)
    checks = {kind: check_of(kind, ids) for kind, ids in lists.items()}
    names = {kind: _new_aliases(kind, ids, checks[kind]) for kind, ids in lists.items()}
    digits, endings = len(checks[layout.item_kind]), layout.alias_endings(study)
    checks |= {kind: check_of(kind, ids, digits) for kind, ids in layout.further_lists(original).items()}
    names[layout.item_kind] = {item: alias + endings.get(item, "") for item, alias in names[layout.item_kind].items()}
    study = replace(renamed_study(layout.concealed(study), names, sources), id_checks=checks)
    audit = audit_of(study)
    numbers = _numbered_sources(audit)
    expected = {
        slot._replace(item=renamed_item(study, slot.item, names)): sources[its]
        for slot, its in original.sources.items()
    }
    if {slot: numbers[source] for slot, source in audit.sources.items()} != expected:
        raise InputError(
            f"{study.place}: its ids cannot be withheld without changing its intervals. See --publish ids."
        )
    return study, [_renamed(each, study, names, audit.inputs.perturbation) for each in panel]


def _lists_of(audit: Audit) -> Mapping[str, Collection[str]]:
    if item_kind(audit.study) == ITEM:
        return {ITEM: {slot.item for slot in audit.sources}}
    return id_lists(audit.study)


def _renamed(submission: Submission, study: Study, names: Names, perturbation: str | None) -> Submission:
    images = {name: alias for kind, its in names.items() if kind != PAIR for name, alias in its.items()}
    inputs = replace(
        submission.inputs,
        perturbation=perturbation,
        images=dict(sorted((images[name], digest) for name, digest in submission.inputs.images.items())),
        regions=dict(sorted((images[name], digest) for name, digest in submission.inputs.regions.items())),
    )
    moved = with_new_slots(submission, lambda it: Slot(renamed_item(study, it.item, names), it.condition, it.run))
    return replace(moved, inputs=inputs)


def check_of(kind: str, ids: Collection[str], digits: int | None = None) -> str:
    """Return what a bundle keeps of a list.

    A list that is easy to guess gets a check so short that many wrong guesses pass too. Another list of the same
    length then passes by accident once in a million times.
    """
    digits = digits or (SHORTEST_CHECK if _is_easy_to_guess(in_order(kind, ids)) else _LONG_CHECK)
    return full_check(kind, ids)[:digits]


def _new_aliases(kind: str, ids: Collection[str], check: str) -> dict[str, str]:
    """Number the ids. An alias holds the start of the check, so it is not taken for an id or another bundle's alias."""
    return numbered(f"{kind}-{check[:SHORTEST_CHECK]}", in_order(kind, ids))


def _is_easy_to_guess(ordered: list[str]) -> bool:
    """Whether a list is short, or its numbers rise in only a few different steps."""
    parts = [(_DIGITS.sub("", name), list(map(int, _DIGITS.findall(name)))) for name in ordered]
    steps = {
        (words, later_words, *(after - before for before, after in zip(numbers, later, strict=False)))
        for (words, numbers), (later_words, later) in pairwise(parts)
    }
    return len(steps) < _FEWEST_STEPS
