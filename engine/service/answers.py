"""The shapes of answers, for the OpenAPI document only. Routes send plain dicts, which the tests hold to these."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Values = Annotated[dict[str, Any], Field(description="By column. Times are in RFC 3339, and bytes in base64.")]
NextPage = Annotated[str | None, Field(description="The `after` of the next page; null on the last.")]
Ranking = Annotated[list[list[str | int]], Field(description="Pairs of a text and its searches, commonest first.")]


class Documented(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Refusal(Documented):
    """`field` comes with invalid input; `quota`, `limit` and `used` with a quota's refusal."""

    error: str
    message: str
    field: str | None = None
    quota: str | None = None
    limit: int | None = None
    used: int | None = None


class ListedRecord(Documented):
    id: str
    record: Values


class VersionedRecord(ListedRecord):
    source_version: int | None


class RecordList(Documented):
    records: list[ListedRecord]
    cursor: NextPage


class Measured(Documented):
    id: str
    distance_m: float | None
    score: float | None
    highlights: Annotated[
        dict[str, Any] | None, Field(description="By column, [start, stop] in code points of the stored text.")
    ] = None


class SearchHit(Measured):
    record: Values


class SearchFeature(Measured):
    type: Literal["Feature"]
    geometry: dict[str, Any] | None
    properties: Values


class Summarised(Documented):
    cursor: NextPage
    place: Annotated[ListedRecord | None, Field(description="The gazetteer's record that the text names.")] = None
    total: int | None = None
    facets: dict[str, dict[str, int]] | None = None


class SearchPage(Summarised):
    hits: list[SearchHit]


class SearchFeatures(Summarised):
    """With `format=geojson`."""

    type: Literal["FeatureCollection"]
    features: list[SearchFeature]


class MatchCount(Documented):
    count: int


class CellEdges(Documented):
    south: float
    west: float
    north: float
    east: float


class CellCount(MatchCount):
    geohash: str
    box: CellEdges


class CellCounts(Documented):
    cells: list[CellCount]
    total_cells: int


class WriteOutcome(Documented):
    applied: bool


class BatchOutcome(Documented):
    records: int


class DeletionOutcome(Documented):
    deleted: int


class CollectionNames(Documented):
    collections: list[str]


class ColumnDescription(Documented):
    name: str
    type: str
    search: bool
    index: bool
    unique: bool
    required: bool
    default: Any
    max_length: int | None
    dims: int | None
    metric: str | None
    weight: float
    language: str | None


class CollectionDescription(Documented):
    name: str
    records: int
    columns: list[ColumnDescription]
    indexes: list[list[str]]
    published: bool
    synonyms: list[list[str]]


class JobDescription(Documented):
    id: str
    kind: str
    collection: str
    status: Literal["receiving", "queued", "running", "done", "failed", "cancelled"]
    progress: Annotated[float, Field(description="From 0 to 1.")]
    processed: int
    total: int
    applied: int
    rejected: int
    errors: Annotated[list[dict[str, Any]], Field(description="The first 100 records that were refused, and why.")]
    error: str | None
    created: datetime
    finished: datetime | None


class JobList(Documented):
    jobs: list[JobDescription]


class TenantUsage(Documented):
    tenant: str
    records: int
    bytes: int
    quota: Annotated[dict[str, float | None], Field(description="Each limit, or null for none.")]


class QueryReport(Documented):
    enabled: bool
    searches: int
    by_hour: Annotated[list[list[int]], Field(description="Each hour's start in Unix time, and its searches.")]
    latency_ms: dict[str, float]
    top_queries: Ranking
    empty_queries: Ranking
    top_cells: Ranking


class KeyDescription(Documented):
    tenant: str
    readonly: bool
    search_only: bool
    collections: Annotated[list[str] | None, Field(description="Null for all.")]
    columns: Annotated[list[str] | None, Field(description="Null for all.")]
    expires: datetime | None


class HealthReport(Documented):
    status: Literal["ok", "degraded", "unavailable"]
    problems: Annotated[dict[str, int] | None, Field(description="How many there are of each kind.")] = None
    lag: Annotated[float | None, Field(description="On a standby, the age of its data in seconds.")] = None
