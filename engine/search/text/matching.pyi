from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.lists import TermLists
from keyrange.search.text.vicinity import Vicinity
from keyrange.search.text.words import Words

def walk_chunks(sieve: Sieve, words: Words, lists: TermLists, by_score: bool, vicinity: Vicinity | None) -> None: ...
