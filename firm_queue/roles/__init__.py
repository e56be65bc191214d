"""What a process does: each role is a `tick()` with no SQL."""
