"""All of the channel's SQL. A function takes the transaction first, and never commits."""
