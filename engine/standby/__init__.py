"""A standby: a store's folder that takes points from a backup location, and that any number of processes read.

Its files and logs are a store's. What counts of them is not in Table.meta and the control page but in one file,
`standby`, so a single rename moves all its shards to the next point. backups/ fetches the points.

state      That file, and how it is replaced under the eyes of readers.
catalog    What a standby's readers use in the place of Table.meta.
promotion  Making it an ordinary store, for the first writable opening.
identity   What tells a store from its copies.
"""
