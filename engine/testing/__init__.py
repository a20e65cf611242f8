"""For testing code that uses keyrange, and keyrange itself.

model       What a store should do, in plain dicts, to compare against.
strategies  Hypothesis strategies for the names, keys and values to compare on.
"""

from keyrange.testing.model import ModelStore, ModelTable, ModelTenant, key_order

__all__ = ["ModelStore", "ModelTable", "ModelTenant", "key_order"]
