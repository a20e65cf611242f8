"""Vector search with exact=False."""

import numpy
import pytest
from chunks import chunks, make_chunks, write_rows
from scale import rounds

from keyrange import Column, InvalidInputError
from keyrange.records.definition import RECORDS
from keyrange.search.vectors.similarity import allow_avx512


def embeddings(count, dims, shift=0.0, seed=0):
    """Clustered and of uneven lengths. With a `shift` they all point much the same way, as some models' do."""
    chance = numpy.random.default_rng(seed)
    hidden = chance.standard_normal((30, 12))[chance.integers(0, 30, count)] + chance.standard_normal((count, 12))
    found = hidden @ chance.standard_normal((12, dims)) + chance.standard_normal((count, dims))
    return (found * chance.uniform(0.5, 2, (count, 1)) + shift).astype("f4")


def things_of(tenant, vectors, metric="cosine", **options):
    column = Column("vector", "vector", dims=vectors.shape[1], metric=metric, index=True)
    things = tenant.create_collection(
        "things", [column, Column("size", "int", index=True), Column("odd", "int")], **options
    )
    things.load((str(n), {"vector": each, "size": n % 100, "odd": n % 400}) for n, each in enumerate(vectors))
    return things


def recall(things, questions, **conditions):
    """It also holds that each hit has its exact score, in order, and that the page is as long as the exact one."""
    right = total = 0
    for question in questions:
        scores = {hit.id: hit.score for hit in things.search(vector=question, limit=None, columns=[], **conditions)}
        page = things.search(vector=question, exact=False, **conditions)
        assert [(hit.id, hit.score) for hit in page] == [
            each for each in scores.items() if each[0] in {hit.id for hit in page}
        ]
        assert len(page) == min(10, len(scores))
        right, total = right + len({hit.id for hit in page} & set(list(scores)[:10])), total + len(page)
    return right / total


@pytest.mark.parametrize("seed", range(rounds(1, 10)))
@pytest.mark.parametrize("metric", Column.METRICS)
@pytest.mark.parametrize(("dims", "shift"), [(3, 0), (100, 0), (192, 40)])
def test_nearly_all_the_nearest_are_found_through_writes_and_filters(store, metric, dims, shift, seed):
    vectors = embeddings(3320, dims, shift, seed)
    things, questions = things_of(store.tenant("acme"), vectors[:3000], metric), vectors[3300:]
    assert things.explain(vector=questions[0], exact=False)["driver"] == "vector"
    assert things.explain(vector=questions[0])["driver"] == "scan"
    things.put_many({str(3 * n): {"vector": each, "size": 1} for n, each in enumerate(vectors[3000:3300])})
    things.put_many({str(n): {"vector": None} for n in range(1, 200, 3)})
    things.delete_many(str(n) for n in range(2, 600, 3))
    assert recall(things, questions) >= 0.95
    make_chunks(things)
    assert not chunks(things, "vector").has_loose and recall(things, questions) >= 0.95
    for where in {"size": {"lt": 50}}, {"size": 7}, {"odd": 399}:
        assert recall(things, questions[:8], where=where) >= 0.9


@pytest.mark.parametrize("metric", Column.METRICS)
def test_every_processor_estimates_and_scores_alike(store, metric):
    vectors = embeddings(1023, 200)
    things = things_of(store.tenant("acme"), vectors[:1003], metric)
    pages = []
    for allowed in False, True:
        allow_avx512(allowed)
        pages.append([things.search(vector=each, exact=False, limit=30) for each in vectors[1003:]])
    assert pages[0] == pages[1]


def test_a_filter_that_refuses_nearly_all_is_left_to_a_scan(store):
    vectors = numpy.random.default_rng(0).standard_normal((8020, 128)).astype("f4")
    things = things_of(store.tenant("acme"), vectors[:8000])
    assert things.explain(vector=vectors[0], exact=False, where={"odd": 7})["fallback"]["driver"] == "scan"
    assert recall(things, vectors[8000:], where={"odd": 7}) == 1


def test_few_records_are_read(store):
    vectors = embeddings(3010, 128)
    things = things_of(store.tenant("acme"), vectors[:3000])
    # Only those that the walk fetches can be found to have gone.
    far = [hit.id for hit in things.search(vector=vectors[-1], limit=None)][1000:]
    expected = things.search(vector=vectors[-1], exact=False)
    write_rows(things, RECORDS, [(id.encode(), None) for id in far])
    assert things.search(vector=vectors[-1], exact=False) == expected
    store.drop_tenant("acme")


def test_a_write_is_found_at_once_and_pages_do_not_repeat(acme):
    vectors = embeddings(3601, 64)
    things = things_of(acme, vectors[:-1], spread=True)
    things.put("new", {"vector": vectors[-1]})
    pages = [things.search(vector=vectors[-1], exact=False)]
    for _ in range(4):
        pages.append(things.search(vector=vectors[-1], exact=False, after=pages[-1].cursor))
    ids = [hit.id for page in pages for hit in page]
    assert ids[0] == "new" and len(set(ids)) == 50 and things.count(vector=vectors[-1], exact=False) == 3601


def test_it_needs_an_index_which_follows_the_metric(store):
    vectors = embeddings(1010, 64, 5)
    things = things_of(store.tenant("acme"), vectors[:1000])
    things.alter_column("vector", index=False)
    with pytest.raises(InvalidInputError, match="index=True"):
        things.search(vector=vectors[0], exact=False)
    with pytest.raises(TypeError, match="exact"):
        things.search(vector=vectors[0], exact="no")
    things.alter_column("vector", index=True)
    things.alter_column("vector", metric="l2")
    assert (
        things.explain(vector=vectors[0], exact=False)["driver"] == "vector" and recall(things, vectors[1000:]) >= 0.95
    )


@pytest.mark.parametrize("metric", Column.METRICS)
@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_extreme_vectors_still_fill_the_page(store, metric, scale):
    vectors = embeddings(1103, 8) * numpy.float32(scale)
    assert recall(things_of(store.tenant("acme"), vectors[:1100], metric), vectors[1100:]) >= 0.9
