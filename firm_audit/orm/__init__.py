"""Records the changes that SQLAlchemy sessions flush."""
