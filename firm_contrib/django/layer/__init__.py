"""The layer for Django Channels."""
