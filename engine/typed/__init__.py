"""Typed tables: a msgpack table whose handle takes and gives instances of a class.

The class belongs to the handle. Nothing about it is stored, so no store can make a program import or unpickle anything.
A value is flattened to msgpack, read back and compared with what was given before it is written. That one check covers
whatever the class leaves unvalidated, and whatever it would change or lose.

lookup      `table()` and its overloads. Only this module is imported by a program that names no class.
table       TypedTable, the handle.
converter   One class's values to msgpack and back.
flattening  A value as the lists, dicts and scalars that msgpack has.
reading     Those as an instance again, by msgspec or pydantic; and which classes can be read at all.
comparison  Where a value that was read back differs from the one given.
fields      The parts of a value, and the error that names one of them.
"""
