"""The work that follows writes: sealing and pruning."""
