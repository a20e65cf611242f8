from keyrange.search.contract import Circle
from keyrange.search.ranking.sieve import Sieve

class Vicinity:
    def __init__(self, sieve: Sieve, circle: Circle, by_distance: bool) -> None: ...
