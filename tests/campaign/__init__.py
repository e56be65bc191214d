"""Everything at once, under seeded faults. `python -m tests.campaign --help` tells how."""
