"""Values and pure decisions. Nothing here knows a database."""
