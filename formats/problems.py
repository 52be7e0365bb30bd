"""One thing that a check found wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    kind: str
    """`missing`, `changed`, `unlisted`, `unsafe`, `malformed`, `unreadable` or `mismatch`."""
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause
