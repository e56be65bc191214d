"""The `firm` command, and what ties the packages to other tools."""
