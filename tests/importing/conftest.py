import io
import json
from itertools import count
from typing import NamedTuple

import pytest

import keyrange


class Imported(NamedTuple):
    records: dict
    report: keyrange.ImportReport

    def column(self, name):
        """Its values, in the order of the file if the ids are row numbers."""
        return [self.records[id][name] for id in sorted(self.records, key=lambda id: (len(id), id))]

    @property
    def types(self):
        return {column.name: column.type for column in self.report.columns}

    @property
    def notes(self):
        return "\n".join(self.report.notes)


@pytest.fixture
def tenant(store):
    return store.tenant("acme")


@pytest.fixture
def imported(tenant):
    """Imports text, bytes or what JSON can hold: into a new collection, unless it is given one."""
    numbers = count()

    def imported(content, format="csv", into=None, **options):
        if not isinstance(content, str | bytes):
            content, format = json.dumps(content), "json"
        name = f"new {next(numbers)}" if into is None else into.name
        file = io.BytesIO(content.encode() if isinstance(content, str) else content)
        report = keyrange.import_file(tenant, name, file, format=format, **options)
        return Imported(dict(tenant.collection(name).scan()), report)

    return imported


@pytest.fixture
def refused(imported, tenant):
    """The message, once it has been seen that nothing was made."""

    def refused(*arguments, **options):
        before = tenant.collections(), tenant.usage()
        with pytest.raises(keyrange.InvalidInputError) as caught:
            imported(*arguments, **options)
        assert (tenant.collections(), tenant.usage()) == before
        return str(caught.value)

    return refused
