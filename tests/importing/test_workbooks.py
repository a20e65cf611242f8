import io
import zipfile
from datetime import UTC, date, datetime, time

import openpyxl
import pytest

from keyrange import Point

SHOPS = [["name", "lat", "lon"], ["A", 52.5, 13.4]]


def workbook(formats=None, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell, format in (formats or {}).items():
            sheet[cell].number_format = format
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def altered(content, part, change):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if part in name else old.read(name))
    return out.getvalue()


def test_a_cell_is_what_the_sheet_shows(imported):
    cells = {
        "zip": (1067, "01067"),
        "ssn": (1234567, "001-23-4567"),
        "code": ("10115", "10115"),
        "count": (3.0, 3),
        "price": (1.234, 1.234),
        "open": (False, False),
        "day": (date(2024, 2, 1), datetime(2024, 2, 1, tzinfo=UTC)),
        "at": (time(9, 30), "09:30:00"),
        "failed": ("#DIV/0!", "#DIV/0!"),
        "text": (" a_x000D_\nb ", "a\r\nb"),
    }
    rows = [["Shops"], [], [None, *cells], [None, *(saved for saved, _ in cells.values())]]
    result = imported(workbook({"B4": "00000", "C4": r"000\-00\-0000", "Z9": "0.0"}, data=rows), "xlsx")
    assert repr(result.records) == repr({"1": {name: read for name, (_, read) in cells.items()}})
    assert "the header is row 3" in result.notes and "code is text, because the sheet has" in result.notes


@pytest.mark.parametrize(
    ("format", "shown"),
    [
        ("00000;@", "01067"),
        ("[$-407]00000_ ", "01067"),
        ("0####", "01067"),
        ('"D-"00000', "D-01067"),
        (r"[<=99999]00000;00000\-0000", "01067"),
        ('0#" "##" "##', "00 10 67"),
        ("00", "1067"),
        ("#,##0", 1067),
        ("0.00", 1067),
        ('00" kg"', 1067),
    ],
)
def test_a_format_that_pads_with_zeros_makes_a_code(imported, format, shown):
    result = imported(
        workbook({"A2": format, "A3": "00000"}, data=[["n"], [1067], [None if shown == 1067 else 1]]), "xlsx"
    )
    assert result.column("n")[0] == shown


def test_cells_that_are_merged_down_are_noted(imported):
    for cells, is_noted in (b"A2:A3", True), (b"A9:B9", False):
        merged = b'</sheetData><mergeCells><mergeCell ref="%s"/></mergeCells>' % cells
        content = altered(
            workbook(data=SHOPS), "sheet1", lambda xml, merged=merged: xml.replace(b"</sheetData>", merged)
        )
        assert ("merged down" in imported(content, "xlsx").notes) == is_noted


def test_a_column_of_mixed_cells(imported):
    rows = [["n", "zip", "day"], [1.5, "01067", date(2024, 2, 1)], ["2,25", 10115, "soon"]]
    result = imported(workbook(data=rows), "xlsx")
    assert list(result.records.values()) == [
        {"n": 1.5, "zip": "01067", "day": "2024-02-01"},
        {"n": 2.25, "zip": "10115", "day": "soon"},
    ]


def test_the_sheet_with_the_table_is_read(imported, refused):
    notes, expected = [["Source", "the council"], ["Licence", "open"]], [Point(lat=52.5, lon=13.4)]
    result = imported(workbook(hidden=["old"], notes=notes, empty=[], shops=SHOPS, old=SHOPS), "xlsx")
    assert result.column("location") == expected and "'shops' was read, and not 'notes'" in result.notes
    two = workbook(north=[["a", "b", "c"], [1, 2, 3]], south=SHOPS)
    assert "give --sheet with one of 'north', 'south'" in refused(two, "xlsx")
    assert imported(two, "xlsx", sheet="South").column("location") == expected
    assert "no sheet 'east'" in refused(two, "xlsx", sheet="east")


def test_a_formula_counts_only_with_its_result(imported, refused):
    content = workbook(data=[["a", "b"], [1, "=A2+1"]])
    assert "cell B2 has a formula that was never calculated" in refused(content, "xlsx")
    calculated = altered(
        content, "sheet1", lambda xml: xml.replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>")
    )
    assert imported(calculated, "xlsx").records == {"1": {"a": 1, "b": 2}}

    zero = altered(calculated, "sheet1", lambda xml: xml.replace(b"<v>2</v>", b"<v>0</v>"))
    assert "never calculated" in refused(zero, "xlsx")
    saved = altered(zero, "workbook.xml", lambda xml: xml.replace(b'fullCalcOnLoad="1"', b""))
    assert imported(saved, "xlsx").records == {"1": {"a": 1, "b": 0}}


def test_a_wrong_size_of_the_sheet_loses_no_row(imported):
    content = workbook(data=[*SHOPS, ["B", 1, 2]])
    assert imported(altered(content, "sheet1", lambda xml: xml.replace(b"A1:C3", b"A1:B2")), "xlsx").report.records == 2


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("sheet1", lambda xml: xml[:-90], "damaged"),
        ("workbook.xml", lambda xml: b"<", "damaged"),
        ("sheet1", lambda xml: xml.replace(b'row r="2"', b'row r="2000000000"'), "limited to 1,048,576 rows"),
        ("sheet1", lambda xml: xml + b" " * (100 << 20), "expands to more than 64 MiB"),
        ("sheet1", lambda xml: xml.replace(b"</row>", b"<c/>" * 3_000_000 + b"</row>", 1), "limited to 16,384 cells"),
        ("sheet1", lambda xml: xml.replace(b'r="C2"', b'r="XFD2"'), "limited to 1000 columns"),
        ("styles", lambda xml: xml + b" " * (33 << 20), "limited to 32 MiB"),
    ],
)
def test_a_damaged_or_swollen_workbook_is_refused(refused, part, change, cause):
    assert cause in refused(altered(workbook(data=SHOPS), part, change), "xlsx")


def test_other_files_are_named_for_what_they_are(refused):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("shops.csv", "a\nb")
    assert "zip archive" in refused(out.getvalue())
    assert "old xls workbook" in refused(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "xlsx")
    assert "no xlsx workbook" in refused("a,b\n1,2", "xlsx")
