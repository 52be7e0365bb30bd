"""Keep ids, paths, hosts and exception text out of the words that a bundle must hold: reports and models' names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from ..scoring.replies import ERROR, read_reply

WITHHELD_ERROR = "Error: its text is withheld."

_ROOTS = "home[0-9]?|Users|users|root|mnt|media|scratch|data|srv|var|tmp|opt|usr|work|projects?|nfs|gpfs|lustre|Volumes"
_REST = r"""[^\s"'<>()]*"""
_LOCAL_PATH = (
    rf"(?<![\w/.:])(?:~|/(?:{_ROOTS})|(?:/[\w.-]+)+(?=/[\w-]+\.[A-Za-z]))/{_REST}|(?:\b[A-Za-z]:|\\)\\\w{_REST}"
)
_OTHER_PATH = rf"\b[A-Za-z]:/(?:Users|{_ROOTS})/{_REST}|(?<![^\s\"'(=])(?:/[A-Za-z][\w.-]*){{3}}{_REST}"
_DOMAINS = "local|localdomain|internal|intranet|lan|corp|example|com|org|net|edu|gov|(?:nhs|ac|co)\\.uk"
# A dotted name alone may be two sentences or a version, so it needs a port, a user or a usual ending.
_HOST = re.compile(
    r"(?<![\w.-])(?:(?:[0-9]{2,3}(?:\.[0-9]{1,3}){3}|localhost"
    rf"|(?:[\w-]+\.)+(?:{_DOMAINS}|[a-z]{{2,}}(?=:[0-9]{{2,5}}\b)))(?![\w-]|\.\w)"
    r"|(?<=\w@)(?:[\w-]+\.)+[a-z]{2,}\b)(?::[0-9]{2,5}\b)?"
)
_MAILBOX = r"(?<![\w.+-])[\w.+-]+@(?=[\w-]+\.[A-Za-z])"
_EXCEPTION = r"(?<=[a-z]Error: ).+|(?<=[a-z]Exception: ).+|(?<=Traceback \(most recent call last\):)(?s:.+)"
_PLACE = re.compile(rf"(?<=://){_REST}|{_LOCAL_PATH}|{_OTHER_PATH}|{_MAILBOX}|{_HOST.pattern}|{_EXCEPTION}")
_PATH_IN_TEXT = re.compile(_LOCAL_PATH)
_RECORD_NUMBER = re.compile(r"(?<![0-9.])[0-9]{6,}")
_WORD = re.compile(r"[^\W_]+")
_EXTENSION = re.compile(r"\.(?:png|jpe?g|tiff?|bmp|dcm|dicom|nii(?:\.gz)?|np[yz]|txt|json)$", re.IGNORECASE)
_NOT_PROSE = re.compile(r"[0-9_./\\^]")
_SHORTEST_ID, _SHORTEST_OWN_ID = 5, 3

_OPENS_AS_PATH = re.compile(r"\.{0,2}/|~|[A-Za-z]:[\\/]|\\\\")
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]*://[^/?]*")
_HOME = re.compile(r"(?:^|[\\/])(?:home[0-9]?|[Uu]sers)[\\/][^\\/]+")
_HUB_ID = re.compile(r"(?:[A-Za-z]+:)?[^/\\.:~]+/[^/\\]*")
_WINDOWS_PATH = re.compile(r"[\w.:~$-]*(?:\\[\w.~$-]*)+")
_WEIGHTS = re.compile(r"\.(?:pth?|ckpt|bin|safetensors|onnx|h5|gguf|pkl|py|csv|json)\b")
_TOKEN = re.compile(r"[^\s(),;=]+")


class Mask:
    """Blanks out the given ids wherever a text repeats one, as well as hosts, paths and exceptions.

    Letters become x and digits 0, so a report keeps its number of tokens. An id that could be ordinary prose, such as
    `120` or `Doe`, is blanked out only in the reports on that patient.
    """

    def __init__(self, ids: Iterable[str] = ()) -> None:
        spellings = {spelling for name in ids for spelling in _spellings(name)}
        self._has_ids = bool(spellings)
        self._ids = {each.lower() for each in spellings if len(each) >= _SHORTEST_ID and _NOT_PROSE.search(each)}
        self._lengths: dict[str, set[int]] = {}
        for name in self._ids:
            if word := _WORD.match(name):
                self._lengths.setdefault(word[0], set()).add(len(name))

    def text(self, text: str, patient: str = "", published: str = "") -> str:
        """Blank out ids, paths and hosts. Any that is also in `published`, such as a question's options, stays."""
        spans = [*(match.span() for match in _PLACE.finditer(text)), *self._ids_in(text, patient)]
        return _blanked(text, spans, published)

    def report(self, report: str, patient: str = "") -> str:
        """Blank a report as `text` does. An error's text may hold anything, so none of it stays."""
        return WITHHELD_ERROR if read_reply(report).status == ERROR else self.text(report, patient)

    def name(self, text: str, published: str = "") -> str:
        """Blank only the listed ids in a model's name.

        A long number there is more likely a date or a training step than a record number.
        """
        return _blanked(text, self._listed_in(text), published)

    def is_private(self, label: str) -> bool:
        """Say whether a short label, such as a group's, has an id, a path, a host or a file's name in it."""
        return bool(_PLACE.search(label) or _EXTENSION.search(label) or any(self._listed_in(label)))

    def is_private_name(self, name: str) -> bool:
        """Say the same of a run's or a condition's name, which may also be a relative path."""
        return self.is_private(name) or without_paths(name) != name

    def credit(self, text: str) -> str:
        """Blank out paths and listed ids. A credit is written for publication, so its links stay."""
        return _blanked(text, [*(match.span() for match in _PATH_IN_TEXT.finditer(text)), *self._listed_in(text)])

    def _ids_in(self, text: str, patient: str) -> Iterator[tuple[int, int]]:
        yield from self._listed_in(text)
        # A later model's report may repeat a patient's id, which the bundle no longer knows.
        if self._has_ids:
            yield from (match.span() for match in _RECORD_NUMBER.finditer(text))
        if len(patient) >= _SHORTEST_OWN_ID and patient.lower() in text.lower():
            yield from (match.span() for match in _as_word(patient).finditer(text))

    def _listed_in(self, text: str) -> Iterator[tuple[int, int]]:
        for word in _WORD.finditer(text) if self._ids else ():
            for length in self._lengths.get(word[0].lower(), ()):
                start, end = word.start(), word.start() + length
                if text[start:end].lower() in self._ids and not text[end : end + 1].isalnum():
                    yield start, end


def without_paths(name: str) -> str:
    """Cut each path or address in a name to its last part. A hub id, such as org/name, stays. A host goes."""
    if _OPENS_AS_PATH.match(name):
        return _last_part(name)
    return _TOKEN.sub(lambda token: _last_part(token[0]) if _is_path(token[0]) else _without_host(token[0]), name)


def distinct_names(names: Iterable[str], mask: Mask, reserved: Iterable[str] = ()) -> dict[str, str]:
    """Return the name to publish for each one. Those that would become alike are numbered, in their sorted order."""
    cut = {name: mask.name(without_paths(name)) for name in sorted(set(names))}
    uses, taken = Counter(cut.values()), {*cut.values(), *reserved}
    for name, short in cut.items():
        if uses[short] > 1 and name != short:
            cut[name] = next(each for n in range(1, len(taken) + 2) if (each := f"{short} ({n})") not in taken)
            taken.add(cut[name])
    return cut


def numbered(prefix: str, ordered: Collection[str]) -> dict[str, str]:
    """Give each name the next number. The numbers are padded, so that they sort as the names did."""
    width = max(3, len(str(len(ordered))))
    return {name: f"{prefix}-{number:0{width}}" for number, name in enumerate(ordered, start=1)}


def _as_word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", re.IGNORECASE)


def _is_path(token: str) -> bool:
    if "/" not in token:
        return bool(_WINDOWS_PATH.fullmatch(token))
    return len(token) > 1 and not (_HUB_ID.fullmatch(token) and not _WEIGHTS.search(token))


def _last_part(path: str) -> str:
    parts = re.split(r"[\\/]", _HOME.sub("/", _ADDRESS.sub("/", path)).partition("?")[0])
    return _without_host(next((part for part in reversed(parts) if part.strip(" .~")), "model"))


def _without_host(word: str) -> str:
    rest = _HOST.sub("", word)
    return word if rest == word else rest.strip("@:/") or "model"


def _spellings(name: str) -> Iterator[str]:
    """Yield the parts of a path that give an id away.

    They are the file, its stem and any numbered folder. Another folder may be named after a finding.
    """
    *folders, file = re.split(r"[\\/]", name)
    for part in {name, file, *(folder for folder in folders if any(map(str.isdigit, folder)))}:
        plain = part.lstrip("/\\._- ")
        yield from filter(None, (plain, _EXTENSION.sub("", plain)))


def _blanked(text: str, spans: Iterable[tuple[int, int]], published: str = "") -> str:
    letters = list(text)
    for start, end in spans:
        if not (published and _as_word(text[start:end]).search(published)):
            letters[start:end] = map(_blank, text[start:end])
    return "".join(letters)


def _blank(character: str) -> str:
    if not character.isalnum():
        return character
    # ROUGE takes any other script for a gap between words, so it must stay one.
    return ("0" if character.isdigit() else "x") if character.isascii() else "•"
