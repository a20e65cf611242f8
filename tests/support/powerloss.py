"""What a folder could hold if the power went now, worked out from the file-system seam.

A file keeps what it had at its last sync; each later sector and its length may or may not have reached the
disk. Each name that changed since the folder's last sync may be old or new, whatever the others are.
LMDB's commits are taken at its word. The control page may be any version it ever had, or junk.
"""

import os

SECTOR = 128


class Disk:
    def __init__(self, folder, chance, removed_sync=lambda operation, name: False):
        self._folder, self._chance, self._removed_sync = folder, chance, removed_sync
        # Every file is held open, so that it stays readable and its inode number is not reused.
        self._open = {}
        self._names = self._list()
        self._synced = {inode: self._read(inode) for inode in self._names.values()}
        self._controls = [b"", chance.randbytes(4096)]

    def close(self):
        for fd in self._open.values():
            os.close(fd)

    def note(self, operation, target, *_):
        """Returns True to skip the real sync, which would only cost time."""
        if operation == "sync":
            inode = os.fstat(target).st_ino
            name = next((name for name, each in self._list().items() if each == inode), "")
            if not self._removed_sync(operation, name):
                self._synced[inode] = self._read(inode)
        elif operation == "sync_folder" and target == self._folder and not self._removed_sync(operation, ""):
            self._names = self._list()
        return operation.startswith("sync")

    def images(self):
        """All unsynced data dropped, then two ways of keeping part of it."""
        return [self._image(0.0), self._image(0.5), self._image(0.85)]

    def _image(self, kept):
        current = self._list()
        if "control" in current:
            self._controls.append(self._read(current["control"]))
        image = {"control": self._chance.choice(self._controls[-1:] if kept > 0.5 else self._controls)}
        for name in sorted((current.keys() | self._names.keys()) - {"control"}):
            inode = (current if self._chance.random() < kept else self._names).get(name)
            if inode is not None:
                image[name] = self._read(inode) if name.startswith("Table.meta") else self._torn(inode, kept)
        return image

    def _torn(self, inode, kept):
        old, new = self._synced.get(inode, b""), self._read(inode)
        size = len(new if self._chance.random() < kept else old)
        old, new = old.ljust(size, b"\0"), new.ljust(size, b"\0")
        sectors = ((new if self._chance.random() < kept else old)[at : at + SECTOR] for at in range(0, size, SECTOR))
        return b"".join(sectors)[:size]

    def _list(self):
        names = {}
        for entry in os.scandir(self._folder) if os.path.isdir(self._folder) else ():
            if not entry.name.endswith("lock"):
                names[entry.name] = entry.inode()
                if entry.inode() not in self._open:
                    self._open[entry.inode()] = os.open(entry.path, os.O_RDONLY)
        return names

    def _read(self, inode):
        return os.pread(self._open[inode], 1 << 24, 0)
