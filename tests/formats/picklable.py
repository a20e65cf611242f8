"""A value of each public class that can be pickled. A release's archive holds their pickles."""

import errno
from datetime import UTC, datetime

import keyrange
from keyrange import (
    AccessKey,
    Box,
    Column,
    Extent,
    Hit,
    JobState,
    ParsedQuery,
    Point,
    Problem,
    Quota,
    RepairReport,
    RowError,
    SearchReport,
    Stats,
    TableLayout,
    Usage,
    VerifyReport,
)

PROTOCOLS = range(6)
WHEN = datetime(2001, 2, 3, 4, 5, 6, 7, tzinfo=UTC)
EXTENT = Extent(file="000004.keyfile", offset=64, length=128)
PROBLEM = Problem(message="a block is damaged", file="000004.keyfile", tenant="acme", table="rows")
ROW_ERROR = RowError(row=1, id="b", message="size must be int")
HIT = Hit("z", {"at": Point(lat=47.37, lon=8.54), "since": WHEN}, distance_m=12.5, score=0.25)

# The fields are given by name, so that values which came back in each other's places would be noticed.
VALUES = {
    "AccessKey": AccessKey(id="0123abcd", readonly=True, created=WHEN, label="backend"),
    "Box": Box(south=-1.5, west=170, north=2, east=-170),
    "Column": Column("name", "text", search=True, index=True, unique=True, required=True, default="x", max_length=9),
    "Column of points": Column("at", "point", default=Point(lat=1, lon=2)),
    "Column of vectors": Column("meaning", "vector", dims=2, metric="l2"),
    "Extent": EXTENT,
    "Hit": HIT,
    "JobState": JobState(
        id="00ff",
        kind="upload",
        collection="things",
        status="running",
        processed=3,
        total=4,
        applied=2,
        rejected=1,
        errors=[ROW_ERROR],
        error=None,
        created=WHEN,
        finished=None,
    ),
    "ParsedQuery": ParsedQuery(what="coffee", where=HIT),
    "Point": Point(lat=47.37, lon=8.54),
    "Problem": PROBLEM,
    "Quota": Quota(max_bytes=1, max_records=2, max_batch_records=3, writes_per_second=4.5, searches_per_second=6),
    "RepairReport": RepairReport(found=[PROBLEM], lost=[], originals="damaged"),
    "RowError": ROW_ERROR,
    "SearchReport": SearchReport(
        enabled=True,
        searches=3,
        by_hour={981172800: 3},
        latency_ms={"p50": 0.5, "p90": 1.0, "p99": 2.0},
        top_queries=[("coffee", 2)],
        empty_queries=[("tea", 1)],
        top_cells=[("u0qjd", 1)],
    ),
    "Stats": Stats(
        generation=1,
        tenants=2,
        tables=3,
        collections=4,
        segments=5,
        files={"000004.keyfile": 6},
        log_bytes=7,
        unfinished_jobs=8,
        searches=9,
    ),
    "TableLayout": TableLayout(
        tenant="acme",
        table="rows",
        keys="str",
        values="bytes",
        rows=1,
        live_bytes=2,
        dead_bytes=3,
        compacted_size=4,
        extents=[EXTENT],
    ),
    "Usage": Usage(records=1, bytes=2),
    "VerifyReport": VerifyReport(problems=[PROBLEM], files=1, ranges=2, bytes=3),
}


def with_attributes(error, **attributes):
    for name, value in attributes.items():
        setattr(error, name, value)
    return error


PLAIN_ERRORS = "Closed", "Conflict", "Corruption", "", "NotFound", "ReadOnly", "Unavailable", "Unique"
ERRORS = {f"{name}Error": getattr(keyrange, f"{name}Error")("it went wrong") for name in PLAIN_ERRORS} | {
    "InvalidInputError": with_attributes(keyrange.InvalidInputError("it does not fit"), column="size"),
    "QuotaExceededError": with_attributes(keyrange.QuotaExceededError("full"), quota="max_records", limit=2, used=1),
    "RateLimitedError": keyrange.RateLimitedError("too fast", retry_after=0.25),
    "StorageError": keyrange.StorageError(errno.ENOSPC, "No space left on device", "000004.log"),
}
