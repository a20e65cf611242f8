"""A plain model of a store, and Hypothesis strategies, for property tests of code that uses keyrange."""

from keyrange.testing.model import ModelStore, ModelTable, ModelTenant, key_order

__all__ = ["ModelStore", "ModelTable", "ModelTenant", "key_order"]
