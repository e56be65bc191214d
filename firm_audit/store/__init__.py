"""All of the audit log's SQL. A function takes the transaction first, and never commits."""
