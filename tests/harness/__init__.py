"""Real databases for tests, and the means to break them. conftest.py turns these into fixtures."""
