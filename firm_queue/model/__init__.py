"""Values and decisions. Nothing here touches a database, a thread or a clock."""
