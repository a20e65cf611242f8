import shlex
import shutil
import time
from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.tools.commands.compact import compact_and_report
from keyrange.tools.connecting import print_replicas
from keyrange.tools.geonames import CREDIT, Place, places_by_country
from keyrange.tools.inspection import Inspection
from keyrange.tools.inspection_text import print_inspection
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.showcase import COLUMNS, as_records, show_search_box, show_searches, step

MARKER = ".keyrange-demo"


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[STORE]", help="An earlier demo there is replaced.")] = Path(
        "demo"
    ),
    cluster: Annotated[bool, typer.Option("--cluster", help="On three NATS servers and three nodes here.")] = False,
) -> None:
    """Load the world's places, one tenant per country; read, update, compact and search them."""
    countries = places_by_country()
    if (folder / MARKER).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise keyrange.InvalidInputError(f"{folder} is not empty, and the demo did not make it; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    if cluster:
        _on_a_cluster(folder, countries)
        return

    with keyrange.open(folder, auto_compact=False) as store:
        step(f"Loading {CREDIT}, one tenant per country")
        started = time.perf_counter()
        store.load(
            (
                store.tenant(country).table("places", keys="tuple", values="msgpack"),
                (((place.name, place.id), place.details()) for place in places),
            )
            for country, places in countries.items()
        )
        seconds = time.perf_counter() - started
        print(f"{sum(map(len, countries.values())):,} places in {len(countries)} tenants, in {seconds:.2f} s")
        store.compact()
        _read(store)
        _update(store)
        step("The updates are segments beside the keyfile")
        print_inspection(Inspection(store, None), 5)
        step("Compacting")
        compact_and_report(store)
        print()
        print_inspection(Inspection(store, None), 5)
        _search(store, countries)
        if problems := store.verify().problems:
            raise keyrange.CorruptionError(problems[0].message)

    path = shlex.quote(str(folder))
    step("Try it yourself")
    print(f"""engine scan {path} FR places --prefix '["Paris"]'""")
    print(f"engine inspect {path} --html {shlex.quote(str(folder) + '.html')}")
    print(f"engine search {path} FR cities saint --near 48.86,2.35 --radius 20km")
    print(f"engine search {path} US cities 'grand rapdis' --prefix --typos --highlight --facet timezone")
    step("Serve it, and enter the key in the console")
    print(f"engine tenant create-key {path} DE")
    print(f"engine serve {path}")
    print("python -m webbrowser http://127.0.0.1:8000/")


def _read(store: keyrange.Store) -> None:
    germany = store.tenant("DE").table("places")
    file, offset, length = germany.extents()[0]
    step(f"Reading Germany: {length:,} bytes at offset {offset:,} of {file}, and no others")
    for (name, _), place in germany.scan(("Berlin",), limit=4):
        print(f"{name:28}{place['population']:>10,}")
    print(f"{germany.count(('B',), ('C',)):,} of its {len(germany):,} places start with B.")


def _update(store: keyrange.Store) -> None:
    step("Writing: every Chinese place grows by 1%, Italy's places from S on go, Mexico is dropped")
    china = store.tenant("CN").table("places")
    china.put_many((key, place | {"population": place["population"] * 101 // 100}) for key, place in china.scan())
    store.flush()
    italy = store.tenant("IT").table("places")
    before = len(italy)
    italy.delete_range(("S",))
    store.drop_tenant("MX")
    store.flush()
    print(f"China: {len(china):,} rewritten. Italy: {before:,} before, {len(italy):,} after.")


def _search(store: keyrange.Store, countries: dict[str, list[Place]]) -> None:
    step("Loading the places again as records, indexed by word, place and population")
    started, names = time.perf_counter(), store.tenants()
    store.load((store.tenant(name).create_collection("cities", COLUMNS), as_records(countries[name])) for name in names)
    print(f"{len(names)} collections in {time.perf_counter() - started:.2f} s")
    # For the API page, whose example of dropping a collection must not take the one that its other examples need.
    store.tenant("DE").create_collection("scratch", COLUMNS)
    store.compact()
    store.set_analytics("DE", True)
    show_searches(store.tenant("DE").collection("cities"), store.tenant("CH").collection("cities"))
    show_search_box(store.tenant("US").collection("cities"))


def _on_a_cluster(folder: Path, countries: dict[str, list[Place]]) -> None:
    step("Starting three NATS servers and three nodes on loopback")
    with LocalCluster(folder, shards=4) as cluster, cluster.connect() as store:
        step(f"Loading {CREDIT}, one tenant per country")
        started = time.perf_counter()
        for name, places in countries.items():
            store.tenant(name).create_collection("cities", COLUMNS).load(as_records(places))
        seconds = time.perf_counter() - started
        print(f"{sum(map(len, countries.values())):,} places in {len(store.tenants())} tenants, in {seconds:.1f} s")
        print_replicas(store.status())
        germany, switzerland = (store.tenant(name).collection("cities") for name in ("DE", "CH"))
        show_searches(germany, switzerland)
        show_search_box(store.tenant("US").collection("cities"))
        step("Killing a node, and the NATS server that leads Germany's stream")
        cluster.nodes["node-0"].kill()
        cluster.leader_of(store.shard_of("DE")).kill()
        started = time.perf_counter()
        germany.put("new", {"name": "Neu-Atlantis", "location": {"lat": 54.2, "lon": 7.9}})
        seconds = time.perf_counter() - started
        print(f"The next write took {seconds:.1f} s, and a search finds {germany.count('atlantis')}.")
        print_replicas(store.status())
