"""The parts of traffic_benchmark.py."""
