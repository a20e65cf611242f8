"""A point inherits the last one's objects, and would inherit their damage for as long as the store has those files."""

from functools import partial
from time import monotonic

from keyrange.backups.location.contract import Location
from keyrange.backups.location.transfers import all_of
from keyrange.backups.point import Contents, Needed, PointHead
from keyrange.backups.series import Shelf, names_to_resend

# Looking whether the objects are still there takes at most about this share of a saver's time, unless it is this quick.
LOOKING_SHARE, QUICK_SECONDS = 0.01, 0.005


class Reuse:
    def __init__(self, location: Location) -> None:
        self._location, self._next_look = location, 0.0
        self.saver: bytes | None = None  # The identity of the store whose save has last succeeded.
        # What the last look has found. It is kept, since the save that made it may have failed.
        self._lacking = set[str]()

    def unusable(self, shelf: Shelf, head: PointHead, contents: Contents) -> set[str]:
        """The names of the point's objects that are missing, have the wrong size, or that `verify` has reported."""
        if (started := monotonic()) >= self._next_look:
            self._lacking = self._look_for([*contents.needed(), Needed([head.base], head.base_size, "")])
            spent = monotonic() - started
            self._next_look = 0.0 if spent < QUICK_SECONDS else started + spent / LOOKING_SHARE
        return self._lacking | names_to_resend(shelf.notes)

    def _look_for(self, needed: list[Needed]) -> set[str]:
        def sizes_in(folder: str) -> dict[str, int]:
            return dict(self._location.sizes(folder))

        folders = {each.names[0].rpartition("/")[0] for each in needed if each.names}
        listings = all_of((partial(sizes_in, folder) for folder in folders), self._location.streams)
        sizes = {name: size for listing in listings for name, size in listing.items()}
        wrong = (each for each in needed if sum(sizes.get(name, 0) for name in each.names) != each.stored)
        return {name for each in wrong for name in each.names}
