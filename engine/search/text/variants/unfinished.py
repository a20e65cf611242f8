"""The last letter of a text that is still being typed, where the next key may turn it into another."""

from keyrange.search.text.analysis.second import ANUSVARA, NASAL_LETTERS, VIRAMA

# Unicode has the Hangul syllables in the order of their initial, their vowel and their final, which may be none.
FIRST_SYLLABLE, FIRST_INITIAL, INITIALS, VOWELS, FINALS = 0xAC00, 0x1100, 19, 21, 28
# The vowels and the finals that a second key extends, by their numbers, with what they can become.
LONGER_VOWELS = {8: (9, 10, 11), 13: (14, 15, 16), 18: (19,)}
LONGER_FINALS = {1: (3,), 4: (5, 6), 8: tuple(range(9, 16)), 17: (18,)}
SHORTER_FINALS = {longer: final for final, each in LONGER_FINALS.items() for longer in each}


def other_syllables(character: bytes) -> list[bytes]:
    """Those that a Korean keyboard can still make of this one: 버 may become 벅, and the ㅂ of 탑 start the next."""
    code = ord(character.decode())
    if 0 <= code - FIRST_INITIAL < INITIALS:
        first = FIRST_SYLLABLE + (code - FIRST_INITIAL) * VOWELS * FINALS
        return [chr(each).encode() for each in range(first, first + VOWELS * FINALS)]
    if not 0 <= code - FIRST_SYLLABLE < INITIALS * VOWELS * FINALS:
        return []
    vowel, final = divmod((code - FIRST_SYLLABLE) % (VOWELS * FINALS), FINALS)
    if final:
        steps = [each - final for each in (SHORTER_FINALS.get(final, 0), *LONGER_FINALS.get(final, ()))]
    else:
        vowels = vowel, *LONGER_VOWELS.get(vowel, ())
        steps = [(each - vowel) * FINALS + ending for each in vowels for ending in range(FINALS)][1:]
    return [chr(code + step).encode() for step in steps]


def starts_of(term: bytes) -> list[bytes]:
    """The term, and what a Devanagari nasal at its end folds to if the right consonant follows."""
    if term.isascii():
        return [term]
    bare = term.removesuffix(VIRAMA.encode())
    nasals = (each for each in map(str.encode, NASAL_LETTERS) if bare.endswith(each) and bare != each)
    return [term, *(bare.removesuffix(each) + ANUSVARA.encode() for each in nasals)]
