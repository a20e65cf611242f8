"""Searches in which a word may be found in more than one form, or in which the words' order matters.

The text becomes *slots*, about one for each word. A record fills a slot if it has one of the slot's *variants*: the
word itself, another spelling, its stem, a synonym, the start of a word, or a word with a typo. Its score for the slot
is that of its best variant. A search whose slots are just terms goes through ../matching.pyx, which prunes more.

typed            A text as the words that were typed, and their other forms.
slots, synonyms  Working out its slots.
unfinished       What the last letter of a prefix may yet become.
clause           Such a search, as contract.py asks.
wording          The criterion: matching and scoring one record, and finding where it matches.
typos            Telling how many edits a term is from a word.
vocabulary       The terms of some chunks as a trie, to find those within a few edits.
sources, kept    Each variant's postings in each chunk; and keeping those that were much work.
walking          Walking them.
loose            The candidates among the loose postings.
highlights       The matches in a hit's text.
"""
