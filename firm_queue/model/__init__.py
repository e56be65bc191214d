"""Values and decisions. Nothing here touches a database or a thread."""
