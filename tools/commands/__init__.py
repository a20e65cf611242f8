"""One module for each verb of `engine`, named for it; those for one table are in tables/.

../cli.py lists them, and ../arguments.py has what they share.
"""
