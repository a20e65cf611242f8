"""For testing code that uses keyrange, and keyrange itself.

The model is what a store should do, in dicts and lists. Of the engine it has only the errors, ABSENT and the types of
results, so that the two cannot share a mistake.

model         ModelStore and ModelTenant.
modeltable    ModelTable.
modeldata     What one tenant holds, with its clock, its quota and its commits.
modelhistory  A tenant's changes, and the cursors into them.
modelkeys     The order of keys, and the interval that bounds stand for.
strategies    Hypothesis strategies for the names, keys, values and ttls to compare on.
"""

from keyrange.testing.model import ModelStore, ModelTenant
from keyrange.testing.modelkeys import key_order
from keyrange.testing.modeltable import ModelTable

__all__ = ["ModelStore", "ModelTable", "ModelTenant", "key_order"]
