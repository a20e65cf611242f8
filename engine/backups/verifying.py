"""Reading every object that any point needs, once each."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.location.transfers import all_of, at_once
from keyrange.backups.packs import check_pack
from keyrange.backups.point import Needed, StoredPoint
from keyrange.backups.series import Series, point_name, resend_note
from keyrange.compaction.compactor import Progress
from keyrange.errors import StorageError, UnavailableError
from keyrange.maintenance.verify import Problem, VerifyReport

POINTS_AT_ONCE = 256


def read_points(series: Series, numbers: list[int]) -> Iterator[tuple[int, StoredPoint | ObjectDamage]]:
    def read(number: int) -> StoredPoint | ObjectDamage:
        try:
            return series.point(number)
        except ObjectDamage as error:
            return error

    for start in range(0, len(numbers), POINTS_AT_ONCE):
        some = numbers[start : start + POINTS_AT_ONCE]
        yield from zip(some, all_of((partial(read, each) for each in some), series.location.streams), strict=True)


def _described(first: int, last: int) -> str:
    return f"point {first}" if first == last else f"points {first} to {last}"


class Verification:
    def __init__(self, series: Series) -> None:
        # One that has read nothing yet, so that nothing is taken on trust.
        self._series = Series(series.location)
        # By name, what each object holds, about how large it is, and the first and the last point that need it.
        self._objects: dict[str, tuple[str, int, int, int]] = {}
        # The last point that each problem concerns, since a prune may end it meanwhile.
        self._problems: dict[Problem, int] = {}
        self._in_the_store: dict[Problem, tuple[int, int]] = {}

    def run(self, progress: Progress | None) -> VerifyReport:
        series, location = self._series, self._series.location
        if not (shelf := series.listed()).numbers:
            raise series.no_points()
        size = sum(self._note_point(*each) for each in read_points(series, shelf.numbers))
        for before, number in zip((shelf.expected.start - 1, *shelf.numbers), shelf.numbers, strict=False):
            if number > before + 1:
                message = f"the backup has lost {_described(before + 1, number - 1)}, from {point_name(before + 1)} on"
                self._problems[Problem(message, point_name(before + 1))] = number - 1
        names, total = list(self._objects), sum(each[1] for each in self._objects.values())
        checks = at_once((partial(self._check, name, shelf.numbers[-1]) for name in names), location.streams)
        for done in accumulate(self._objects[names[index]][1] for index, _ in checks):
            if progress is not None:
                progress(done, total)
        for each, (first, last) in self._in_the_store.items():
            self._problems[each._replace(message=f"saved as it was, in {_described(first, last)}: {each}")] = last
        floor = series.newest().floor
        problems = sorted((each for each, last in self._problems.items() if last >= floor), key=str)
        return VerifyReport(problems, len(names) + len(shelf.numbers), 0, size + total)

    def _note_point(self, number: int, point: StoredPoint | ObjectDamage) -> int:
        if isinstance(point, ObjectDamage):
            self._problems[Problem(f"{point}; it is point {number}", point.name)] = number
            return 0
        head = point.head
        for each in head.problems:
            self._in_the_store[each] = self._in_the_store.get(each, (number,))[0], number
        needed = [Needed([head.base], head.base_size, "a list of files")]
        # A damaged base is reported with the other objects.
        with suppress(ObjectDamage):
            needed += self._series.contents(head).needed()
        for names, stored, what in needed:
            for index, name in enumerate(names):
                share = stored // len(names) + (index < stored % len(names))
                self._objects[name] = *self._objects.get(name, (what, share, number))[:3], number
        return point.size

    def _check(self, name: str, newest: int) -> None:
        location = self._series.location
        try:
            check_pack(name, location.get(name))
        except ObjectDamage as error:
            what, _, first, last = self._objects[name]
            self._problems[Problem(f"{error}; it holds part of {what}, for {_described(first, last)}", name)] = last
            # Whoever verifies may have no right to write.
            with suppress(StorageError, UnavailableError):
                if last == newest:
                    location.put(resend_note(name), b"")
