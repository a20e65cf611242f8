"""The text that the suite searches: a real dictionary where there is one, and otherwise made-up words."""

import gzip
import random
import re
from functools import cache
from itertools import accumulate, islice
from pathlib import Path

# The Collaborative International Dictionary of English, as Debian's package dict-gcide installs it.
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
# Its notes of sources and pronunciations, which would be a fifth of the words.
APPARATUS = re.compile(r"\[[^\]]*\]|\\[^\\\n]*\\")
SHORT_WORDS, LONG_WORDS = 15, 200
MADE_UP_VOCABULARY = 50_000


def is_real() -> bool:
    return DICTIONARY.exists()


@cache
def _dictionary_words() -> list[str]:
    with gzip.open(DICTIONARY, "rt", encoding="latin-1") as file:
        return re.findall("[a-z]+", APPARATUS.sub(" ", file.read()).lower())


def _made_up_words(count: int) -> list[str]:
    """The word of rank n comes with a chance of 1/n, as in natural text."""
    weights = list(accumulate(1 / rank for rank in range(1, MADE_UP_VOCABULARY + 1)))
    return random.Random(0).choices([f"w{rank}" for rank in range(MADE_UP_VOCABULARY)], cum_weights=weights, k=count)


def passages(count: int, words: int) -> list[str]:
    """Up to `count` passages that follow one another, each of half to one and a half times `words` words.

    They have only lower-case letters and spaces, so that every engine finds the same words in them.
    """
    chance = random.Random(words)
    lengths = [chance.randint(words // 2, words * 3 // 2) for _ in range(count)]
    source = iter(_dictionary_words() if is_real() else _made_up_words(sum(lengths)))
    return [text for length in lengths if (text := " ".join(islice(source, length)))]
