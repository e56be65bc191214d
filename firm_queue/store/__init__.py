"""All the SQL, one file for each verb. A function takes the transaction first and never commits."""
