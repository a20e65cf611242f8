"""Bulk loads, which go past the log.

loading      Writing a load's files, and committing them.
compressed   Training and compressing on the way into a compressed table.
barrier      Making a tenant's writers wait, while a load ends or the tenant moves.
renumbering  The ids of tables that are moved or replaced, and keep their handles.
"""
