"""Bringing each tenant's collections, settings and jobs into agreement again, once the files are sound."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import groupby

from keyrange.errors import NotFoundError
from keyrange.indexing import mending
from keyrange.instance.engine import Engine
from keyrange.jobs import ending, ledger
from keyrange.jobs.ledger import JobRow
from keyrange.jobs.queue import JobQueue
from keyrange.jobs.quoting import collection_of
from keyrange.maintenance.companions import mend_companions
from keyrange.maintenance.findings import Findings
from keyrange.maintenance.health import located
from keyrange.maintenance.verify import problem
from keyrange.meta.names import (
    CATALOG,
    RECORDS,
    STORE_PREFIX,
    collection_starts,
    is_member,
    is_tenant,
    prefix_of,
    split_key,
    subject_of,
    tenant_name,
)
from keyrange.records.reading import Reading
from keyrange.tables.live import LiveScope
from keyrange.tables.rules import RULES
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.access import is_key
from keyrange.tenancy.analytics import ANALYTICS


def report_loss(findings: Findings, engine: Engine, key: bytes, message: str) -> None:
    """`key` is a table's, or the start of a collection's."""
    findings.note(lost=located(engine, [problem(f"{subject_of(key)}: {message}", CATALOG, key)]))


def mend_tenants(findings: Findings, engine: Engine, job_queue: JobQueue) -> None:
    """`engine` must enforce no quotas, since an index that is built anew is there twice for a while."""
    tenants = defaultdict[bytes, set[bytes]](set)
    for key in engine.table_keys():
        tenants[prefix_of(key)].add(key)
    tenants.pop(STORE_PREFIX, None)
    for prefix, keys in sorted(tenants.items()):
        scope = LiveScope(engine, prefix)
        members = sorted(filter(is_member, keys))
        for start, own in groupby(members, lambda key: collection_starts({key})[0]):
            with findings.despite_failure(tenant_name(prefix)):
                mending.mend(scope, start, list(own), partial(report_loss, findings, engine, start))
        if is_tenant(prefix):
            with findings.despite_failure(tenant_name(prefix)):
                scope.atomic(partial(_mend_settings, keys, partial(report_loss, findings, engine)))
                JobsMending(findings, engine, scope).run()
        with findings.despite_failure(tenant_name(prefix)):
            is_harmed = bool(findings.losses_of(tenant_name(prefix), engine.subfolder))
            mend_companions(scope, keys, is_harmed, partial(report_loss, findings, engine))
    for prefix in unqueued_tenants(engine, job_queue):
        with job_queue.enqueuing(prefix):
            pass
    for key, low, high in findings.lost_ids(engine.subfolder):
        start = key.removesuffix(RECORDS[1:])
        report = partial(report_loss, findings, engine, start)
        mending.forget_versions(LiveScope(engine, prefix_of(key)), start, low, high, report)
    engine.sync()


def unqueued_tenants(engine: Engine, job_queue: JobQueue) -> list[bytes]:
    """The prefixes of those that have jobs which no runner would notice."""
    having = {prefix_of(key) for key in engine.table_keys() if key == prefix_of(key) + ledger.JOBS}
    return [
        prefix
        for prefix in sorted(having - job_queue.entries().keys())
        if any(each["status"] in (ledger.QUEUED, ledger.RUNNING) for each in ledger.entries(LiveScope(engine, prefix)))
    ]


def _mend_settings(keys: set[bytes], report: Callable[[bytes, str], None], scope: TransactionScope) -> None:
    """Drops the tables of rules and access keys that have lost their one row."""
    single = (key for key in keys if is_key(key) or key == scope.prefix + RULES)
    if empty := sorted(key for key in single if (table := scope.find(key)) is not None and not table):
        for key in empty:
            report(key, "it works no more" if is_key(key) else "the tenant has no quota until one is set again")
        scope.drop(empty)
    if (rules := scope.rules()).analytics:
        scope.table(ANALYTICS, "bytes", "msgpack", True)
    elif scope.prefix + ANALYTICS in keys:
        scope.set_rules(rules._replace(analytics=True))


class JobsMending:
    def __init__(self, findings: Findings, engine: Engine, scope: LiveScope) -> None:
        self._scope, jobs = scope, scope.prefix + ledger.JOBS
        self._report = partial(report_loss, findings, engine)
        losses = findings.losses_of(tenant_name(scope.prefix), engine.subfolder)
        self._may_be_outdated = any(each.table in (None, split_key(jobs)[1]) for each in losses)

    def run(self) -> None:
        scope = self._scope
        for entry in self._unfinished():
            scope.atomic(partial(self._mend, entry["id"]))
        unfinished = self._unfinished()
        keys, uploads = scope.table_keys(), {scope.prefix + ledger.upload_name(each["id"]) for each in unfinished}
        for key in sorted(key for key in keys - uploads if key.startswith(scope.prefix + ledger.UPLOAD)):
            self._report(key, "its job is lost, so it is not applied")
            scope.drop_table(key.removeprefix(scope.prefix))
        # A change of columns that no job will finish would block every later one.
        for start in collection_starts(keys):
            definition = Reading(scope.snapshot(), start).schema.definition
            if definition.by_job and all(each["change"] != definition.change for each in unfinished):
                mending.abandon_change(scope, start, partial(self._report, start))

    def _unfinished(self) -> list[JobRow]:
        return [entry for entry in ledger.entries(self._scope) if entry["status"] in ledger.UNFINISHED]

    def _mend(self, id: str, scope: TransactionScope) -> None:
        entry = ledger.entry_of(scope, id)
        if entry["status"] == ledger.RECEIVING:
            if self._may_be_outdated:
                self._report(
                    scope.prefix + ledger.JOBS, f"job {id} ({entry['kind']}) may have been queued, and is gone"
                )
            ending.forget(scope, entry)
        elif (cause := self._cause_to_stop(scope, entry)) is not None:
            self._report(scope.prefix + ledger.JOBS, f"job {id} ({entry['kind']}) has been stopped, since {cause}")
            ending.stop(scope, id, ledger.FAILED, f"a repair stopped it, since {cause}; submit it again")
        elif "dropped" not in entry and entry["change"] not in (None, self._change_of(scope, entry)):
            ledger.ledger(scope).put(id, entry | {"status": ledger.QUEUED, "change": None, "processed": 0})

    def _change_of(self, scope: TransactionScope, entry: JobRow) -> str | None:
        return collection_of(scope, entry).schema.definition.change

    def _cause_to_stop(self, scope: TransactionScope, entry: JobRow) -> str | None:
        try:
            columns = len(collection_of(scope, entry).schema.definition.fills)
        except NotFoundError:
            return "its collection is gone"
        if entry["kind"] == "upload":
            key = scope.prefix + ledger.upload_name(entry["id"])
            rows = None if (identity := scope.identity(key)) is None else scope.layer(key, identity.id)
            if rows is None or rows.count(entry["reached"], None) != entry["total"] - entry["processed"]:
                return "some of its records are lost"
            return "columns of its records are lost" if mending.widest(rows, entry["reached"]) > columns else None
        # Running one of these a second time could destroy what has been written since the first.
        return "it may have ended already" if self._may_be_outdated and entry["kind"] != "add_index" else None
