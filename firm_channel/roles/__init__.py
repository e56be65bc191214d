"""What runs in the background, with no SQL."""
