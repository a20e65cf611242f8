"""Pickles made by version 0.1.0 look for these two classes here. They are defined in jobs/ledger.py."""

from keyrange.jobs.ledger import JobState, RowError

__all__ = ["JobState", "RowError"]
