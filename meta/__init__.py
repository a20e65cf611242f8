"""Table.meta: which extents make up each table, and how a new file becomes part of the store."""
