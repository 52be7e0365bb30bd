"""Labellers turn a report into CheXpert classes. A released one never changes; a better one is added."""

from collections.abc import Callable

from . import chexpert_rules_v1
from .mentions import Mention

DEFAULT_LABELLER = "chexpert-rules-v1"
LABELLERS: dict[str, Callable[[str], list[Mention]]] = {"chexpert-rules-v1": chexpert_rules_v1.find_mentions}
