"""Routes for the tenant's jobs, usage and search report."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from keyrange.jsonform import from_json, spelled_types
from keyrange.service.bodies import AddIndex, DeleteWhere, NewJob, UpdateWhere, Upload
from keyrange.service.replies import reply
from keyrange.service.sessions import Caller, CollectionName

router = APIRouter(tags=["account"])


@router.post("/collections/{collection}/jobs", status_code=202)
def submit_job(
    caller: Caller, collection: CollectionName, body: Annotated[NewJob, Body(discriminator="kind")]
) -> Response:
    """Stores a job, which runs in the background at a pace that leaves room for live writes."""
    jobs, types = caller.tenant.jobs, spelled_types(caller.collection(collection).columns)
    if isinstance(body, Upload):
        job = jobs.upload(collection, ((entry.id, from_json(types, entry.record)) for entry in body.records))
    elif isinstance(body, DeleteWhere):
        job = jobs.delete_where(collection, from_json(types, body.where))
    elif isinstance(body, UpdateWhere):
        job = jobs.update_where(collection, from_json(types, body.where), from_json(types, body.changes))
    elif isinstance(body, AddIndex):
        job = jobs.add_index(collection, body.column, body.index)
    else:
        job = jobs.drop_columns(collection, *body.columns)
    return reply(job.state().as_dict(), 202)


@router.get("/jobs")
def list_jobs(caller: Caller) -> Response:
    return reply({"jobs": [job.state().as_dict() for job in caller.tenant.jobs]})


@router.get("/jobs/{job}")
def get_job(caller: Caller, job: str) -> Response:
    return reply(caller.tenant.jobs.get(job).state().as_dict())


@router.delete("/jobs/{job}")
def cancel_job(caller: Caller, job: str) -> Response:
    """What it has applied stays."""
    found = caller.tenant.jobs.get(job)
    found.cancel()
    return reply(found.state().as_dict())


@router.get("/usage")
def usage(caller: Caller) -> Response:
    tenant = caller.tenant
    return reply({"tenant": tenant.name, **tenant.usage()._asdict(), "quota": asdict(tenant.quota())})


@router.get("/report")
def search_report(caller: Caller, top: Annotated[int, Query(ge=1, le=200)] = 20) -> Response:
    """Empty unless the operator has switched analytics on."""
    report = caller.tenant.search_report(top)
    return reply(report._asdict() | {"by_hour": list(report.by_hour.items())})
