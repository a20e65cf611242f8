"""No value changes on its way in without a word."""

from datetime import UTC, datetime

import pytest

from keyrange import Column


def one_column(name, *cells):
    return "\n".join([f"shop;{name}", *(f"x;{cell}" for cell in cells)])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("country", ["NO", "NO"]),
        ("country", ["NO", "NA"]),
        ("language", ["no"]),
        ("Code_NAF", ["47.10", "56.21"]),
        ("ids", ["101,102", "103,104,105"]),
        ("stop_id", ["14.0", "14"]),
        ("section", ["3.1", "3.10"]),
        ("Version", ["1.10", "2.20"]),
        ("ZipCode", ["114 550", "100 050"]),
        ("phone number", ["+47", "+49"]),
        ("host", ["192.168.100.200", "172.217.168.110"]),
        ("invoice", ["2024-01-0015"]),
        ("zip", ["０１０６７", "10115"]),
        ("amount", ["12345678901234567.89", "0.10"]),
        ("amount", ["123456789012345.59"]),
        ("amount", ["1.234.567.890.123.456,78", "1,5"]),
        ("amount", ["0.1234567890123456789", "2"]),
        ("amount", ["9007199254740993", "0.5"]),
        ("amount", ["1.5e-400"]),
        ("amount", ["9,223,372,036,854,775,808"]),
    ],
)
def test_what_a_number_or_a_truth_would_lose_stays_text(imported, name, cells):
    assert imported(one_column(name, *cells)).column(name) == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["NO", "yes"], [False, True]),
        (["false"], [False]),
        (["1.200.150.100", "2.500.000.000"], [1200150100, 2500000000]),
        (["4.50", "3.25"], [4.5, 3.25]),
        (["4.0", "3.25"], [4.0, 3.25]),
        (["4", "3.25"], [4.0, 3.25]),
        (["0.10000000000000001", "35.404040839167621"], [0.1, 35.404040839167621]),
        (["1.500000000000000000e+00"], [1.5]),
        (["999999999999999999", "-5"], [999999999999999999, -5]),
    ],
)
def test_what_loses_nothing_needs_no_note(imported, cells, values):
    result = imported(one_column("price", *cells))
    assert (result.column("price"), "price" in result.notes.partition("no position")[0]) == (values, False)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["12.0", "13", "14.0", "14"], "'14.0' and '14' are one number"),
        (["3,1", "3,10"], "'3,1' and '3,10' are one number"),
        ([*(f"{n}.5" for n in range(1500)), "1499.50"], "'1499.50' and '1499.5' are one number"),
        ([*map(str, range(1500)), "1499.0"], "'1499.0' and '1499' are one number"),
        (["+47", "+49"], "'+47' and '47' are one number"),
        (["no", "no"], "is bool, though it has nothing but 'no'"),
        (["5", "NA"], "has 'NA', which is read as no value"),
        (["2024-01-31T12:00:00.123456789Z"], "is stored to the microsecond"),
        (["2024-10-27 02:30:00"], "when the clocks of Europe/Berlin change"),
    ],
)
def test_what_is_lost_is_noted(imported, cells, said):
    result = imported(one_column("price", *cells), timezone="Europe/Berlin")
    assert result.types["price"] != "text" and any(n.startswith("price") and said in n for n in result.report.notes)


@pytest.mark.parametrize(("format", "frame"), [("jsonl", "{}"), ("json", "[{}]")])
def test_json_keeps_its_digits_too(imported, tenant, format, frame):
    line = frame.format(
        '{"id": 1, "sum": 12345678901234567.89, "count": 123456789012345678901, "in": [0.1234567890123456789, 1.5]}'
    )
    result = imported(line, format)
    expected = {"sum": "12345678901234567.89", "count": "123456789012345678901", "in": ["0.1234567890123456789", 1.5]}
    assert result.records == {"1": expected} and all(f"{name} " in result.notes for name in expected)

    columns = [Column("sum", "float"), Column("count", "text"), Column("in", "json")]
    result = imported(line, format, into=tenant.create_collection("c", columns))
    assert result.records["1"] == expected | {"sum": 12345678901234568.0, "in": [0.12345678901234568, 1.5]}
    assert "rounds 12345678901234567.89" in result.notes and "are rounded" in result.notes


@pytest.mark.parametrize(("format", "frame"), [("jsonl", "{}"), ("json", "[{}]")])
def test_a_key_that_comes_twice_is_noted(imported, format, frame):
    assert "the key 'a' twice" in imported(frame.format('{"a": 1, "b": 2, "a": 3}'), format).notes


def test_an_id_with_a_mark_between_thousands_is_still_a_number(imported):
    assert imported('name,shop_id\nx,"1,234"\ny,"1,234,567"').column("shop_id") == [1234, 1234567]


def test_a_fraction_never_passes_for_an_integer(refused):
    assert "line 2, column 'n'" in refused("id,n\na,1.0000000000000000001", types={"n": "int"})


def test_numbers_in_quotes_stay_text_with_a_note(imported):
    result = imported([{"n": "4.5"}])
    assert result.column("n") == ["4.5"] and "n is text, because the file has its numbers in quotes" in result.notes


def test_nan_is_an_empty_cell(imported):
    assert imported('{"n": NaN}\n{"n": 2}', "jsonl").column("n") == [None, 2]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('id\tname\tsize\n1\t"Blue Door\t3\n2\tCorner\t4\n3\tPizza 12"\t5\n', 3),
        ('id,name,size\n1,"Blue Door,3\r\n\r\n2,Pizza 12",N/A\r\n', 2),
        ('name;town\n"Blue Door;Bonn\nPizza 12";Kiel\n', 2),
        ('id,name,note\n1,"Blue Door,x\n2,Corner,12"\n', 2),
        ('id,name\na1,"Blue Door\na2,Corner\na3,12"\na4,Kiosk\n', 4),
        ('id,name,n,\n1,"Blue Door,3\n2,Foo,4\n3,Pizza 12",5\n4,y,6', 4),
        ('id,name,note,n\n1,"Blue Door,a,3\n2,Foo,"",4\n3,Pizza 12",b,5\n4,y,c,6', 4),
        ('id\tname\tfloor\nA\t"Blue Door\tG\nC\tPizza 12"\t2\nD\t"Heroes"\tG', 3),
        ('id,name,n\n1,"Hello,3\n2,size ""XL"",4\n3,pizza 12",5', 3),
        ('name,n\n"Blue Door, 3\nPizza 12", 5', 2),
        ('id\tname\n1\t"Blue" Door\n2\tCorner\n', 2),
        ("id,name,n\n" + "".join(f"{n},x,1\n" for n in range(300)) + '300,"a,1\n301,b",1\n', 302),
    ],
)
def test_a_stray_quote_never_merges_rows(imported, refused, content, rows):
    message = refused(content, skip_bad_rows=True)
    assert "quote" in message and "--quotes literal" in message and message.startswith("line ")
    result = imported(content, quotes="literal")
    assert len(result.records) == rows and any('"' in name for name in result.column("name"))


def test_a_stray_quote_is_found_among_proper_ones(imported, refused):
    content = 'id,name,size\n1,"Bar, Süd",2\n2,"Blue Door,3\n3,Pizza 12",5\n'
    assert refused(content).startswith("line 3: a quote")
    assert imported(content, quotes="standard").column("name") == ["Bar, Süd", "Blue Door,3\n3,Pizza 12"]


@pytest.mark.parametrize(
    "cell", ["two\nlines", "Main St 1, Floor 2\n10115 Berlin, DE", "a,b\nc,d", '{\n"a": 1,"b": 2,\n"c": 3,"d": 4\n}']
)
def test_a_cell_of_several_lines_is_one_cell(imported, cell):
    assert imported('id,text,n\n1,"{}",5\n'.format(cell.replace('"', '""'))).records == {"1": {"text": cell, "n": 5}}


def test_a_row_of_totals_is_no_record(imported, refused):
    rows = "name;town;pumps;sales\nShell;Bonn;4;1,5\nEsso;Kiel;2;1.002,25\n"
    result = imported(rows + "Total;;6;1.003,75")
    assert result.column("name") == ["Shell", "Esso"] and "line 4 has the totals" in result.notes
    for last in "Total;;6;7,5", "Total;Ulm;;", "Total;Ulm;6;1.003,75":
        result = imported(rows + last)
        assert result.column("name") == ["Shell", "Esso", "Total"] and "taken for a record" in result.notes
    assert imported("id,sum\nnet,100\ntax,19\ntotal,119").records["total"] == {"sum": 119}
    assert "is it a row of totals?" in refused("name,lat,lon\na,50,1\nb,50,1\nTotal,100,2")


@pytest.mark.parametrize(
    "content",
    [
        '"id","text"\n"1","Rent: 1,000\nDeposit: 2,500"\n',
        'id,text\n1,"Rent: 1,000\nDeposit: 2,500"\n',
        'id,text\n1,"LINESTRING(0 0,1 1,\n2 2,3 3)"',
        'text,label\n"Hi Bob,\nThanks for the order,\nAnn",ham',
        'text,n\n"Hello,\nmy parcel is late",1',
        'id,text\n1,"[[1,2],\n[3,4]]"',
        'name,text\nCafe,"Mo,Tu 9-17\nTh,Fr 9-20"',
    ],
)
def test_commas_in_such_a_cell_make_no_rows_of_it(imported, content):
    assert imported(content).report.records == 1


@pytest.mark.parametrize(
    "content", ["id,floor,\na,G,check this\nb,1,\nc,2,", "id,a,b,,\na,x,x,,\nb,x,x,moved,call\nc,x,x,,"]
)
def test_remarks_beside_a_row_make_no_header_of_it(imported, content):
    assert list(imported(content).records) == ["a", "b", "c"]


@pytest.mark.parametrize("above", ["Shop list,North,May,,\n", "Client,Acme,x\nRegion,North,y\nPeriod,May,z\n"])
def test_a_title_over_a_sparse_table_is_no_header(imported, above):
    assert imported(above + "name,city,street,phone,notes\nA,Ulm,High St,,\nB,Bonn,Oak Rd,,").column("name") == [
        "A",
        "B",
    ]


def test_a_header_is_not_given_up_for_a_row_that_resembles_one(imported):
    assert imported(",name,floor\na,x,unknown\nb,y,1").column("name") == ["x", "y"]
    preamble = "".join(f"key {number},value,,\n" for number in range(30))
    assert imported(preamble + "name,a,b,c\nx,1,2,3\ny,1,2,3").column("name") == ["x", "y"]


def test_merged_rows_that_may_be_meant_are_noted(imported):
    assert "could each be a row" in imported('id,text\na,"Hello\nb,size ""XL""\nc,pizza 12"').notes


def test_codes_that_a_column_of_numbers_takes_are_noted(imported, tenant):
    numbers = tenant.create_collection("c", [Column("zip", "int"), Column("part", "float")])
    result = imported("id,zip,part\na,01067,3.1\nb,1,3.10", into=numbers)
    assert result.records["a"] == {"zip": 1067, "part": 3.1}
    assert "'01067' in line 2 is a number" in result.notes and "'3.1' and '3.10' are one" in result.notes


def test_a_row_of_dashes_under_the_header_is_noted(imported):
    assert "line 2 has no values" in imported("name,lat,lon\n,-,-\nx,1,2").notes


def test_a_file_that_only_resembles_an_export(imported):
    content = 'id,"Shop name","lat","lon"\n"a","x",52.5,13.4\n'
    assert "location" in imported(content).types
    assert "is an export" in imported(crlf := content.replace("\n", "\r\n")).notes
    assert "location" in imported(crlf, quotes="standard").types


def test_odd_cells_are_neither_slow_nor_fatal(imported, refused):
    cells = ["x", "POINT" + " " * 1_000_000 + "x", "MULTIPOINT(EMPTY,(1 2))"]
    assert imported(one_column("a", *cells)).column("a") == cells
    assert "an integer" in refused('{"n": 1e9999999}', "jsonl", types={"n": "int"})
    assert imported('[{"coordinates": 12345678901234567.89}]', "json").types == {"coordinates": "text"}
    assert "half a character" in imported('[{"a": "cut \\ud83d"}]', "json").notes


@pytest.mark.parametrize("above", ["Exported,2 May,", "Details,Values,"])
def test_details_above_a_narrow_table_are_no_header(imported, above):
    result = imported(above + "\nname,day,n\nx,2024-05-02,1\n")
    assert result.records == {"1": {"name": "x", "day": datetime(2024, 5, 2, tzinfo=UTC), "n": 1}}


@pytest.mark.parametrize(
    ("format", "head", "row"),
    [("csv", "name\n", "{}\n"), ("jsonl", "\n", '{{"n": "{}"}}\n'), ("json", "[\n", '"{}",\n')],
)
def test_the_line_that_is_not_in_the_encoding_is_named(refused, format, head, row):
    content = (head + row.format("x" * 99) * 5000 + row.format("Mühlbach")).encode("cp850")
    assert refused(content, format).startswith("line 5002: the file is not utf-8; name its encoding with --encoding")


@pytest.mark.parametrize("encoding", ["cp850", "utf-16", "gb18030"])
def test_an_encoding_that_is_named_is_read(imported, encoding):
    assert imported("name\nMühlbach".encode(encoding), encoding=encoding).column("name") == ["Mühlbach"]
    assert imported('[{"name": "Mühlbach"}]'.encode(encoding), "json", encoding=encoding).column("name") == ["Mühlbach"]
