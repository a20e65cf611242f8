"""What a client can have a replica do. Each operation has a name, which streams store, so it can never change.

listing        All the operations by name.
operation      What describes one, and stopping at one that this release does not know.
reads, writes  Those on tables and collections.
columns        Changes of columns and indexes.
controls       Access keys and analytics.
jobs           Submitting and advancing jobs.
transfers      Exports and imports.
"""
