"""The parts of scripts/bench.

Each part prints its figures, and returns for each of its targets whether it is met.
"""
