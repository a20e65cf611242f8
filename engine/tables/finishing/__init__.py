"""What is done to a batch as it is committed, in a compressed table or a tenant with a history.

finisher      Compressing its values, and adding its row of history.
dictionaries  Finding the dictionaries that a table has at some position.
history       What that row says of each table, and where a history ends.
"""
