"""The pages that a browser shows.

routes  Serves the pages and their files.
"""
