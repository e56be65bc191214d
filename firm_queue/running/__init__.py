"""Where jobs and roles run: threads, the event loop and child processes."""
