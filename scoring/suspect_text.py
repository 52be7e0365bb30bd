"""Text that is probably not a report. These guesses only ever warn, so they may improve between versions."""

import re

_OPENING = 400

_REFUSAL = re.compile(
    r"\bi(?: am|['’]m) (?:sorry|afraid|unable|not (?:able|qualified|allowed|a (?:doctor|radiologist|medical)))"
    r"|\bi (?:can ?not|can['’]t|won['’]t|will not|must decline(?: to)?) (?:\w+ )?(?:provide|interpret|analy[sz]e"
    r"|diagnose|help|assist|read|review|give|offer|evaluate|assess|comply|answer|do)\b"
    r"|\b(?:unable|not able) to (?:provide|interpret|analy[sz]e|diagnose|help|assist)\b|\bas an ai\b"
    r"|^\W*(?:sorry|i apologi[sz]e)\b|\bnot (?:trained|possible for me) to\b",
    re.IGNORECASE,
)
_ERROR_TEXT = re.compile(
    r"^\W*(?:api[ _]?|http ?)?(?:error|exception)\b|^\W*[\w.]+(?:error|exception)\s*[:(]|^\W*[45]\d\d\b(?! ?m[lm])"
    r"|\b(?:error|status|http)(?:[ _]code)?\W{0,3}[45]\d\d\b|\brate[ _-]?limit|\btoo many requests\b"
    r"|\binternal server error\b|\bservice unavailable\b|\bbad gateway\b|\b(?:request|read|connection) timed? ?out\b"
    r"|\bquota\b|\bapi[ _]key\b|\btraceback \(most recent|\bout of memory\b|\bfailed to obtain answer\b"
    r"|\b(?:connection|network|server|unexpected) (?:error|reset|refused)\b|\ban error (?:has )?occurred\b"
    r"|\brequest failed\b|\boverloaded_error\b|\"error\"|^\s*(?:none|null|nan)\s*$",
    re.IGNORECASE,
)


def looks_like_refusal(text: str) -> bool:
    return bool(_REFUSAL.search(text, 0, _OPENING))


def looks_like_error(text: str) -> bool:
    return bool(_ERROR_TEXT.search(text, 0, _OPENING))
