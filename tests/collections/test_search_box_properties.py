"""Prefixes, typos, stems, weights, synonyms, phrases, highlights, facets and fusion, against brute force."""

import pytest
from chunks import chunks, make_chunks
from scale import rounds
from searchbox import SearchBoxWorld


@pytest.fixture(autouse=True)
def small_collections_count_by_their_indexes(monkeypatch):
    monkeypatch.setattr("keyrange.search.values.tally.RECORDS_PER_LEAP", 2)


@pytest.mark.parametrize("seed", range(rounds(5, 400)))
def test_every_option_equals_brute_force_in_chunks_and_out_of_them(store, seed):
    world = SearchBoxWorld(seed)
    places = world.create(store.tenant("acme"))
    for turn in range(6):
        world.change(places)
        world.chance.choice([store.flush, store.compact, store.stats, lambda: make_chunks(places)])()
        if turn == 2:
            places.load(batch := world.batch(900))
            world.records |= batch
            make_chunks(places)
            assert chunks(places).chunks
        world.check(places, 15)


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_every_option_equals_brute_force_on_any_store(acme, seed):
    world = SearchBoxWorld(f"anywhere {seed}")
    places = world.create(acme)
    for _ in range(4):
        world.change(places)
        world.check(places, 10)


@pytest.mark.parametrize("seed", range(rounds(1, 30)))
def test_long_lists_in_full_chunks_are_searched_exactly(store, seed):
    """So many records that lists have blocks to skip, windows follow one another, and unions are kept."""
    world = SearchBoxWorld(f"crowd {seed}")
    places = world.create(store.tenant("acme"))
    for number in range(4500):
        rare = "sta" + "".join(world.chance.choices("abrst", k=world.chance.randint(1, 6)))
        world.records[f"{number:04}"] = world.record() | {"name": f"{world.words(2)} {rare}" if number % 3 else rare}
    places.load(world.records)
    world.check(places, 10)
    world.change(places)
    world.check(places, 5)


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
@pytest.mark.parametrize("kind", ["sharded", "connected"])
def test_every_option_equals_brute_force_on_a_spread_collection(request, kind, seed):
    world = SearchBoxWorld(f"spread {kind} {seed}")
    places = world.create(request.getfixturevalue(kind).tenant("acme"), spread=True)
    for _ in range(3):
        world.change(places)
        world.check(places, 10)
