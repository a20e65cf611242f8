"""One module for each verb of `engine`, named for it. ../cli.py lists them, and ../arguments.py has what they share."""
