"""Merging a store's files. instance/upkeep.py decides when to ask.

policy     Which files are due, from their sizes alone.
compactor  Merging those into one, table by table, and publishing it in their place.
"""
