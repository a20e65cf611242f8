"""Looking at the chunks of a collection's indexes, and having them made at a chosen moment."""

from keyrange.chunks.chunkset import chunks_of
from keyrange.collections.front import backend_of
from keyrange.indexing.chunking import Chunker
from keyrange.search.kinds import indexes_of


def chunked_index(collection, kind="text"):
    """The collection as it is now, and its index of this kind."""
    reading = backend_of(collection).read()
    return reading, next(index for index in indexes_of(reading.schema).chunked if index.kind.startswith(kind))


def chunks(collection, kind="text"):
    reading, index = chunked_index(collection, kind)
    return chunks_of(reading.layer(index.number))


def make_chunks(collection, pause=lambda: None):
    """As the background work would, for any number of marks."""
    backend = backend_of(collection)
    Chunker(backend.scope, backend.start, pause).update(1)


def write_rows(collection, member, rows):
    """Behind the back of the indexes."""
    backend_of(collection).write(lambda writing: writing.scope.write([(*writing.address(member), rows)]))
