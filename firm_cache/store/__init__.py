"""All of the cache's SQL. A function takes the transaction first, and never commits."""
