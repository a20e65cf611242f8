"""The function that services call with their customers' uploads."""

import csv
import gzip
import io
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from commandline import engine
from fastapi import UploadFile
from scale import SOAK

import keyrange
from keyrange import Point, import_file
from keyrange.importing.formats import Format
from keyrange.importing.importer import reading
from keyrange.importing.options import ImportOptions
from keyrange.tools.servers import ENGINE

SHOPS = "code,name,lat,lon\nb1,Café Nord,52.5,13.4\nb1,Café Süd,48.1,11.5\nb2,Kiosk,99,0\n"
MEASURED = """
import sys, keyrange
from keyrange.tools.bench.processes import peak_anonymous_memory
with keyrange.open(sys.argv[1], sync=False) as store:
    print(peak_anonymous_memory(lambda: keyrange.import_file(store.tenant("a"), "c", sys.argv[2])))
    print(peak_anonymous_memory(lambda: sum(map(len, store.tenant("a").collection("c").to_arrow()))))
"""


def test_it_imports_and_reports_on_any_store(acme, tmp_path):
    (path := tmp_path / "shops.csv").write_text(SHOPS)
    report = import_file(acme, "shops", path, id="code", search=["name"], skip_bad_rows=True)
    assert [hit.record["location"] for hit in acme.collection("shops").search("cafe")] == [Point(lat=48.1, lon=11.5)]
    assert (report.records, report.id, report.columns) == (1, "code", acme.collection("shops").columns)
    assert report.sources == {"name": "name", "location": "lat, lon"}
    assert report.repeated_ids.first == ["line 3 replaces line 2: id 'b1'"]
    assert report.skipped_rows.count == 1 and report.skipped_rows.first[0].startswith("line 4, column 'lat'")


def test_rows_are_numbered_on_any_store(acme):
    assert import_file(acme, "c", io.StringIO("name\nx\ny"), format="csv").id is None
    assert dict(acme.collection("c").scan()) == {"1": {"name": "x"}, "2": {"name": "y"}}


def test_only_a_store_takes_other_tenants_rows(store, tenant):
    assert import_file(store, "c", io.StringIO("t,n\nx,1\ny,2"), format="csv", tenant_column="t").tenants == 2
    with pytest.raises(TypeError, match="with tenant_column a store"):
        import_file(tenant, "c", io.StringIO("t,n\nz,1"), format="csv", tenant_column="t")
    assert store.tenants() == ["x", "y"]


def test_rights_and_quotas_hold(store, tenant):
    reader = store.authenticate(store.create_access_key("acme", readonly=True))
    with pytest.raises(keyrange.ReadOnlyError):
        import_file(reader, "c", io.StringIO("n\nx"), format="csv")
    store.set_quota("acme", keyrange.Quota(max_records=1))
    with pytest.raises(keyrange.QuotaExceededError):
        import_file(tenant, "c", io.StringIO("n\nx\ny"), format="csv")
    assert tenant.collections() == []


def test_an_import_that_another_has_overtaken_replaces_no_rows_by_their_numbers(tenant):
    def overtaken(text, other):
        with reading(io.StringIO(text), "acme", "c", ImportOptions(format=Format.CSV), lambda *_: None) as work:
            work.check(tenant)
            import_file(tenant, "c", io.StringIO(other), format="csv")
            work.load(tenant, lambda *_: None)

    with pytest.raises(keyrange.ConflictError):
        overtaken("n\nx", "n\ny")
    tenant.collection("c").delete("1")
    with pytest.raises(keyrange.InvalidInputError, match="row numbers"):
        overtaken("n\nx", "n\nz")
    assert dict(tenant.collection("c").scan()) == {"1": {"n": "z"}}
    tenant.drop_collection("c")
    overtaken("id,n\na,x", "id,n\nb,y")
    assert len(tenant.collection("c")) == 2


class Trickle:
    """It has no name, cannot go back, and gives a byte at a time."""

    def __init__(self, content):
        self._rest = io.BytesIO(content)

    def read(self, size):
        return self._rest.read(min(size, 1))


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize(("format", "text"), [("csv", "name\nCafé"), ("json", '{"all": [{"name": "Café"}]}')])
def test_any_kind_of_file_object(tenant, tmp_path, packed, format, text):
    content, name = packed(text.encode()), f"IN.{format}" + ".gz" * (packed is not bytes)
    (tmp_path / name).write_bytes(content)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    with (tmp_path / name).open("rb") as opened, tempfile.SpooledTemporaryFile() as spooled:
        spooled.write(b"x" + content)
        spooled.seek(1)
        named = [str(tmp_path / name), opened, SimpleNamespace(filename=name, read=io.BytesIO(content).read)]
        named.append(UploadFile(io.BytesIO(content), filename=name))
        nameless = [spooled, Trickle(content), io.StringIO("\ufeff" + text), pipe]
        for number, file in enumerate(named + nameless):
            import_file(tenant, str(number), file, format=None if file in named else format)
            assert dict(tenant.collection(str(number)).scan()) == {"1": {"name": "Café"}}
        assert not opened.closed and not spooled.closed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": None}, "no name that tells the format"),
        ({"format": "doc"}, "the format is one of"),
        ({"decimal": ","}, "point or comma"),
        ({"lat": "a"}, "go together"),
        ({"timezone": "Mars"}, "no time zone"),
        ({"encoding": "zip"}, "no text encoding"),
        ({"types": {"a": "money"}}, "the type must be one of"),
        ({"max_bytes": 2}, "more than the 2 bytes"),
    ],
)
def test_a_wrong_option_is_named(refused, options, cause):
    assert cause in refused("a\nx\n", **options)


def test_gzip_is_held_to_its_limit(imported, refused):
    member = gzip.compress(b"a,b\n" * (1 << 20))
    assert "expands to more than 64 MiB plus 100 times its size" in refused(member * 5000)
    small = gzip.compress(b"name\n" + b"x\n" * 100)
    assert "--max-bytes" in refused(small, max_bytes=204)
    assert imported(small, max_bytes=205).report.records == 100
    assert "damaged or cut off" in refused(small[:-5])
    assert "compressed with xz" in refused(lzma.compress(b"a\nb"))


def test_max_bytes_lifts_the_limit_too(imported, refused):
    content = gzip.compress(b"name\nx\n") + gzip.compress(b" " * ((1 << 20) - 1) + b"\n") * 80
    assert "expands" in refused(content)
    assert imported(content, max_bytes=100 << 20).records == {"1": {"name": "x"}}


def test_the_host_keeps_its_limit_on_csv_cells(imported):
    before = csv.field_size_limit()
    assert imported("name\n" + "x" * 200_000).column("name") == ["x" * 200_000]
    assert csv.field_size_limit() == before < 200_000


def test_the_command_reads_a_pipe_and_takes_an_order_without_a_column(folder):
    command = [*ENGINE, "import", folder, "-", "--lonlat", "--format", "csv", "--tenant", "t", "--collection", "c"]
    subprocess.run(command, input=gzip.compress(b"name;geo\nx;2.5, 48.5"), check=True, capture_output=True)
    assert engine("export", folder, "t", "c", "-").json["location"] == {"lat": 48.5, "lon": 2.5}


def test_the_command_says_when_there_is_no_position(folder, tmp_path):
    (file := tmp_path / "in.csv").write_text("id,name\na,x")
    command = "import", folder, file, "--tenant", "t", "--collection"
    assert "no position was found; --lat" in engine(*command, "a").out
    assert "no position was found; --lat" in engine(*command, "b", "--json").json["no_position"]


@pytest.mark.skipif(sys.platform != "linux", reason="the memory is read from /proc")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory_does_not_follow_the_size_of_the_file(tmp_path, suffix):
    megabytes = 2000 if SOAK else 450
    table = pa.table({"text": ["x" + os.urandom(50_000).hex() for _ in range(10)]})
    table, path = pa.concat_tables([table] * megabytes), tmp_path / f"large.{suffix}"
    if suffix == "csv":
        pa.csv.write_csv(table, path)
    else:
        pa.parquet.write_table(table, path, use_dictionary=False, compression=None, write_batch_size=10)
    peaks = subprocess.check_output([sys.executable, "-c", MEASURED, tmp_path / "store", path])
    size = path.stat().st_size
    path.unlink()
    shutil.rmtree(tmp_path / "store")
    assert size > megabytes * 1e6 and max(map(float, peaks.split())) < 400
