"""Audits, labellers, the bootstrap and ranking.

from counterproof.scoring import clustered_interval, score

lower, upper = clustered_interval([1, 0, 1, 1], ["a", "a", "b", "c"])
ranking = score("run/submission.json")["ranking"]
"""

from .intervals import clustered_interval
from .scorer import score

__all__ = ["clustered_interval", "score"]
