"""The design of a counterfactual study: pairs of a source radiograph and one edit of it."""

from collections.abc import Mapping
from typing import Any

from .study import Study

AUDIT = "counterfactual"
SOURCE, EDITED = CONDITIONS = ("source", "edited")


def design_to_json(sources: Mapping[str, str]) -> dict[str, Any]:
    return {"pairs": {pair: sources[pair] for pair in sorted(sources)}}


def parse_design(study: Study) -> dict[str, str]:
    """The source of each pair, by pair id."""
    return {pair: source.text() for pair, source in study.design.only("pairs")["pairs"].entries()}
