"""What runs in the background: each a `tick()`, with no SQL."""
