"""Looking at stores and their folders."""

from contextlib import contextmanager, suppress
from pathlib import Path

from keyrange.keyfile import syscalls


def contents(store):
    """Everything in a store, or in the model of one."""
    return {
        (tenant, table): list(store.tenant(tenant).table(table).scan())
        for tenant in store.tenants()
        for table in store.tenant(tenant).tables()
    }


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def lay_out(folder, files):
    Path(folder).mkdir()
    for name, data in files.items():
        Path(folder, name).write_bytes(data)


def only(folder, pattern):
    (path,) = Path(folder).glob(pattern)
    return path


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, bit=0):
    overwrite(path, offset, bytes([Path(path).read_bytes()[offset] ^ 1 << bit]))


def rows(count, value=b"value", start=0):
    return [(b"key%06d" % number, b"%s%d" % (value, number)) for number in range(start, start + count)]


def skip_syncs():
    """For tests that open thousands of stores and never lose power."""
    syscalls.observe(lambda operation, *_: operation.startswith("sync"))


def settle(store):
    """Waits for the background flushes and merges."""
    store._engine.upkeep.wait()


def regions(store):
    return store._engine.catalog.manifest().regions


def size_on_disk(folder):
    """Of the keyfiles, segments and logs. A file may go while they are added up."""
    size = 0
    for path in Path(folder).glob("0*"):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def holds_deleted_files(folder, pid="self"):
    """Whether a process has a deleted file of the store mapped or open."""
    names = Path(f"/proc/{pid}/maps").read_text().splitlines()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.append(str(link.readlink()))
    return any(str(folder) in name and "deleted" in name for name in names)


@contextmanager
def bytes_written():
    """Gives a list that then has the size of every write to the store's files, Table.meta aside."""
    sizes = []
    syscalls.observe(lambda name, *rest: sizes.append(len(rest[2])) if name == "write" else name.startswith("sync"))
    try:
        yield sizes
    finally:
        syscalls.observe(None)
