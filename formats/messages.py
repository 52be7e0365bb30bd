"""Word what the commands print, and turn any error that ends a command into a message and an exit code."""

import gc
import io
import os
import re
import sys
from collections.abc import Callable, Iterable

from .errors import CounterproofError, describe_os_error

Progress = Callable[[int, int], None]
"""Long work calls this with the number done and the total."""

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out line breaks and control characters, so that a name cannot forge or hide output."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def some_of(names: Iterable[str], most: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def with_interval(estimate: float | None, lower: float | None, upper: float | None, *, sign: str = "") -> str:
    """Format a value as a paper does, 0.694 [0.678, 0.710]. Very small and very large values get an exponent."""
    if estimate is None:
        return "undefined"
    largest = max(abs(value or 0) for value in (estimate, lower, upper))
    spec = f"{sign}z.2e" if 0 < largest < 0.001 or largest >= 1e9 else f"{sign}z.3f"
    bounds = "no interval" if lower is None or upper is None else f"{lower:{spec}}, {upper:{spec}}"
    return f"{estimate:{spec}} [{bounds}]"


def run_command(command: Callable[[], int]) -> int:
    """Run a command and return its exit code. Bad input gives a message on stderr, never a traceback."""
    # The commands make many small objects and few cycles; by default the collector would scan them constantly.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console that cannot show a name must not stop the verdict.
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command()
        sys.stdout.flush()
        gc.freeze()  # spares the collector one more scan as the process ends
        return code
    except CounterproofError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:
        # The reader has gone, as with `| head`; this keeps Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename or 'A file'}: {describe_os_error(error)}. Check the path and its permissions.")
    except UnicodeEncodeError as error:
        name = error.object[max(0, error.start - 20) : error.end + 20]
        return _fail(f"{name!a}: is not {sys.getfilesystemencoding()} text. Run again with PYTHONUTF8=1, or rename it.")
    except RecursionError:
        return _fail("An input is nested too deeply to be handled. Flatten its metadata.")
    except MemoryError:
        return _fail("Out of memory. Check that the inputs are the right files; if so, allow the command more memory.")
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)


def _fail(message: str, exit_code: int = 1) -> int:
    print("Error: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return exit_code
