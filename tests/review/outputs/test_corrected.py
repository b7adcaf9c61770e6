"""The corrected table is the user's file with columns added. Each format is read back by a library, not by lnray.

LNRAY_TEST_TABLES=100 tries so many random tables of each format.
"""

import csv
import datetime
import io
import json
import os
import random
import zipfile
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lnray
from review_support import diagnose, read_text, write_animals

TABLES = int(os.environ.get("LNRAY_TEST_TABLES", 2))
ADDED = ["corrected_label", "suggested_label", "confidence", "decided_by"]
TEXTS = ["00002", "1e5", "1,50", "NA", "null", " lead", "trail ", 'a "quote"', "it's", "a;b", "a|b", "tab\there"]
TEXTS += ["two\nlines", "猫 Café", "2024-01-02", "TRUE", "-3", "=1+1", "@home", "+ve", "#N/A", "12345678901234567890"]
NUMBERS = [0, -1, 1234567.89, 0.1 + 0.2, 1e-12, 2**40, None]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_rows(chance, count):
    rows = []
    for number in range(count):
        row = {"id": f"{number:05}", "size": round(number % 2 * 3 + chance.random(), 3)}
        row |= {"note": chance.choice([*TEXTS, None]), "amount": chance.choice(NUMBERS), "label": "ab"[number % 2] * 3}
        rows.append(row)
    return rows


def write_delimited(path, rows, chance):
    separator = "\t" if path.suffix == ".tsv" else chance.choice(",;|")
    style = {
        "lineterminator": chance.choice(["\n", "\r\n"]),
        "quoting": chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
    lines = [list(rows[0]), *(row.values() for row in rows)]
    lines.insert(chance.randrange(3, len(lines)), chance.choice([[], [""] * 5]))
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, **style).writerows(lines)


def read_delimited(path):
    """A formula has an apostrophe before it, as it must to stay text. That is taken off again here."""
    text = path.read_bytes().decode("utf-8-sig")
    separator = text.removeprefix('"id"').removeprefix("id")[0]
    header, *lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    if "corrected" in path.name:
        assert not any(cell in ("=1+1", "@home", "+ve") for line in lines for cell in line)
    return [
        {name: cell.removeprefix("'") for name, cell in zip(header, line, strict=True)} for line in lines if any(line)
    ]


def write_json(path, rows, chance):
    rows = [{key: cell for key, cell in row.items() if cell is not None or chance.random() < 0.5} for row in rows]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        path.write_text(json.dumps(chance.choice([rows, {"made by": "me", "data": rows}])))


def read_json(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    document = json.loads(path.read_bytes())
    return document if isinstance(document, list) else document["data"]


def write_workbook(path, rows, chance):
    book = openpyxl.Workbook()
    for line in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(line)
    for _, size, note, _, _ in book.active.iter_rows(min_row=2):
        size.number_format = "0.00%"
        if note.value:
            note.data_type = "s"
    book.save(path)


def read_workbook(path):
    header, *lines = openpyxl.load_workbook(path).active.iter_rows()
    assert not any(cell.data_type in "fe" for line in lines for cell in line)
    assert {line[1].number_format for line in lines} == {"0.00%"}
    return [{name.value: cell.value for name, cell in zip(header, line, strict=True)} for line in lines]


def write_parquet(path, rows, chance):
    pq.write_table(pa.Table.from_pylist(rows), path)


FORMATS = {
    ".csv": (write_delimited, read_delimited),
    ".tsv": (write_delimited, read_delimited),
    ".jsonl": (write_json, read_json),
    ".json": (write_json, read_json),
    ".xlsx": (write_workbook, read_workbook),
    ".parquet": (write_parquet, lambda path: pq.read_table(path).to_pylist()),
}


@pytest.mark.parametrize("seed", range(TABLES))
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_cell_of_a_random_table_is_unchanged(suffix, seed):
    chance = random.Random(f"{suffix} {seed}")
    write, read = FORMATS[suffix]
    paths = [Path(f"main{suffix}"), Path(f"test{suffix}")][: 1 + seed % 2]
    written = random_rows(chance, 30 * len(paths))
    for number, path in enumerate(paths):
        write(path, written[30 * number : 30 * number + 30], chance)
    if suffix == ".xlsx":  # openpyxl has saved only 16 digits
        written = [row for path in paths for row in read(path)]
    test_path = f", test_path: {paths[1]}" if paths[1:] else ""
    diagnose(f"{{name: table, path: {paths[0]}, ignore: [note, amount]{test_path}}}")
    rows = read(Path(f"diagnosis/corrected{suffix}"))
    assert all(list(row)[-4:] == ADDED and row["corrected_label"] == row["label"] for row in rows)
    # Test rows have their keys in the order of the main file's. repr tells 1 from 1.0.
    own_cells = [{name: repr(cell) for name, cell in row.items() if name not in ADDED} for row in rows]
    assert own_cells == [{name: repr(cell) for name, cell in row.items()} for path in paths for row in read(path)]

    # In Python, a gap is NaN, and a text file's numbers are numbers again.
    table = lnray.load_diagnosis("diagnosis").table
    assert list(table)[-4:] == ADDED
    assert table.suggested_label.tolist() == [row["suggested_label"] for row in rows]
    for name in written[0]:
        assert [None if pd.isna(cell) else cell for cell in table[name]] == [row[name] for row in written], name


def test_a_text_file_keeps_its_bytes_but_for_the_added_cells():
    table = write_animals().replace({"label": {"cat": "chât"}})
    lines = ["Animals of 2024", "", *table.to_csv(sep=";", decimal=",", index=False).splitlines()]
    lines[5] = '"r02" ' + lines[5][3:]
    Path("a.txt").write_bytes("\r\n".join(lines).encode("cp1252"))
    diagnose("{name: table, path: a.txt, encoding: cp1252}")
    new_lines = Path("diagnosis/corrected.txt").read_bytes().decode("cp1252").split("\r\n")
    assert [line.rsplit(";", 4)[0] for line in new_lines] == [*lines, ""]
    assert new_lines[3].split(";")[-4:-2] == ["chât", "chât"]
    assert new_lines[3].split(";")[-2].startswith("0,")


def test_a_workbook_keeps_its_sheets_formats_and_formulas_and_takes_answers():
    table = write_animals().assign(seen=datetime.datetime(2024, 1, 2), twice="=B3*2")
    with pd.ExcelWriter("plain.xlsx") as writer:
        pd.DataFrame({"Read me": ["first"]}).to_excel(writer, sheet_name="Notes", index=False)
        table.to_excel(writer, sheet_name="Tiere 猫", index=False, startrow=1)
        writer.sheets["Tiere 猫"]["F3"].number_format = "dd.mm.yyyy"
        writer.sheets["Tiere 猫"].auto_filter.ref = "A2:G32"
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("a.xlsx", "w") as calculated:
        for name in plain.namelist():
            calculated.writestr(name, plain.read(name).replace(b"<v />", b"<v>0.30000000000000004</v>"))
    dataset = "{name: table, path: a.xlsx, ignore: [seen, twice]}"
    diagnose(dataset)
    book = openpyxl.load_workbook("diagnosis/corrected.xlsx")
    animals = book["Tiere 猫"]
    assert (book.sheetnames, book["Notes"]["A2"].value) == (["Notes", "Tiere 猫"], "first")
    assert (animals["F3"].number_format, animals["G3"].value, animals["H2"].value) == ("dd.mm.yyyy", "=B3*2", ADDED[0])
    assert animals.auto_filter.ref == "A2:K32"
    assert set(pd.read_excel("diagnosis/corrected.xlsx", "Tiere 猫", header=1).twice) == {0.1 + 0.2}
    animals["H3"] = "fox"
    book.save("diagnosis/corrected.xlsx")
    diagnose(dataset)
    corrected = pd.read_excel("diagnosis/corrected.xlsx", "Tiere 猫", header=1)
    assert corrected.query("decided_by == 'person'").corrected_label.to_dict() == {0: "fox"}


def test_a_test_file_of_another_format_keeps_its_ids_and_its_own_columns():
    table = write_animals().assign(id=[f"{row:05}" for row in range(30)])
    table[:20].to_json("main.jsonl", orient="records", lines=True)
    table[20:].assign(source="web")[["source", *table.columns[::-1]]].to_csv("test.csv", index=False)
    diagnose("{name: table, path: main.jsonl, test_path: test.csv}")
    records = read_json(Path("diagnosis/corrected.jsonl"))
    assert [{name: record[name] for name in table} for record in records] == table.to_dict("records")
    assert [record.get("source") for record in records] == [None] * 20 + ["web"] * 10


def test_a_file_without_a_header_gets_one_and_a_corrected_table_can_be_corrected():
    write_animals().to_csv("a.csv", header=False, index=False)
    diagnose("{name: table, path: a.csv, header: false, label: '4'}")
    once = read_text("diagnosis/corrected.csv")
    assert list(once) == [*"01234", *ADDED]
    diagnose("{name: table, path: diagnosis/corrected.csv, header: true, label: '4'}", "--out", "again")
    assert read_text("again/corrected.csv").equals(once)


def test_row_names_without_a_heading_keep_their_column():
    table = write_animals()
    table.set_index("id").to_csv("a.csv", index_label=False)
    diagnose("a.csv")
    corrected = pd.read_csv("diagnosis/corrected.csv", index_col=0)
    assert list(corrected) == ["a", "b", "c", "label", *ADDED]
    assert corrected.label.to_dict() == table.set_index("id").label.to_dict()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
def test_a_table_that_an_earlier_release_corrected_gets_new_columns_in_place_of_its_three(suffix):
    table = write_animals()
    earlier = table.assign(corrected_label="fox", confidence=0.5, decided_by="model")
    writers = {".csv": earlier.to_csv, ".xlsx": earlier.to_excel, ".parquet": earlier.to_parquet}
    writers[".jsonl"] = partial(earlier.to_json, orient="records", lines=True)
    writers[suffix](f"a{suffix}", index=False)
    assert "from a diagnosis" in diagnose(f"a{suffix}")
    readers = {".csv": pd.read_csv, ".xlsx": pd.read_excel, ".parquet": pd.read_parquet}
    readers[".jsonl"] = partial(pd.read_json, lines=True)
    for corrected in (readers[suffix](f"diagnosis/corrected{suffix}"), lnray.load_diagnosis("diagnosis").table):
        assert sorted(corrected) == sorted([*table, *ADDED])
        assert corrected.corrected_label.tolist() == table.label.tolist()
        assert set(corrected.suggested_label) == {"cat", "dog", "fox"}
