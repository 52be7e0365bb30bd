"""Resampling of sources, with the draws of NumPy's default generator and exact integer sums.

`pcg64` is the short, plain statement of the stream. `lanes` gives the same draws quickly with the
standard library, and `with_numpy` more quickly still. Sums are integers, so all three agree to the bit.
"""
