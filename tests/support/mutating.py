"""Changing a few numbers in some bytes, to values that parsers get wrong."""

ODD_NUMBERS = [
    0,
    1,
    2,
    7,
    8,
    63,
    64,
    255,
    4096,
    4097,
    0x3FFF,
    0x7FFF,
    0x8000,
    0xFFFF,
    2**31,
    2**32 - 1,
    2**63,
    2**64 - 1,
]


def mutate(original, chance, first=0):
    data = bytearray(original)
    for _ in range(chance.choice([1, 1, 2, 6])):
        width = chance.choice([1, 2, 2, 4, 8])
        at = chance.randrange(first, len(data) - 7)
        old = int.from_bytes(data[at : at + width], "little")
        new = chance.choice(
            [chance.choice(ODD_NUMBERS), old + chance.randint(-9, 9), old ^ 1 << chance.randrange(8 * width)]
        )
        data[at : at + width] = (new % (1 << 8 * width)).to_bytes(width, "little")
    return data
