"""SpineFairBench's frozen text rules, `spinefairbench-v1`: keywords, and the class of a response.

They ignore negation and typography on purpose: they must give the published numbers, and never change.
"""
