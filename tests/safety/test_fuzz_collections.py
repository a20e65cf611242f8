"""Mutated records, index entries, chunks and definitions, such as a forged export gives to `import_tenant`.

Any answer or exception is allowed; a crash or a hang is not. `make fuzz` runs this under AddressSanitizer. That sees
only allocated memory, so most rounds put the mutated rows into a transaction, where each is an allocation of its own.
"""

import random
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
from chunks import make_chunks, write_rows
from mutating import mutate
from places import World
from scale import rounds

import keyrange
from keyrange import Box, Column, Point
from keyrange.chunks.keys import CHUNKS, LIST
from keyrange.collections.front import backend_of
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.indexing import scrub
from keyrange.indexing.relisting import made_chunks
from keyrange.meta.names import DEFINITION
from keyrange.records.definition import RECORDS, STATE
from keyrange.search.kinds import INDEX_TYPES, indexes_of
from keyrange.tenancy import transfer

HERE = Point(lat=52.5, lon=13.4)
RING = [[10.0, 50.0], [15.0, 50.0], [12.0, 51.0], [15.0, 55.0], [10.0, 50.0]]
AREAS = [{"type": "Polygon", "coordinates": [RING]}, {"type": "MultiPolygon", "coordinates": [[RING], [RING, RING]]}]


@pytest.fixture(autouse=True)
def codes_are_used_for_few_vectors(monkeypatch):
    monkeypatch.setattr("keyrange.search.vectors.kind.LEAST_ESTIMATED", 1)


class Specimen:
    """A collection with every kind of column and index, with several chunks, dead records, marks and loose entries."""

    def __init__(self, tenant, seed):
        world = self.world = World(seed)
        self.chance = random.Random(seed)
        columns = [Column(**vars(each) | {"index": each.name != "name"}) for each in world.columns]
        columns[1] = replace(columns[1], weight=2.5, language="en" if seed % 2 else None)
        columns += [Column("area", "shape"), Column("more", "json"), Column("logo", "bytes")]
        self.collection = tenant.create_collection("c", columns, indexes=[("code", "size"), ("tags", "open", "rating")])
        self.collection.load(self.batch(1500))
        self.collection.put_many(self.batch(60))
        make_chunks(self.collection)
        self.collection.put_many(self.batch(40))
        self.collection.update_where({"size": 3}, {"at": HERE})
        reading = backend_of(self.collection).read()
        numbers = [RECORDS, STATE, *(index.number for index in indexes_of(reading.schema).all)]
        self.rows = {number: list(reading.scan(number)) for number in numbers}
        self.chunk_rows = [(n, row) for n in numbers[2:] for row in self.rows[n] if row[0].startswith((LIST, CHUNKS))]

    def batch(self, count):
        extras = [{"area": self.chance.choice([*AREAS, *[None] * 30]), "more": {"a": [1]}} for _ in range(count)]
        return {id: record | extras.pop() for id, record in self.world.batch(count).items()}

    def mutated(self, data):
        chance = self.chance
        size = chance.choice([len(data)] * 5 + [chance.randint(0, len(data)), len(data) + chance.randint(1, 9)])
        # Headers come first, and chance alone would seldom hit them.
        head = chance.choice([16, 64, len(data), len(data)])
        return (bytes(mutate(data[:head] + bytes(8), chance))[: min(head, len(data))] + data[head:] + bytes(9))[:size]

    def definition(self):
        """Types, kinds and numbers that do not go with what is stored."""
        chance, definition = self.chance, unpack_value(dict(self.rows[STATE])[DEFINITION])
        columns, index = definition["current"]["columns"], chance.choice(definition["current"]["indexes"])
        change = chance.randrange(5)
        if change == 0:
            one, other = chance.sample(columns, 2)
            one[0], other[0] = other[0], one[0]
        elif change == 1:
            index[1] = chance.choice(sorted(INDEX_TYPES))
        elif change == 2:
            index[2] = [chance.randrange(len(columns)) for _ in range(chance.choice([0, 1, 2, 9]))]
        elif change == 3:
            definition["fills"] = chance.choice([[], definition["fills"][:3], [b"x"] * 20])
        else:
            columns[3][1]["dims"] = chance.choice([1, 64, 65, 16384])
        return pack_value(definition)

    def mutations(self):
        """A few (member, row)."""
        chance = self.chance
        kind = chance.choice(["chunk"] * 4 + ["records"] * 2 + ["entries"] * 2 + ["definition"])
        if kind == "definition":
            return [(STATE, (DEFINITION, self.definition()))]
        if kind == "chunk":
            member, (key, value) = chance.choice(self.chunk_rows)
            return [(member, (key, self.mutated(value) if chance.random() < 0.95 else None))]
        if kind == "records":
            return [(RECORDS, (id, self.mutated(stored))) for id, stored in chance.sample(self.rows[RECORDS], 3)]
        member = chance.choice(list(self.rows))
        return [(member, (self.mutated(key), value)) for key, value in chance.choices(self.rows[member], k=8)]

    def uses(self, collection):
        vector, at, area = self.world.vector(), {"geo_column": "at"}, {"geo_column": "area"}
        searches = [
            *({"text": text, "match": match} for text in ("coffee", "tea bar 7 大学") for match in ("all", "any")),
            {"text": "cofee ba", "prefix": True, "typos": True},
            {"text": "coffeetea 北京大学 x", "match": "any", "prefix": True, "typos": True, "near": HERE, **at},
            {"text": "tea bar", "match": "phrase"},
            {"text": "inn st", "near": HERE, **at},
            {"text": "coffee", "order_by": "size"},
            {"vector": vector, "exact": False},
            {"vector": vector},
            {"near": HERE, **at},
            {"within": AREAS[1], **at},
            {"within": Box(south=0, west=0, north=60, east=100), **at},
            {"near": Point(lat=50.5, lon=11), "radius_m": 0, **area},
            {"near": HERE, "limit": 2, **area},
            {"where": {"code": "a"}, "order_by": "-size"},
            {"where": {"tags": "tea", "open": True}, "order_by": "rating"},
            {"where": {"open": True, "size": 3}},
            {"order_by": ["-code", "-size"], "limit": 300},
            self.world.conditions() | at,
        ]

        def chunk_and_check():
            reading = backend_of(collection).read()
            for index in indexes_of(reading.schema).chunked:
                with suppress(Exception):
                    list(made_chunks(index, reading.scan(RECORDS)))
            list(scrub.mismatches(reading.scope, reading.start))

        return [
            *(partial(collection.search, **each) for each in searches),
            *(partial(collection.count, **{name: each[name] for name in each.keys() - {"limit"}}) for each in searches),
            *[partial(collection.search, "t", prefix=True, facets=["code", "tags", "since"], highlight=True)] * 2,
            partial(collection.search, "coffee", facets=["rating"], vector=vector, rank="fusion"),
            lambda: collection.count_cells(3, **at),
            lambda: list(collection.scan()),
            *[chunk_and_check] * (self.chance.random() < 0.25),
            lambda: collection.put_many(self.batch(20)),
            lambda: collection.search("coffee tea", match="any"),
        ]


def refusals(uses):
    refused = 0
    for use in uses:
        try:
            use()
        except Exception:
            refused += 1
    return refused


class AbandonedError(Exception):
    pass


@pytest.mark.parametrize("seed", range(rounds(1, 6)))
def test_the_readers_of_records_entries_and_chunks(store, seed):
    acme = store.tenant("acme")
    specimen, refused, count = Specimen(acme, seed), 0, rounds(120, 1000)
    assert refusals(specimen.uses(specimen.collection)) == 0
    for _ in range(count):
        with suppress(AbandonedError), acme.transaction() as tx:
            collection = tx.collection("c")
            reading = backend_of(collection).read()
            for member, row in specimen.mutations():
                reading.scope.write([(*reading.address(member), [row])])
            refused += refusals([*specimen.uses(collection), tx.usage]) > 0
            raise AbandonedError
    assert count // 10 < refused < count


@pytest.mark.parametrize("seed", range(rounds(1, 2)))
def test_forged_exports(folder, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(transfer, "has_remains", lambda *_: False)
    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        specimen, imported, refused = Specimen(store.tenant("sound"), seed), 0, 0
        store.export_tenant("sound", tmp_path / "sound")
        for _ in range(rounds(12, 100)):
            store.import_tenant(tmp_path / "sound", "forger", replace=True)
            forged = store.tenant("forger").collection("c")
            with suppress(Exception):
                for member, row in specimen.mutations():
                    write_rows(forged, member, [row])
                store.export_tenant("forger", tmp_path / "forged")
                store.import_tenant(tmp_path / "forged", "victim")
                imported += 1
                victim = store.tenant("victim").collection("c")
                refused += refusals([*specimen.uses(victim), partial(make_chunks, victim), victim.reindex]) > 0
            for name in set(store.tenants()) - {"sound"}:
                store.drop_tenant(name)
        assert imported > refused > 0 and refusals(specimen.uses(specimen.collection)) == 0


@pytest.mark.parametrize("seed", range(rounds(1, 10)))
def test_any_text_finds_itself_and_is_highlighted_within_its_bounds(store, seed):
    chance = random.Random(seed)
    alphabet = "aekZ7 -.'&+#üßİ½²™\u0308\u200c\0北臺ｶﾞ\u1100\u1161스ㅅनम्बةี่𞤀"
    columns = [Column("name", "text", search=True, language=chance.choice(Column.LANGUAGES))]
    shops = store.tenant("acme").create_collection("shops", columns)
    names = {
        str(n): "".join(chance.choices(alphabet, k=chance.choice([1, 3, 8, 90]))) for n in range(rounds(300, 1000))
    }
    shops.load((id, {"name": name}) for id, name in names.items())
    for id, name in names.items():
        options = {"prefix": chance.random() < 0.5, "typos": chance.random() < 0.5, "highlight": True, "limit": None}
        hits = {hit.id: hit for hit in shops.search(name, match=chance.choice(["all", "phrase"]), **options)}
        assert id in hits or not hits, name
        for hit in list(hits.values())[: 20 * bool(name.strip())]:
            assert hit.highlights, (name, names[hit.id])
            assert all(0 <= start < stop <= len(names[hit.id]) for start, stop in hit.highlights["name"])
