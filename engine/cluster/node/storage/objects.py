"""The object store, in NATS's own format: an object's chunks on one subject, and a description on another.

nats-py's transfers are not used. They ignore max_payload, cannot go on after a reconnect, and have the server send
faster than a slow link can take.
"""

import asyncio
import hashlib
import json
import threading
import time
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any, NamedTuple

from nats.js.errors import APIError

from keyrange.cluster.appending import is_lack_of_room, nats_is_full
from keyrange.cluster.attempts import abandon
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Result, Work
from keyrange.cluster.node.storage.streams import ask, unless_missing
from keyrange.cluster.registry import WRONG_LAST_SEQUENCE
from keyrange.cluster.streaminfo import ask_jetstream, microseconds
from keyrange.errors import CorruptionError, UnavailableError

LARGEST_CHUNK = 128 << 10
# Chunks are fetched in rounds. A round grows, up to the first number of chunks, while it takes less than the second
# number of seconds. That is as long as the node's other traffic has to wait.
LARGEST_ROUND, ROUND_SECONDS = 16, 0.25
STANDSTILL_SECONDS, STOP_CHECK_SECONDS = 60, 0.1
DIGEST = "SHA-256="

# Told the bytes that have been transferred so far. It may raise, to end the transfer.
Progress = Callable[[int], None]


class StoredObject(NamedTuple):
    """`name` is None for one of version 0.1.0 whose upload has not ended. `nuid` is None if it has been deleted."""

    name: str | None
    nuid: str | None


def objects_stream(link: Link) -> str:
    return f"OBJ_{link.names.checkpoints}"


class Objects:
    """A transfer ends with UnavailableError once `stopping` is set, or a chunk has taken STANDSTILL_SECONDS."""

    def __init__(self, link: Link, stopping: threading.Event) -> None:
        self._link, self._stopping = link, stopping
        self._stream, self._subjects = objects_stream(link), f"$O.{link.names.checkpoints}"

    def _chunks(self, nuid: str) -> str:
        return f"{self._subjects}.C.{nuid}"

    def _description(self, name: str) -> str:
        return f"{self._subjects}.M.{urlsafe_b64encode(name.encode()).decode()}"

    def _run(self, work: Callable[[], Work[Result]]) -> Result:
        async def until_stopped() -> Result:
            task = asyncio.create_task(work())
            try:
                while not self._stopping.is_set():
                    if (await asyncio.wait([task], timeout=STOP_CHECK_SECONDS))[0]:
                        return task.result()
                raise UnavailableError("the node is stopping")
            finally:
                abandon(task)

        return self._link.run(until_stopped, "the object store does not answer")

    def _next(self, subject: str, start: int, left: float) -> Work[Any]:
        """The subject's first message from this sequence on, or None."""
        request: dict[str, Any] = {"seq": start, "next_by_subj": subject}
        return unless_missing(lambda: ask_jetstream(self._link.client, "MSG.GET", self._stream, left, **request))

    def _append(self, subject: str, data: bytes, after: int) -> int:
        """Stores a message right after the subject's last, and so once however often it is sent."""

        async def attempt(left: float) -> int:
            headers = {"Nats-Expected-Last-Subject-Sequence": str(after)}
            try:
                return (await self._link.jetstream.publish(subject, data, left, headers=headers)).seq
            except APIError as error:
                if is_lack_of_room(error):
                    raise nats_is_full("a checkpoint does not fit") from None
                if error.err_code != WRONG_LAST_SEQUENCE:
                    raise
            if (earlier := await self._next(subject, after + 1, left)) is None:
                raise UnavailableError("the upload stood still for so long that its start has been deleted")
            return int(earlier["message"]["seq"])

        return self._run(partial(self._link.insisting, attempt, STANDSTILL_SECONDS))

    def put(self, name: str, file: IO[bytes], progress: Progress) -> None:
        """The name must be new. It is also the object's nuid, so that a sweep can tell whose chunks it finds."""
        chunk_size, digest = min(LARGEST_CHUNK, self._link.piece_size), hashlib.sha256()
        size = chunks = last = 0
        while chunk := file.read(chunk_size):
            progress(size)
            last = self._append(self._chunks(name), chunk, last)
            digest.update(chunk)
            size, chunks = size + len(chunk), chunks + 1
        description = {
            "name": name,
            "bucket": self._link.names.checkpoints,
            "nuid": name,
            "size": size,
            "chunks": chunks,
            "mtime": datetime.now(UTC).isoformat(),
            "digest": DIGEST + urlsafe_b64encode(digest.digest()).decode(),
            "options": {"max_chunk_size": chunk_size},
        }
        self._append(self._description(name), json.dumps(description).encode(), 0)

    def describe(self, name: str) -> Any:
        """None if there is no such object."""
        if (found := ask(self._link, "MSG.GET", self._stream, last_by_subj=self._description(name))) is None:
            return None
        try:
            description = json.loads(b64decode(found["message"]["data"]))
            is_usable = not description.get("deleted") and {"nuid", "size", "chunks", "digest"} <= description.keys()
        except (ValueError, KeyError, AttributeError):
            return None
        return description if is_usable else None

    def is_whole(self, name: str) -> bool:
        """Whether the object is there with all its chunks. They are only counted."""
        if (description := self.describe(name)) is None:
            return False
        return bool(sum(self._count(self._chunks(description["nuid"])).values()) == description["chunks"])

    def _count(self, subjects: str) -> dict[str, int]:
        info = ask(self._link, "INFO", self._stream, subjects_filter=subjects)
        return {} if info is None else info["state"].get("subjects") or {}

    def get(self, name: str, write: Callable[[bytes], object], progress: Progress) -> None:
        """Raises CorruptionError if the object is missing or damaged."""
        if (description := self.describe(name)) is None:
            raise CorruptionError(f"checkpoint {name} is missing")
        subject, digest = self._chunks(description["nuid"]), hashlib.sha256()
        size, last, width, left = 0, 0, 1, description["chunks"]
        while left > 0:
            progress(size)
            started = time.monotonic()
            if not (chunks := self._run(partial(self._fetch_round, subject, last + 1, min(width, left)))):
                raise CorruptionError(f"checkpoint {name} lacks some of its chunks")
            for chunk in chunks.values():
                write(chunk)
                digest.update(chunk)
                size += len(chunk)
            fitting = int(len(chunks) * ROUND_SECONDS / max(time.monotonic() - started, 1e-3))
            last, left, width = max(chunks), left - len(chunks), max(1, min(fitting, 2 * len(chunks), LARGEST_ROUND))
        if digest.digest() != urlsafe_b64decode(description["digest"].removeprefix(DIGEST)):
            raise CorruptionError(f"checkpoint {name} does not have its SHA-256")

    async def _fetch_round(self, subject: str, start: int, width: int) -> dict[int, bytes]:
        """The next chunks by sequence. Where another object's lie between, several requests find the same one."""
        requests = (partial(self._next, subject, start + each) for each in range(width))
        answers = await asyncio.gather(*(self._link.insisting(request, STANDSTILL_SECONDS) for request in requests))
        messages = (answer["message"] for answer in answers if answer is not None)
        return {message["seq"]: b64decode(message.get("data", "")) for message in messages}

    def listing(self) -> list[StoredObject]:
        """Everything in the store, also what is left of uploads that were cut off and of deleted objects."""
        kinds = [subject.removeprefix(f"{self._subjects}.").partition(".") for subject in self._count(">")]
        nuids = {rest for kind, _, rest in kinds if kind == "C"}
        found = []
        for name in (urlsafe_b64decode(rest).decode() for kind, _, rest in kinds if kind == "M"):
            found.append(StoredObject(name, name if name in nuids else (self.describe(name) or {}).get("nuid")))
        nuids -= {each.nuid for each in found}
        return found + [StoredObject(nuid if nuid.startswith("shard-") else None, nuid) for nuid in nuids]

    def last_written(self, nuid: str) -> int:
        """When the object's last chunk was stored, in microseconds, or 0."""
        found = ask(self._link, "MSG.GET", self._stream, last_by_subj=self._chunks(nuid))
        return 0 if found is None else microseconds(found["message"]["time"])

    def named(self, name: str) -> StoredObject:
        return StoredObject(name, (self.describe(name) or {}).get("nuid", name))

    def delete(self, stored: StoredObject) -> None:
        """Only purges, which NATS takes when it has no room for another message."""
        if stored.nuid is not None:
            ask(self._link, "PURGE", self._stream, filter=self._chunks(stored.nuid))
        if stored.name is not None:
            ask(self._link, "PURGE", self._stream, filter=self._description(stored.name))
