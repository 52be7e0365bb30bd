"""Every error that a user can cause, sorted by who must act. A failed check is a value, not an error."""

from collections.abc import Sequence


class CounterproofError(Exception):
    """Something the user can put right. The message gives the place, the cause and the next step."""

    exit_code = 1


class InputError(CounterproofError):
    """A file cannot be read, or does not hold what it must."""


class UsageError(CounterproofError):
    """The request cannot be carried out as it was made."""

    exit_code = 2


class SubmissionRejected(CounterproofError):
    """A submission was read but is not valid. `problems` holds every reason, each with its place."""

    exit_code = 2

    def __init__(self, place: str, problems: Sequence[str]) -> None:
        super().__init__(place, problems)
        self.place = place
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n  ".join([f"{self.place}: submission rejected:", *self.problems])


def describe_os_error(error: OSError) -> str:
    """The cause alone, without the number and the path that Python adds."""
    return (error.strerror or str(error)).lower()
