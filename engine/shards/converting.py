"""Copying a plain store into a new sharded one. Tables are copied as ranges, hidden ones too, and keep their ids."""

from collections import defaultdict
from collections.abc import Iterator

from keyrange.collections.placement import require_shard_count
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.instance.engine import Engine
from keyrange.instance.settings import Settings
from keyrange.jobs.queue import JobQueue
from keyrange.maintenance.backup import require_outside
from keyrange.maintenance.filling import filling_alone
from keyrange.maintenance.verify import verify
from keyrange.meta.names import ROUTER
from keyrange.shards.home import Shards
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import loading
from keyrange.tables.transaction import take_down_barrier
from keyrange.tenancy.transfer import table_copies

TENANTS_AT_ONCE = 1024


def convert(source: Engine, destination: str, shards: int, progress: Progress | None) -> None:
    require_shard_count(shards)
    source.require_open()
    require_outside(source.folder, destination, "the sharded store")
    with filling_alone(destination, "the sharded store", keeps_fetched=False) as root:
        root.make_subfolder(ROUTER)
        settings = Settings(auto_compact=False, block_size=source.settings.block_size)
        with Closing(Shards(root.path, shards, settings, create=True)) as home:
            total = len(prefixes := source.tenant_prefixes())
            for done, _ in enumerate(_copy_tenants(source, home, prefixes), 1):
                if progress is not None:
                    progress(done, total)
            queue = JobQueue(home, home.router)
            for prefix in JobQueue(source, source).entries():
                with queue.enqueuing(prefix):
                    pass
            for engine in home.engines():
                # Ranges were copied without a look at them, so this is what finds damage in the source.
                if problems := verify(engine).problems:
                    raise CorruptionError(f"nothing was converted, because the store is damaged: {problems[0]}")


def _copy_tenants(source: Engine, home: Shards, prefixes: set[bytes]) -> Iterator[None]:
    """Yields after each tenant."""
    placed = defaultdict[int, list[bytes]](list)
    for prefix in sorted(prefixes):
        placed[home.shard_of(prefix)].append(prefix)
    for shard, residents in sorted(placed.items()):
        engine = home.engine(shard)
        for first in range(0, len(residents), TENANTS_AT_ONCE):
            barriers = {}
            with loading(engine) as load:
                for prefix in residents[first : first + TENANTS_AT_ONCE]:
                    now = LiveScope(source, prefix).snapshot()
                    load.add_new_tables(table_copies(now, now.table_keys()))
                    if (barrier := now.rules().barrier) is not None:
                        barriers[prefix] = barrier
                    yield
            for prefix, barrier in barriers.items():
                take_down_barrier(engine, prefix, barrier)
