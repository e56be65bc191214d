"""Values, and the bytes that prove them. Nothing here knows a database."""
