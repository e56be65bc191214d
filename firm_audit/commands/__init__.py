"""`firm audit`. Until a command runs it imports nothing heavy, so that help is quick."""
