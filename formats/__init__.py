"""Types, errors, limits, and the readers and writers of every file. Standard library only.

The errors are public. The modules of this package are not.
"""

from .errors import CounterproofError, InputError, SubmissionRejected, UsageError

__all__ = ["CounterproofError", "InputError", "SubmissionRejected", "UsageError"]
