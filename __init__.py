"""Counterproof makes evaluations of medical AI checkable. docs/reference/python.md lists the public names."""

__version__ = "0.3.0"
