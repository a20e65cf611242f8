"""The verbs of `engine` that work on one table, each in the module of its name.

get, scan                 Reading rows.
put, delete, load         Writing them.
increment, append, touch  The atomic calls.
opening                   What they share: the options of a table, and opening or creating it.
"""
