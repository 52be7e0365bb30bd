"""Limits far above real use. They turn a damaged or hostile file into a message instead of a hang."""

MAX_TEXT_FILE_BYTES = 2**30
MAX_ITERATIONS = 1_000_000
MAX_DRAWS = 10**10  # resamples x sources
MAX_SEED = 2**128 - 1
MAX_MAGNITUDE = 1e100  # keeps differences of scores, and their squares, finite
