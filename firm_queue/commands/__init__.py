"""The commands of `firm queue`."""
