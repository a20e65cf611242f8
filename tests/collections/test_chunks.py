"""The text index in chunks: its answers, and what making chunks must never disturb."""

import math
import random
import struct
import threading
from collections import Counter
from pathlib import Path

import pytest
from bruteforce import answer
from chunks import chunked_index, chunks, make_chunks, write_rows
from scale import rounds
from stores import settle

import keyrange
from keyrange import Column, Point, Quota
from keyrange.chunks.keys import CHUNKS, FLAG, LIST, MARKS
from keyrange.chunks.tuning import MARKS_FOR_WRITERS, QUIET_SEARCHES
from keyrange.indexing import bulk, relisting
from keyrange.records.definition import RECORDS
from keyrange.search.text import clause

COLUMNS = [
    Column("name", "text", search=True),
    Column("tags", "tags", search=True),
    Column("size", "int", index=True),
    Column("at", "point"),
]
WORDS = [f"w{rank}" for rank in range(150)]
ZIPF = [1 / (rank + 1) ** 1.3 for rank in range(len(WORDS))]


class Library:
    """Records with common and rare words, many ties, and repeats beyond those that a loose posting has exactly."""

    def __init__(self, seed, ids=9000):
        self.chance, self.records, self.ids = random.Random(seed), {}, ids

    def point(self):
        lat, lon = self.chance.choice([(52.5, 13.4), (52.5, 13.4), (0, 179.9), (89.9, 0)])
        reach = self.chance.choice([0, 1e-5, 0.1])
        return Point(lat=lat + self.chance.uniform(-reach, reach), lon=lon + self.chance.uniform(-reach, reach))

    def record(self):
        name = " ".join(self.chance.choices(WORDS, ZIPF, k=self.chance.choice([0, 1, 1, 2, 3, 5, 8, 30])))
        at = self.point() if self.chance.random() < 0.9 else None
        return {"name": name, "tags": None, "size": self.chance.randrange(50), "at": at}

    def batch(self, count):
        batch = {str(id): self.record() for id in self.chance.sample(range(self.ids), count)}
        self.records |= batch
        return batch

    def change(self, collection):
        kind = self.chance.choice(["put_many", "load", "delete_many", "move"])
        if kind in ("put_many", "load"):
            getattr(collection, kind)(self.batch(self.chance.choice([3, 300, 700])))
            return
        ids = self.chance.sample(sorted(self.records), self.chance.choice([2, 200]))
        if kind == "delete_many":
            collection.delete_many(ids)
            self.records = {id: record for id, record in self.records.items() if id not in set(ids)}
            return
        self.move(collection, ids[:40])

    def move(self, collection, ids):
        for id in ids:
            self.records[id] = self.records[id] | {"at": self.point()}
            collection.update(id, {"at": self.records[id]["at"]})

    def conditions(self):
        chance = self.chance
        words = chance.choices(
            [*WORDS, "absent"], chance.choice([[*ZIPF, 0.01], None]), k=chance.choice([1, 2, 3, 5, 9])
        )
        asked = {"text": " ".join(words), "match": chance.choice(["all", "any"])}
        if chance.random() < 0.3:
            asked["where"] = {"size": chance.choice([7, {"lt": 25}, {"ne": 3}])}
        if chance.random() < 0.35:
            asked |= {"near": self.point(), "radius_m": chance.choice([None, 0, 1, 3000, 1e7])}
        if chance.random() < 0.25:
            asked["order_by"] = chance.choice([["-$score"], ["-$score", "size"], ["size"], ["$id"], ["$score"]])
        return asked

    def check(self, collection, searches):
        for _ in range(searches):
            asked, limit = self.conditions(), self.chance.choice([1, 10, 10, 150])
            expected = answer(self.records, None, **asked)
            first = collection.search(**asked, limit=limit)
            second = collection.search(**asked, limit=limit, after=first.cursor) if first.cursor else []
            assert [(hit.id, hit.distance_m, hit.score) for hit in [*first, *second]] == expected[: 2 * limit], asked
            assert collection.count(**asked) == len(expected), asked

    def index_bytes(self):
        """What the text index would hold with a row for each posting."""
        postings = ((id, word) for id, record in self.records.items() for word in set(record["name"].split()))
        return sum(len(word) + 4 + len(id) for id, word in postings)


def shelved(store, seed=0, count=600, ids=900, columns=COLUMNS):
    library, books = Library(seed, ids), store.tenant("acme").create_collection("books", columns)
    books.load(library.batch(count))
    return library, books


def files_with(folder, text):
    return [path.name for path in Path(folder).rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.mark.parametrize("seed", range(rounds(2, 150)))
def test_every_search_equals_brute_force_as_chunks_come_and_go(store, seed, monkeypatch):
    walks = Counter()
    for name in "walk_chunks", "merge_postings", "walk_postings":
        walk = getattr(clause, name)
        monkeypatch.setattr(clause, name, lambda *given, name=name, walk=walk: walks.update([name]) or walk(*given))
    library, books = shelved(store, seed, 5000, 7000)
    for _ in range(rounds(6, 12)):
        library.change(books)
        library.chance.choice([store.flush, store.stats, store.stats, lambda: make_chunks(books)])()
        library.check(books, 8)
    books.put_many(library.batch(100))
    library.check(books, 10)
    assert store.verify().problems == [] and len(walks) == 3
    store.compact()
    assert len(chunks(books).chunks) == 1 and not chunks(books).has_loose
    library.check(books, 6)


def test_words_and_place_are_used_together_unless_the_word_is_everywhere(store):
    library, books = shelved(store, count=4000, ids=4000)
    near = Point(lat=52.5, lon=13.4)
    for word, driver, columns in ("w20", "text", "name, tags, at"), ("w0", "geo", "at"):
        asked = {"text": word, "near": near, "radius_m": 20_000, "where": {"size": {"ne": 1}}}
        plan = books.explain(**asked)
        assert (plan["driver"], plan["columns"], plan["stops_early"]) == (driver, columns, True)
        assert [hit.id for hit in books.search(**asked)] == [
            row[0] for row in answer(library.records, None, **asked)[:10]
        ]


def test_a_count_reads_no_record(store):
    library, books = shelved(store)
    books.put_many(library.batch(20))
    # A record that could be read would be refused as malformed.
    write_rows(books, RECORDS, [(id.encode(), b"\xc1") for id in library.records])
    for match in "all", "any":
        assert books.count("w1 w2 w5", match=match) == len(answer(library.records, None, "w1 w2 w5", match)) > 0
    store.drop_tenant("acme")


def test_a_text_of_extreme_length_is_scored_as_a_scan_scores_it(store):
    library, books = shelved(store)
    books.put_many({"long": {"name": "w0 " * 70_000 + "w1"}, "longer": {"name": "w0 " * 66_000 + "w1 " * 9000}})
    loose = [books.search(text, match="any", limit=limit) for text in ("w0", "w0 w1") for limit in (3, None)]
    store.compact()
    assert [books.search(text, match="any", limit=limit) for text in ("w0", "w0 w1") for limit in (3, None)] == loose
    assert loose[0][0].id == "long" and len(loose[1]) == len(answer(library.records, None, "w0")) + 2


def test_a_transaction_neither_conflicts_with_new_chunks_nor_is_lost_in_them(store):
    library, books = shelved(store)
    books.put_many(library.batch(100))
    with store.tenant("acme").snapshot() as before:
        earlier = dict(library.records)
        with store.tenant("acme").transaction() as tx:
            tx.collection("books").put_many(library.batch(200))
            gone = library.chance.sample(sorted(library.records), 50)
            tx.collection("books").delete_many(gone)
            library.records = {id: record for id, record in library.records.items() if id not in gone}
            make_chunks(books)
            assert chunks(books).marks == 0
            library.check(tx.collection("books"), 10)
        library.check(books, 15)
        library.records = earlier
        library.check(before.collection("books"), 10)


@pytest.mark.parametrize("carried", [8192, 4], ids=["carried over", "given a chunk"])
@pytest.mark.parametrize("has_chunks", [True, False])
def test_writes_that_come_while_chunks_are_made_are_kept(store, monkeypatch, carried, has_chunks):
    monkeypatch.setattr(relisting, "MOST_CARRIED", carried)
    library, books = shelved(store, count=600 if has_chunks else 10)
    books.put_many(library.batch(500))
    turns = []

    def write():
        turns.append(None)
        if len(turns) < 6:
            # The files that the work has read so far are deleted, once it lets go of them.
            store._engine.upkeep.compact(None)
            books.put_many(library.batch(30))
            books.delete(library.records.popitem()[0])
            library.move(books, library.chance.sample(sorted(library.records), 20))

    make_chunks(books, write)
    assert chunks(books).chunks and turns and store.verify().problems == []
    library.check(books, 15)


def test_whoever_is_overtaken_in_making_chunks_starts_again_and_leaves_nothing(store):
    library, books = shelved(store)
    books.put_many(library.batch(300))
    rivals = [lambda: make_chunks(books), lambda: books.load(library.batch(300)), lambda: books.reindex()]
    while rivals:
        rival = [rivals.pop()]
        books.put_many(library.batch(300))
        make_chunks(books, lambda rival=rival: rival and rival.pop()())
        assert not rival and chunks(books).marks == 0 and store.verify().problems == []
    library.check(books, 10)


def test_usage_does_not_depend_on_chunks(store):
    acme, plain = store.tenant("acme"), store.tenant("plain")
    library, books = shelved(store)
    unindexed = [Column(each.name, each.type, index=each.index) for each in COLUMNS]
    for step in range(12):
        (library.change if step % 3 else make_chunks)(books)
        plain.create_collection("books", unindexed).load(library.records)
        assert acme.usage().bytes == plain.usage().bytes + library.index_bytes()
        plain.drop_collection("books")
    books.delete_where({})
    assert acme.usage() == (0, 0)


def test_a_tenant_at_its_quota_can_replace_what_is_in_a_chunk(store):
    books = store.tenant("acme").create_collection("books", COLUMNS)
    books.load({f"{n:03}": {"name": "old words here"} for n in range(400)})
    store.set_quota("acme", Quota(max_bytes=store.tenant("acme").usage().bytes))
    books.put("007", {"name": "new words here"})
    books.delete("008")
    books.put("new", {"name": "new words here"})
    with pytest.raises(keyrange.QuotaExceededError):
        books.put("one", {"name": "a"})
    make_chunks(books)
    assert chunks(books).marks == 0 and books.count("new") == 2


def test_a_delete_passes_a_quota_and_a_full_disk_despite_its_marks(store, monkeypatch):
    _, books = shelved(store, columns=[*COLUMNS, Column("vector", "vector", dims=1, index=True)])
    books.put_many({id: {"name": "x", "vector": [1]} for id in "ab"})
    for number in range(400):
        books.delete(f"{number:0500}", source_version=1)
    store.set_quota("acme", Quota(max_bytes=1))
    assert books.delete("a", source_version=1)
    store.set_quota("acme", None)
    room = store._engine.upkeep.room
    monkeypatch.setattr(room, "measure", lambda size, measure=room.measure: measure(size)._replace(free=0))
    store._engine.pacer.review()
    with pytest.raises(keyrange.StorageError):
        books.put("c", {"name": "x"})
    assert books.delete("b") and books.count("x") == 0
    monkeypatch.undo()


@pytest.mark.parametrize("earlier", [0, 30])
def test_a_load_that_just_fits_a_quota_goes_straight_into_chunks(store, earlier):
    columns = [Column("name", "text", search=True), Column("vector", "vector", dims=1, index=True)]
    records = [(str(n), {"name": f"w{n % 3}", "vector": [n]}) for n in range(30_000)]
    for name in "model", "acme":
        books = store.tenant(name).create_collection("books", columns)
        books.load(records[10 : 10 + earlier])
        books.put_many({id: {"name": "other"} for id, _ in records[:earlier:2]})
        if name == "acme":
            store.set_quota("acme", Quota(max_bytes=store.tenant("model").usage().bytes))
        books.load(records[5:])
        assert chunks(books).chunks and chunks(books).marks < 50 and books.count("other") == 3 * bool(earlier)


class KilledError(Exception):
    pass


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize("count", [20, 600])
def test_nothing_of_a_deleted_record_stays_in_a_file_or_an_export(store, folder, tmp_path, count, is_cut_off):
    library, books = shelved(store, count=count)
    books.put_many({"secret-id": {"name": "zebrafinch"}, "kept": {"name": "quetzalcoatl"}} | library.batch(count))

    def die():
        raise KilledError

    if is_cut_off and count > 20:
        with pytest.raises(KilledError):
            make_chunks(books, die)
    else:
        make_chunks(books)
    books.delete("secret-id")
    books.put("kept", {"name": "w1"})
    (tmp_path / "exports").mkdir()
    store.export_tenant("acme", tmp_path / "exports" / "acme")
    assert files_with(folder, b"ebrafinch")
    store.reclaim("acme")
    for secret in b"ebrafinch", b"uetzalcoatl", b"secret-id":
        assert files_with(tmp_path, secret) == []
    store.import_tenant(tmp_path / "exports" / "acme", "copy")
    assert store.tenant("copy").usage() == store.tenant("acme").usage()
    assert store.tenant("copy").collection("books").search("w1 w2", match="any") == books.search("w1 w2", match="any")


def test_work_that_is_cut_off_again_and_again_leaves_no_more_each_time(store):
    library, books = shelved(store)
    books.put_many(library.batch(50))

    def die():
        raise KilledError

    for _ in range(3):
        with pytest.raises(KilledError):
            make_chunks(books, die)
        reading, index = chunked_index(books)
        assert len({key[:10] for key, _ in reading.scan(index.number, CHUNKS)}) == 2
    library.check(books, 5)


def test_moving_a_record_writes_none_of_its_postings_and_leaves_no_trace_of_where_it_was(store, folder):
    _, books = shelved(store, count=3000, ids=3000)
    was = Point(lat=-33.123, lon=-70.456)
    books.put("far", {"name": " ".join(WORDS), "at": was})
    store.compact()
    before, now = store.stats().log_bytes, Point(lat=52.4, lon=13.3)
    books.update("far", {"at": now})
    assert store.stats().log_bytes - before < 2 * len(" ".join(WORDS)) and not chunks(books).has_loose
    for settle_down in store.verify, store.reclaim:
        assert settle_down().problems == []
        assert books.explain("w20", near=now)["columns"] == "name, tags, at"
        assert books.search("w20", near=now)[0].id == "far" and books.count("w20", near=was, radius_m=1e4) == 0
    height = struct.pack("<f", math.sin(math.radians(was.lat)))
    assert files_with(folder, height) == [] and files_with(folder, struct.pack("<f", math.sin(math.radians(now.lat))))


def test_writers_of_one_text_have_chunks_made_too(folder):
    with keyrange.open(folder, sync=False) as store:
        books = store.tenant("acme").create_collection("books", COLUMNS)
        books.put_many((str(n), {"name": "sold out"}) for n in range(3 * MARKS_FOR_WRITERS))
        settle(store)
        assert not chunks(books).has_loose


def test_chunks_follow_the_first_point_column(store):
    library, books = shelved(store, count=2000, ids=2000, columns=[Column("old", "point"), *COLUMNS])
    near = {"near": Point(lat=52.5, lon=13.4), "geo_column": "at"}
    assert books.explain("w20", **near)["columns"] != "name, tags, at"
    books.drop_columns("old")
    assert books.explain("w20", **near)["columns"] == "name, tags, at"
    library.check(books, 15)


def test_writers_and_searches_have_chunks_made_in_the_background(folder):
    with keyrange.open(folder, sync=False) as store:
        library, books = Library(0), store.tenant("acme").create_collection("books", COLUMNS)
        books.put_many(library.batch(2 * MARKS_FOR_WRITERS))
        settle(store)
        assert chunks(books).chunks and not chunks(books).has_loose
        books.put_many(library.batch(5))
        for _ in range(QUIET_SEARCHES - 1):
            books.count("w1")
        settle(store)
        assert chunks(books).has_loose
        books.count("w1")
        settle(store)
        assert not chunks(books).has_loose and store.verify().problems == []


def test_an_index_without_chunks_answers_read_only_and_gets_them_once_it_is_searched(folder, monkeypatch):
    with keyrange.open(folder, sync=False) as store, monkeypatch.context() as patch:
        patch.setattr(bulk, "LEAST_CHUNKED", 1 << 30)
        library, books = shelved(store, count=3000, ids=3000)
        reading, index = chunked_index(books)
        assert reading.layer(index.number).get(FLAG) is None, "it must be as version 0.1.0 left it"
        usage = store.tenant("acme").usage()
    for readonly in True, False:
        with keyrange.open(folder, readonly=readonly, sync=False) as store:
            library.check(books := store.tenant("acme").collection("books"), 12)
            settle(store)
            assert chunks(books).has_loose == readonly and store.tenant("acme").usage() == usage


def test_searches_stay_right_while_threads_write_and_chunks_are_made(folder, monkeypatch):
    monkeypatch.setattr("keyrange.indexing.writing.MARKS_FOR_WRITERS", 50)
    monkeypatch.setattr("keyrange.indexing.indexchange.MARKS_PER_LOOK", 16)
    monkeypatch.setattr("keyrange.indexing.chunkqueue.BUSY_SECONDS", 0)
    with keyrange.open(folder, sync=False, log_size=1 << 17) as store:
        books = store.tenant("acme").create_collection("books", COLUMNS)
        books.load({str(n): {"name": "always " + "xy"[n % 2]} for n in range(1000)})
        versions = set()

        def write(seed):
            chance = random.Random(seed)
            for _ in range(rounds(400, 20_000)):
                books.put(str(chance.randrange(1000)), {"name": f"always {chance.choice('xy')} {chance.random()}"})

        writers = [threading.Thread(target=write, args=(seed,)) for seed in range(2)]
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            assert books.count("always") == books.count("x y", match="any") == 1000 and books.count("x y") == 0
            versions.add(chunks(books).version)
        settle(store)
        assert len(versions | {chunks(books).version}) > 1 and store.verify().problems == []


@pytest.mark.parametrize("lost", ["a row of postings", "the lengths", "the list", "a mark", "the dead", "the flag"])
def test_verify_sees_what_a_chunked_index_has_lost_and_reindex_mends_it(store, lost):
    library, books = shelved(store, count=2000, ids=2000)
    books.put_many(library.batch(100))
    make_chunks(books)
    books.put_many(library.batch(10))
    reading, index = chunked_index(books)
    keys = [key for key, _ in reading.scan(index.number)]
    largest = max(chunks(books).chunks, key=lambda chunk: chunk.records).start
    starts = {"a row of postings": largest + b"t", "the lengths": largest + b"l", "the dead": largest + b"d"}
    start = (starts | {"the list": LIST, "a mark": MARKS, "the flag": FLAG})[lost]
    assert largest.startswith(CHUNKS) and store.verify().problems == []
    write_rows(books, index.number, [(next(key for key in keys if key.startswith(start)), None)])
    assert store.verify().problems
    books.reindex()
    library.check(books, 5)


@pytest.mark.parametrize("later_length", [1, 40])
def test_one_common_word_scores_exactly_after_each_write_and_in_older_snapshots(tmp_path, later_length):
    # Its list is long enough for the best blocks to go first, and the writes move the average length either way.
    chance = random.Random(later_length)

    def record(length):
        return {"name": " ".join(chance.choices(WORDS[:4], k=length)), "tags": None, "size": 0, "at": None}

    def check(collection, records):
        found = collection.search("w0", limit=3)
        expected = answer(records, None, "w0")[:3]
        assert [(hit.id, hit.distance_m, hit.score) for hit in found] == expected
        assert collection.count("w0") == sum("w0" in each["name"] for each in records.values())
        return found[0].id

    with keyrange.open(tmp_path, sync=False, auto_compact=False) as store:
        tenant = store.tenant("a")
        collection = tenant.create_collection("c", COLUMNS)
        records = {str(id): record(chance.randint(1, 12)) for id in range(3000)}
        collection.load(records)
        assert chunks(collection).chunks
        for writes in (1, 1, 3, 1, 1500, 1, 2):
            best = check(collection, records)
            with tenant.snapshot() as snapshot:
                before = dict(records)
                for id in [best, *chance.sample(sorted(records), writes - 1)]:
                    records[id] = record(later_length)
                    collection.put(id, records[id])
                check(collection, records)
                check(snapshot.collection("c"), before)
