"""Freeze a study into a bundle, and export a bundle's tables.

from counterproof.publishing import freeze

frozen = freeze("study", ["run/submission.json"], output="bundle")
print(frozen.sha256)
"""

from .freezing import freeze

__all__ = ["freeze"]
