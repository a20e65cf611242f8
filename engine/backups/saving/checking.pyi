from keyrange.errors import CorruptionError
from keyrange.keyfile.reader import Range

def damage_among(ranges: tuple[Range, ...]) -> dict[int, CorruptionError]: ...
