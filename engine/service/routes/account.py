"""Routes for the key, and for the tenant's jobs, usage and search report."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import Body, Query

from keyrange.jsonform import from_json
from keyrange.service.answers import JobDescription, JobList, KeyDescription, QueryReport, TenantUsage
from keyrange.service.bodies import AddIndex, CollectionName, DeleteWhere, NewJob, Reporting, UpdateWhere, Upload
from keyrange.service.endpoints import Call, Endpoints, Need
from keyrange.service.routes.records import pairs_of

routes = Endpoints("account")


@routes.add("POST /collections/{collection}/jobs", Need.WRITE, JobDescription, 202)
def submit_job(
    call: Call, collection: CollectionName, body: Annotated[NewJob, Body(discriminator="kind")]
) -> dict[str, Any]:
    """Stores a job, which runs in the background at a pace that leaves room for live writes."""
    jobs, target = call.tenant.jobs, call.source(collection)
    types = target.types
    if isinstance(body, Upload):
        job = jobs.upload(collection, pairs_of(call, target, body.records))
    elif isinstance(body, DeleteWhere):
        job = jobs.delete_where(collection, from_json(types, body.where))
    elif isinstance(body, UpdateWhere):
        job = jobs.update_where(collection, from_json(types, body.where), from_json(types, body.changes))
    elif isinstance(body, AddIndex):
        job = jobs.add_index(collection, body.column, body.index)
    else:
        job = jobs.drop_columns(collection, *body.columns)
    return job.state().as_dict()


@routes.add("GET /jobs", Need.READ, JobList)
def list_jobs(call: Call) -> dict[str, Any]:
    return {"jobs": [job.state().as_dict() for job in call.tenant.jobs]}


@routes.add("GET /jobs/{job}", Need.READ, JobDescription)
def get_job(call: Call, job: str) -> dict[str, Any]:
    return call.tenant.jobs.get(job).state().as_dict()


@routes.add("DELETE /jobs/{job}", Need.WRITE, JobDescription)
def cancel_job(call: Call, job: str) -> dict[str, Any]:
    """What it has applied stays."""
    found = call.tenant.jobs.get(job)
    found.cancel()
    return found.state().as_dict()


@routes.add("GET /key", Need.SEARCH, KeyDescription)
def describe_key(call: Call) -> dict[str, Any]:
    """What the caller's own key may do."""
    # A worker may have let the call in on a cluster's word of a moment ago.
    call.tenant.check_access()
    return {"tenant": call.tenant.name, **asdict(call.tenant.rights)}


@routes.add("GET /usage", Need.WHOLE_TENANT, TenantUsage)
def usage(call: Call) -> dict[str, Any]:
    tenant = call.tenant
    return {"tenant": tenant.name, **tenant.usage()._asdict(), "quota": asdict(tenant.quota())}


@routes.add("GET /report", Need.WHOLE_TENANT, QueryReport)
def search_report(call: Call, query: Annotated[Reporting, Query()]) -> dict[str, Any]:
    """Empty unless the operator has switched analytics on."""
    report = call.tenant.search_report(query.top)
    return report._asdict() | {"by_hour": list(report.by_hour.items())}
