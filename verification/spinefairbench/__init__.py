"""The checks that concern SpineFairBench alone. Each takes a `Release` and gives an `Outcome`."""
