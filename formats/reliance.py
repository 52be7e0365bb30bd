"""The conditions of the reliance audit, and the names that other people give them."""

from collections.abc import Iterable

from .cell_values import fold

RELIANCE = "reliance-v1"
CONDITIONS = ("baseline", "swapped", "blank", "no_image", "shuffled_options")
BASELINE, SWAPPED, BLANK, NO_IMAGE, SHUFFLED = CONDITIONS

# Each name is as `fold` gives it, with any word for a picture taken out.
_USUAL_NAMES = {
    BASELINE: "baseline original real correct matched own with w multimodal textand textwith text+ vision",
    SWAPPED: "swapped swap mismatched mismatch wrong+ random+ shuffled+ other+ unrelated+",
    BLANK: "blank black+ white+ grey gray empty+",  # black or white alone may be the race that a prompt states
    NO_IMAGE: "no+ without+ wo+ missing+ removed+ blind textonly onlytext questiononly text",
}
_WORDS_FOR_A_PICTURE = ("images", "image", "imgs", "img", "pictures", "picture")


def roles_of(conditions: Iterable[str]) -> dict[str, str]:
    """Return the condition that plays each role, such as {"baseline": "with_image", "no_image": "blind"}.

    It is empty unless exactly one condition shows the right image, and some other does not.
    """
    found: dict[str, list[str]] = {}
    for condition in conditions:
        if role := _role_of(fold(condition)):
            found.setdefault(role, []).append(condition)
    roles = {role: found[role][0] for role in CONDITIONS if len(found.get(role, ())) == 1}
    return roles if BASELINE in roles and len(roles) > 1 else {}


def _role_of(name: str) -> str | None:
    """Return the role that a name suggests. A usual name that ends in + counts only beside a word for the picture."""
    word = next((each for each in _WORDS_FOR_A_PICTURE if each in name), "")
    rest = name.replace(word, "", 1)
    if word and not rest:
        return BASELINE
    spellings = [f"{rest}+", rest] if word else [rest]
    return next((role for role, names in _USUAL_NAMES.items() if {*spellings} & {*names.split()}), None)
