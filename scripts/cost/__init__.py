"""The parts of `cost_benchmark.py`."""
