"""Benchmarks: gpu_mifs beside its rivals, timed in one run. Start with `python -m bench --list`."""
