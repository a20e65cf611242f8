"""Incremental backups, restores from them, and standbys that follow them.

A store's files never change and its logs only grow. So a point is a list of files and of pieces of logs, and a save
sends only what the point before it does not list. docs/format.md has the objects.

front       `Backups`, and choosing a point.
nodes       What is needed of a cluster, which lies above this folder.
saving/     Making a point.
restoring/  Bringing a point into a folder, or one tenant of it into a live store; and following.
pruning     Deleting old points, and what only they need.
verifying   Reading everything that the points need.
series      The numbered points of a location, and how savers and pruners keep out of each other's way without a lock.
timeline    Finding points by their times.
point       What a point lists, and the names of its objects.
packs       An object of compressed chunks under checksums, any of which can be read alone.
frames      Grouping a log's frames by tenant, and putting them back.
location/   Where objects are kept: a folder, or a bucket.
"""
