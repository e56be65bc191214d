"""What the commands of every package share. Nothing here imports SQLAlchemy."""
