"""Finding the place that a typed query names. search/parsing.py puts these together, and docs/places.md has the rules.

querywords  Cutting the text into words, and putting back together what is left of it.
mentions    The spans of the text that could be a name, and how firmly the words around them say so.
namesakes   The gazetteer's places of one name, and which of them is meant.
qualifiers  Narrowing namesakes by a larger place, as in "Paris, Texas".
markers     Word lists: prepositions, postpositions and the ways to say "near me".
everyday    Word lists: names of towns that usually mean something else.
regions     The codes and rough bounds of countries and states, which few gazetteers have.
"""
