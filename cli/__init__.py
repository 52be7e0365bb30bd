"""The `counterproof` command. It parses and prints; the work is done by the other packages."""

from .commands import main

__all__ = ["main"]
