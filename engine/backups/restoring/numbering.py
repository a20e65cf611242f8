"""Working out a standby's part for a point. Readers know files and logs by number, so no number may change its meaning.

A source that only goes forward sees to that itself. One that has been replaced by a restored copy does not, and the
standby then shifts all its numbers past those that it has used.
"""

from keyrange.backups.point import SavedLog, SavedPart
from keyrange.instance.settings import LOG_SIZE
from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import CHECKSUM
from keyrange.log.logfiles import new_header
from keyrange.log.logreader import HEADER_SIZE
from keyrange.meta.drafts import LOADED
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import id_of, name_of
from keyrange.meta.rows import CatalogRow
from keyrange.standby.catalog import manifest_of
from keyrange.standby.state import HeldLog, StandbyPart, StandbyState


def shifted_name(name: str, shift: int) -> str:
    return name if name.endswith(LOADED) else name_of(id_of(name) + 2 * shift)


def with_emptied_shards(saved: dict[str, SavedPart], held: StandbyState) -> dict[str, SavedPart]:
    """A shard that the point lacks stays, empty, since its readers would never notice that it had gone."""
    parts = dict(saved)
    for name in held.parts.keys() - saved.keys():
        store_id = manifest_of(held.parts[name]).store_id
        log = SavedLog(new_header(store_id, 1, LOG_SIZE, HEADER_SIZE, salt=0), origin=0)
        parts[name] = SavedPart(Manifest.of(store_id, 0, 1).sealed, None, {}, (log,))
    return parts


def part_for(saved: SavedPart, held: StandbyPart | None, is_intact: bool) -> StandbyPart:
    """`is_intact` says that the folder still has the logs of `held`, so that they can be continued."""
    part = _shifted(saved, held, held.shift if held else 0)
    if held is None or (is_intact and _continues(part, held)):
        return part
    return _shifted(saved, held, max(manifest_of(held).next_file, *held.logs))


def _continues(part: StandbyPart, held: StandbyPart) -> bool:
    last_log = max(held.logs)
    for number, log in part.logs.items():
        old = held.logs.get(number)
        if number <= last_log and (
            old is None or (old.salt, old.origin) != (log.salt, log.origin) or log.end < old.end
        ):
            return False
    if max(part.logs) < last_log or part.manifest == held.manifest:
        return max(part.logs) >= last_log
    old_manifest, manifest = manifest_of(held), manifest_of(part)
    return manifest.next_file >= old_manifest.next_file and all(
        file >> 1 >= old_manifest.next_file or old_manifest.stamp(file) == manifest.stamp(file)
        for file in manifest.file_ids
    )


def _shifted(saved: SavedPart, held: StandbyPart | None, shift: int) -> StandbyPart:
    source = saved.manifest[-CHECKSUM.size :]
    if held is not None and (held.source, held.shift) == (source, shift):
        manifest, rows = held.manifest, held.rows
    else:
        least = 0 if held is None else manifest_of(held).generation + 1
        manifest = _shifted_manifest(saved.read_manifest(), shift, least).sealed
        rows = saved.rows and {key: _shifted_row(row, shift) for key, row in saved.rows.items()}
    files = {shifted_name(name, shift): file.version for name, file in saved.files.items()}
    logs = {log.number + shift: HeldLog(log.salt, log.origin, log.end) for log in saved.logs}
    return StandbyPart(manifest, rows, files, logs, shift, source)


def _shifted_manifest(old: Manifest, shift: int, least_generation: int) -> Manifest:
    return Manifest.of(
        old.store_id,
        max(old.generation, least_generation),
        old.first_log + shift,
        old.next_file + shift,
        [region._replace(files=tuple(file + 2 * shift for file in region.files)) for region in old.regions],
        {file + 2 * shift: facts for file, facts in old.facts.items()},
        (mark._replace(file=mark.file + 2 * shift) for mark in old.damage),
    )


def _shifted_row(encoded: bytes, shift: int) -> bytes:
    identity, extents = CatalogRow.decode(encoded)
    return CatalogRow(identity, tuple(Extent(shifted_name(name, shift), *place) for name, *place in extents)).encode()
