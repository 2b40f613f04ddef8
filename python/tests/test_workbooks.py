"""Workbooks that openpyxl has written, and ours as openpyxl reads them."""

import datetime as dt

import aggrow
import openpyxl
import pytest
import xlsxwriter
from bson import Decimal128, Int64, ObjectId
from command import call, documents, failure, output
from openpyxl.utils.datetime import CALENDAR_MAC_1904

HEADER = ["code", "day", "amount", "paid"]
ROWS = [
    ["01015", dt.datetime(2026, 1, 3), 1.234, True],
    ["50667", dt.datetime(2026, 2, 4, 9, 30, 15, 250_000), 200, False],
    ["80331", dt.datetime(1999, 12, 31), -0.000_000_5, True],
]
EXPECTED = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def saved(path, rows, change=lambda _: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def use_1904(book):
    book.epoch = CALENDAR_MAC_1904


def add_idle_sheets(book):
    book.create_sheet("Sheet2")
    book.create_sheet("Lists", 0).append(["a"])
    book["Lists"].sheet_state = "hidden"


def format_far_cell(book):
    book.active["XFD90000"].number_format = "0.00"


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        ([HEADER, *ROWS], use_1904),
        ([HEADER, *ROWS], add_idle_sheets),
        ([HEADER, *ROWS], format_far_cell),
        ([HEADER, *ROWS], lambda book: book.active.move_range("A1:D4", rows=4, cols=2)),
        ([HEADER, *ROWS], lambda book: book.active.insert_cols(3)),
        ([["Ledger, 2026"], [], HEADER, *ROWS], lambda book: book.active.merge_cells("A1:D2")),
        ([["Client:", "Ann"], ["Year:", "all"], [], [], HEADER, *ROWS], lambda _: None),
        ([HEADER, ROWS[0], [], [], HEADER, *ROWS[1:]], lambda _: None),
        ([HEADER, ROWS[0], [], *ROWS[1:], ["Total", None, 201.2339995]], lambda _: None),
    ],
)
def test_a_sheet_as_people_save_it(tmp_path, rows, change):
    assert documents("[]", saved(tmp_path / "a.xlsx", rows, change)) == EXPECTED


def test_cells_of_each_kind(tmp_path):
    rows = [
        ["text", "mixed", "time", "large", dt.datetime(2026, 1, 1)],
        [' a\t"b"\nc ', 1, dt.time(9, 30), 1e21, 5],
        ["'=1", "2", dt.timedelta(hours=36), 2**40, 6],
        ["true", "#N/A", None, 0.1 + 0.2, 7],
    ]
    assert documents("[]", saved(tmp_path / "a.xlsx", rows)) == [
        {"text": ' a\t"b"\nc ', "mixed": 1, "time": "09:30:00", "large": 1e21, "2026-01-01": 5},
        {"text": "'=1", "mixed": 2, "time": "36:00:00", "large": 2**40, "2026-01-01": 6},
        {"text": "true", "large": pytest.approx(0.3), "2026-01-01": 7},
    ]


def test_a_merged_label_is_in_each_of_its_rows(tmp_path):
    rows = [["region", "n"], ["north", 1], [None, 2], [None, 4], ["south", 8]]
    path = saved(tmp_path / "a.xlsx", rows, lambda book: book.active.merge_cells("A2:A3"))
    assert [row.get("region") for row in documents("[]", path)] == ["north", "north", None, "south"]


@pytest.mark.parametrize(
    ("rows", "merged", "cause"),
    [
        ([["a", "b"], [1, "=A2*2"]], None, "cell B2 has a formula that has never been calculated"),
        ([["a", "b"], [1.5, 2], ["1,234", 3]], None, '"1,234", as text among numbers'),
        ([["a", "b"], ["1,234", 2.5], ["5,678", 3]], None, "--decimal"),
        ([["a", "b"], [1, 2], [None, 3]], "A2:A3", "cell A2 has a number that is merged"),
        ([["a", "name", None], [None, "first", "last"], [1, "x", "y"]], "B1:C1", "--header-line 2"),
        ([[None, "v", None], [None, "a", "max"], ["r"], ["x", 1, 2]], "B1:C1", "--header-line 2"),
        ([["Sales"], [], ["a"], [10], [20]], None, "could be row 1 or row 3"),
        ([["a", "b"], ["x", "y"], [], [], ["c", "d"], ["p", "q"]], None, "a second table may start at row 5"),
        ([["b", "a"], ["x", 100], ["y", 200], ["Subtotal", 300], ["z", 5]], None, "--totals"),
    ],
)
def test_what_could_be_misread_is_an_error(tmp_path, rows, merged, cause):
    path = saved(tmp_path / "a.xlsx", rows, lambda book: merged and book.active.merge_cells(merged))
    message = failure("run", "[{$group: {_id: null, sum: {$sum: '$a'}}}]", path)
    assert 'a.xlsx, sheet "Sheet"' in message
    assert cause in message


def test_text_is_read_as_in_csv_unless_it_is_formatted_as_text(tmp_path):
    def format_codes(book):
        for cell in book.active["A"]:
            cell.number_format = "@"

    rows = [["code", "price", "day", "n"], ["10115", "1.234,50", "15.01.2026", 1.234], ["50667", "7", "03.02.2026", 2]]
    path = saved(tmp_path / "a.xlsx", rows, format_codes)
    assert documents("[]", path)[0] == {"code": "10115", "price": 1234.5, "day": dt.datetime(2026, 1, 15), "n": 1.234}
    assert "formatted as text" in failure("run", "[{$group: {_id: 0, n: {$sum: '$code'}}}]", path)


def calculated(path, *rows):
    """A cell that is a pair is a formula and its saved value."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["item", "n"], ["a", 3], ["b", 4], *rows]):
            for column, cell in enumerate(cells):
                if isinstance(cell, tuple):
                    sheet.write_formula(row, column, cell[0], None, cell[1])
                else:
                    sheet.write(row, column, cell)
    return path


def test_formulas_show_which_rows_are_totals(tmp_path):
    def amounts(*flags):
        return [row["n"] for row in documents("[]", tmp_path / "a.xlsx", *flags)]

    calculated(tmp_path / "a.xlsx", ["c", ("=B3+1", 5)], [None, ("=AVERAGE(B2:B4)", 4)])
    assert amounts() == amounts("--skip-footer", 1) == [3, 4, 5]
    path = calculated(tmp_path / "a.xlsx", ["Net", ("=SUM($B$2:B3)", 7)], ["Tax", ("=B4*2", 14)], ["c", 1])
    assert "row 4 is a total of others" in failure("run", "[]", path)
    assert amounts("--totals", "skip") == [3, 4, 1]
    assert amounts("--totals", "keep") == [3, 4, 7, 14, 1]
    assert "never been calculated" in failure("run", "[]", calculated(tmp_path / "a.xlsx", ["c", ("=1+1", 0)]))


def test_several_workbooks_give_the_same_sheet(tmp_path):
    january = saved(tmp_path / "jan.xlsx", [["n"], [1]], lambda book: book.create_sheet("Refunds"))
    february = saved(tmp_path / "feb.xlsx", [["n"], [2]])
    assert documents("db.sales.aggregate([])", january, february) == [{"n": 1}, {"n": 2}]
    assert 'has the sheet "Refunds"' in failure("run", "[]", january, february, "--from", "Refunds")


def test_a_sheet_is_a_collection(tmp_path):
    def add_names(book):
        names = book.create_sheet("Post codes")
        names.append(["code", "city"])
        names.append(["01015", "Berlin"])

    path = saved(tmp_path / "a.xlsx", [HEADER, *ROWS], add_names)
    assert "the sheets [Sheet, Post codes]" in failure("run", "[]", path)
    assert 'no sheet "Shet"' in failure("run", "[]", path, "--from", "Shet")
    join = "db.Sheet.aggregate([{$lookup: {from: 'Post codes', localField: 'code', foreignField: 'code', as: 'c'}}])"
    for arguments in [[path], ["--db", path]]:
        assert documents(join, *arguments)[0]["c"] == [{"code": "01015", "city": "Berlin"}]
    output("convert", path, tmp_path / "parquet")
    for database in [path, tmp_path / "parquet"]:
        assert list(aggrow.open(database).Sheet.find()) == EXPECTED


def test_a_damaged_workbook_is_an_error(tmp_path):
    path = saved(tmp_path / "a.xlsx", [HEADER, *ROWS])
    path.write_bytes(path.read_bytes()[:-300])
    assert "a.xlsx: invalid or incomplete workbook" in failure("run", "[]", path)
    path.write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    assert "one with a password" in failure("run", "[]", path)


def test_written_cells_are_typed_and_none_is_a_formula(tmp_path):
    key = ObjectId()
    at = dt.datetime(2026, 1, 3, 9, 30, 15, 250_000)
    first = {"_id": key, "=name": "=1+1", "at": at, "n": Int64(10**15 - 1), "price": Decimal128("19.99")}
    second = {"=name": "a much longer name\x01", "at": dt.datetime(1850, 1, 1), "n": Int64(2**53 + 1)}
    second |= {"price": Decimal128("0.1234567890123456789"), "in": {"ok": True, "tags": ["a"]}}
    with pytest.warns(UserWarning, match="are text in: at, n, price"):
        aggrow.aggregate([first, second], []).write(path := tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert list(sheet.values) == [
        ("_id", "=name", "at", "n", "price", "in.ok", "in.tags"),
        (str(key), "=1+1", at, 10**15 - 1, 19.99, None, None),
        (
            None,
            "a much longer name_x0001_",
            "1850-01-01T00:00:00.000Z",
            str(2**53 + 1),
            str(second["price"]),
            True,
            '["a"]',
        ),
    ]
    assert "f" not in {cell.data_type for row in sheet.rows for cell in row}
    assert sheet.freeze_panes == "A2"
    assert sheet.column_dimensions["A"].width > 24 > sheet.column_dimensions["D"].width
    assert documents("[{$project: {_id: 0, n: 1, '=name': 1}}]", path)[1] == {"=name": second["=name"], "n": 2**53 + 1}
    typed = [{"zip": "10115", "day": "2026-01-15", "tags": [1, "a"], "ok": False}]
    aggrow.aggregate(typed, []).write(path)
    assert documents("[]", path) == typed


def test_what_excel_cannot_hold_is_an_error(tmp_path):
    path = tmp_path / "a.xlsx"
    rows = (
        "[{$documents: [{a: {$range: [0, 1024]}}]}, {$unwind: '$a'}, {$set: {a: {$range: [0, 1024]}}}, {$unwind: '$a'}]"
    )
    assert "a sheet holds 1048575 documents" in failure("run", rows, "-o", path)
    assert '"a" of document 1 has more' in failure("run", "[]", "-", "-o", path, input=b'{"a": "%s"}' % (b"x" * 32768))
    assert not path.exists()


def test_csv_for_excel_has_a_byte_order_mark():
    assert output("run", "[{$documents: [{a: 'é'}]}]", "--format", "csv", "--bom") == "\ufeffa\né\n".encode()
    assert call("run", "[{$documents: [{a: 1}]}]", "--bom").returncode == 2
