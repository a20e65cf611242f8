"""The table layer: the log, memtables, snapshots, transactions and Table."""
