"""A note in a copy's folder that its stream has lost writes which the copy has.

Once another replica has trimmed the stream, nothing else shows that, and this copy would restore itself from that one.
"""

from contextlib import suppress
from pathlib import Path

from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder

LOSS_NOTE = "stream-lost-writes"


def loss_noted_at(folder: str | Path) -> int:
    """When it was found, in microseconds of NATS's time; or 0. A stream that was made later is a rebuilt one."""
    with suppress(FileNotFoundError, ValueError):
        return int(Path(folder, LOSS_NOTE).read_bytes())
    return 0


def note_loss(folder: str, found_at: int) -> None:
    if not loss_noted_at(folder):
        forget_loss(folder)
        with Closing(Folder(folder)) as opened:
            opened.write_file(LOSS_NOTE, b"%d" % found_at)
            opened.sync()


def forget_loss(folder: str) -> None:
    Path(folder, LOSS_NOTE).unlink(missing_ok=True)
