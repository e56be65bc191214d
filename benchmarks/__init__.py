"""Speed and cost of the queue beside its peers. Run `python -m benchmarks --help`."""
