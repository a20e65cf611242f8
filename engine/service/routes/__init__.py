"""The routes under /v1/, in the order in which they are tried.

searches  By words, place, vector and filter.
records   Reading and writing records.
schemas   Collections, their columns, and how they are searched.
account   The key, and the tenant's jobs, usage and search report.
"""

from keyrange.service.routes import account, records, schemas, searches

GROUPS = searches.routes, records.routes, schemas.routes, account.routes
