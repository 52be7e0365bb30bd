"""Print a score as tables on the terminal."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rich import box
from rich.table import Table

from ..formats.conditions import condition_named
from ..formats.messages import counted, with_interval
from ..scoring.failures import FAILURES
from ..scoring.ranking import NOBODY_TO_RANK_WITH
from .display import UNLIMITED_WIDTH, as_text, say, table_console

_NOT_ANSWERED = {
    "not_applicable": "do not apply",
    **{status: status.replace("_", " ") for status in FAILURES},
    "error": "with an error",
    "missing": "missing",
}
_BEYOND_NOISE = "recommendation_excess"
"""A counterfactual study's main endpoint where it has one, since the raw change blames a fair model for its noise."""
_FLOOR_ENDPOINTS = (
    "recommendation_noise_floor",
    _BEYOND_NOISE,
    "diagnostic_noise_floor",
    "diagnostic_excess",
)


def show_score(score: Mapping[str, Any], everything: bool) -> None:
    """Print the verdict and the main table, which fit one screen. `everything` adds the other tables."""
    titles = _titles(score, with_keys=everything)
    shown = list(titles) if everything else [key for key in titles if key in score["ranking"]][:1]
    _show_verdict(score, shown[0] if shown else None)
    is_spine = "primary_endpoints" in score
    if is_spine:
        _show_spine_endpoints(score)
    else:
        _show_diagnosis(score["model"]["name"], score["diagnosis"], score["no_diagnosis_because"])
        _show_coverage(score)
    for key in shown if everything else ():
        if key not in score["ranking"]:
            say(f"  {key} {_value(score['endpoints'][key])}: {score['endpoints'][key]['meaning']} (not ranked)")
    _show_ranking({key: score["ranking"][key] for key in shown if key in score["ranking"]}, titles)
    if everything and not is_spine:
        _show_curves(score["endpoints"])
        show_panel_diagnoses(score)
    if "noise_floor" in score and (everything or is_spine or "against" in score):
        _show_text_tables(score, everything)
    if "against" in score:
        _show_against(score["against"], everything)
    for model, reasons in score.get("panel_not_comparable", {}).items():
        say(f"In the panel, {model} is not comparable:", *(f"  - {why}" for why in reasons))
    unranked = score.get("not_ranked_because", {})
    say(*(f"{key} is not ranked, because {why}." for key, why in unranked.items() if key not in shown))
    say(*(f"Note: {note}" for note in score.get("ranking_notes", ())))
    say(*(f"Warning: {warning}" for warning in score["warnings"]), style="yellow")
    if unshown := len(titles) - len(shown):
        say(f"--all prints {counted(unshown, 'more measure')}.")


def _titles(score: Mapping[str, Any], *, with_keys: bool) -> dict[str, str]:
    """Return a title for each endpoint. The main one comes first: it is a headline endpoint, and ranked if any is."""
    if "primary_endpoints" in score:
        return {key: f"{key.replace('_', ' ').capitalize()}, best first" for key in score["ranking"]}
    endpoints, unranked, titles = score["endpoints"], score["not_ranked_because"], {}
    uses = Counter(each["meaning"] for each in endpoints.values())

    def place(key: str) -> tuple[bool, ...]:
        return key not in score["ranking"], key in unranked, key != _BEYOND_NOISE, not endpoints[key]["headline"]

    for key in sorted(endpoints, key=place):
        meaning, better = endpoints[key]["meaning"], f"; {endpoints[key]['better']} is better"
        # A user's own metric is known only by its name.
        speaks_for_itself = uses[meaning] == 1 and (":" in key or key == _BEYOND_NOISE) and not with_keys
        title = meaning[:1].upper() + meaning[1:] if speaks_for_itself else f"{key}: {meaning}"
        titles[key] = title + (f". It is not ranked, because {unranked[key]}." if key in unranked else better)
    return titles


def _show_verdict(score: Mapping[str, Any], main: str | None) -> None:
    name, study = score["model"]["name"], score.get("study", "SpineFairBench")
    rows = [row for row in score["ranking"].get(main, ()) if row["rank"]]
    if not score["comparable"]:
        reasons = (f"  - {why}" for why in score["not_comparable_because"])
        say(f"{name} is NOT COMPARABLE with the panel of {study}, so it has no rank:", *reasons, style="bold red")
    elif not score["ranked"]:
        lacks_directions = score.get("not_ranked_because", {}).keys() == score["ranking"].keys()
        cause = "none of the study's metrics has a direction" if lacks_directions else NOBODY_TO_RANK_WITH
        say(f"{name} is NOT RANKED on {study}: {cause}.", style="bold red")
    elif own := next((row for row in rows if row["submitted"]), None):
        best, worst = own["rank_interval"]["lower"], own["rank_interval"]["upper"]
        doubt = f", but the data allow any place from {best} to {worst}" * (best < worst)
        say(f"{name} ranks {own['rank']} of {len(rows)} on the main measure of {study}{doubt}.", style="bold")
    else:
        say(f"{name} has no rank on the main measure of {study}, but it has one on others.", style="bold")


def _show_spine_endpoints(score: Mapping[str, Any]) -> None:
    usable, expected = score["coverage"]["usable_pairs"], score["coverage"]["expected_pairs"]
    say(f"{usable} of {counted(expected, 'pair')} usable, in the scope {score['scope']}.")
    for name, cell in score["primary_endpoints"].items():
        say(f"  {name.replace('_', ' ')} {_value({**cell, 'estimate': cell['point_estimate']})}")


def _show_coverage(score: Mapping[str, Any]) -> None:
    coverage = score["coverage"]
    others = "".join(f"; {coverage[status]} {words}" for status, words in _NOT_ANSWERED.items() if coverage[status])
    has_failures = score["comparable"] and any(coverage[status] for status in FAILURES)
    worst = " Each failed reply takes the worst outcome." * has_failures
    say(f"{coverage['ok']} of {counted(coverage['expected'], 'output')} answered{others}.{worst}")


def _show_text_tables(score: Mapping[str, Any], everything: bool) -> None:
    from ..scoring.audits.counterfactual.tables import text_tables_of

    for table in text_tables_of(score):
        if everything or not table.is_detail:
            say("", table.title, style="bold")
            say(table.caption)
            _show_rows(table.header, table.rows, table.labels)
            say(*table.notes)
    say("", *([] if "direction" in score else ["--in-depth adds direction, a second reading and the panel's floors."]))


def _show_against(against: Mapping[str, Any], everything: bool) -> None:
    rows = [
        [
            key,
            *(with_interval(found[side], None, None).partition(" ")[0] for side in ("submission", "against")),
            _value(found["difference"], sign="+"),
            str(found["difference"]["n_units"]),
        ]
        for key, found in against["endpoints"].items()
        # A mitigation can lower the change just by making the model less noisy.
        if everything or found["headline"] or (key in _FLOOR_ENDPOINTS and found["difference"]["n_units"])
    ]
    say(f"Against {against['model']['name']}, paired", style="bold")
    if not against["comparable"]:
        outcome = "so a difference includes the effect of the prompt" if rows else "so there are no differences"
        reasons = (f"  - {why}" for why in against["not_comparable_because"])
        say(f"NOT COMPARABLE, {outcome}:", *reasons, style="bold red")
    _show_rows(["Endpoint", "Submission", "Other run", "Difference", "n"], rows, 1)
    say(*(f"Warning: {warning}" for warning in against["warnings"]), "", style="yellow")


def _show_rows(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> None:
    def table_with(gap: str) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for position, title in enumerate(header):
            table.add_column(title, justify="left" if position < labels else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(as_text, row[:labels]), *(cell.replace(" [", f"{gap}[") for cell in row[labels:]))
        return table

    if rows:
        _print_fitted(table_with)


def _show_curves(endpoints: Mapping[str, Mapping[str, Any]]) -> None:
    """Print μ-F1 against opacity, if some kind of condition was run at more than one opacity."""
    curves: dict[str, dict[int, str]] = {}
    for key, cell in endpoints.items():
        condition = condition_named(key.removeprefix("mu_f1:")) if key.startswith("mu_f1:") else None
        if condition and condition.percent is not None:
            curves.setdefault(condition.kind, {})[condition.percent] = _value(cell)
    if any(len(curve) > 1 for curve in curves.values()):
        table = Table("Opacity", *curves, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for percent in sorted({percent for curve in curves.values() for percent in curve}):
            table.add_row(f"{percent}%", *(curve.get(percent, "") for curve in curves.values()))
        say("", "mu_f1 as the noise grows more opaque")
        table_console().print(table)


def _show_diagnosis(model: str, found: Mapping[str, str] | None, why_none: str | None) -> None:
    if found or why_none:
        verdict, because = (found["verdict"], found["because"]) if found else ("none", why_none or "")
        say(f"Diagnosis of {model}: {verdict}", style="bold")
        say(*(f"  {reason}" for reason in because.split("; ")))


def show_panel_diagnoses(score: Mapping[str, Any]) -> None:
    for model, found in score["panel_diagnoses"].items():
        _show_diagnosis(model, found, None)
    for model, why in score["panel_without_diagnosis"].items():
        _show_diagnosis(model, None, why)


def _print_fitted(table_with: Callable[[str], Table]) -> None:
    """Print a table, with each interval under its value if the terminal is too narrow to keep the names whole.

    `table_with` builds the table, given what to put between a value and its interval.
    """
    console = table_console()
    needed = console.measure(table_with(" "), options=console.options.update_width(UNLIMITED_WIDTH))
    console.print(table_with(" " if needed.maximum <= console.width else "\n"))


def _show_ranking(ranking: Mapping[str, list[dict[str, Any]]], titles: Mapping[str, str]) -> None:
    for key, rows in ranking.items():
        say("", titles[key])
        _print_fitted(partial(_ranking_table, rows))
        say(*_remarks(rows))
    if ranking:
        say(
            "",
            "* is your model. Brackets are 95% intervals, and after a rank stand the places that the data allow.",
        )


def _ranking_table(rows: list[dict[str, Any]], gap: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Rank", no_wrap=True)
    table.add_column("Model", overflow="fold")
    has_differences = any("difference" in row for row in rows)
    for title in ("Estimate", *["Yours minus this model's"] * has_differences, "n"):
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows:
        bounds, unranked = row["rank_interval"], "none" if row["comparable"] else f"not{gap}comparable"
        unranked = "" if row.get("baseline") else unranked
        difference = _value(row["difference"], sign="+") if "difference" in row else ""
        table.add_row(
            f"{row['rank']} ({bounds['lower']}-{bounds['upper']})" if bounds else unranked,
            as_text(row["model"] + (" *" if row["submitted"] else "")),
            _value(row).replace(" [", f"{gap}["),
            *[difference.replace(" [", f"{gap}[")] * has_differences,
            f"{row['n_units']}",
            style="bold" if row["submitted"] else "",
        )
    return table


def _remarks(rows: list[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        if row["reason"] and row["comparable"] and not row.get("baseline"):
            yield f"  {row['model']} has no {'interval' if row['rank'] else 'rank'}: {row['reason']}."
        elif row["degenerate"]:
            yield f"  {row['model']}: the interval is degenerate, so it says nothing about uncertainty."


def _value(cell: Mapping[str, Any], *, sign: str = "") -> str:
    return with_interval(cell["estimate"], cell["ci95"]["lower"], cell["ci95"]["upper"], sign=sign)
