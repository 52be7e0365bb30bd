"""Replaying and scoring against a SpineFairBench release, with the counterfactual audit and the shared engine."""
