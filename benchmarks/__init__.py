"""Speed and size, beside repo2rlenv where it can be compared. Run `python -m benchmarks --help`."""
