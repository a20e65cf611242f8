"""For tests that take the fixture `local`, and hold for a cluster as well."""

import pytest

on_a_cluster_too = pytest.mark.parametrize("local", ["plain", "sharded", "connected"], indirect=True)
