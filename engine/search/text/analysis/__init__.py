"""Turning text into terms. Records and queries go through the same steps, by the rules of their index's *analyzer*.

What an index holds depends on all of this but the stop words. So a change of the rules is a new analyzer, which is a
new kind of index in ../index.py, and the older rules stay.

folding        Making the spellings of a word equal, a character at a time.
first, second  What each analyzer folds a character to.
tokens         Cutting folded text into terms.
stemming       The stems of a column that has a language.
stopwords      The words that a search leaves out then.
"""
