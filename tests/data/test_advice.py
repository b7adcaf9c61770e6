"""Each message about a file says what to do, and after doing that through `lnray diagnose` the file loads."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from diagnosis_fixtures import small_forest  # noqa: F401
from lnray import InputError
from lnray.cli import app

ROWS = 36
RANDOM = np.random.default_rng(0)
KINDS = np.resize(["ash", "elm", "épi"], ROWS)
TREES = pd.DataFrame({"id": [f"T{row}" for row in range(ROWS)], "height": RANDOM.normal(10, 2, ROWS).round(1)})
TREES = TREES.assign(site="north", label=KINDS)
VOTES = pd.DataFrame({"item": [*TREES.id] * 2, "annotator": np.repeat(["a", "b"], ROWS), "label": [*KINDS] * 2})
EXPORT = TREES.assign(kind=np.roll(KINDS, 1), annotator=1, annotation_id=range(ROWS)).sort_index(axis=1)
PHOTOS = pd.DataFrame({"image": range(ROWS), "label": KINDS})


def csv(table, name="a.csv", before="", **how):
    def write():
        encoding = how.get("encoding", "utf-8")
        Path(name).write_bytes((before + table.to_csv(index=False, **how)).encode(encoding))

    return write


def with_cell(column, cell, table=TREES):
    return table.assign(**{column: table[column].astype(object).mask(table.index == 4, cell)})


def cycling(column, cells, table=TREES):
    return table.assign(**{column: np.resize(cells, len(table))})


def two_worksheets():
    with pd.ExcelWriter("a.xlsx") as book:
        TREES[:9].to_excel(book, sheet_name="Old", index=False)
        TREES.to_excel(book, sheet_name="New", index=False)


def replaced(old, new, count):
    return lambda: Path("a.csv").write_text(TREES.to_csv(index=False).replace(old, new, count), encoding="utf-8")


def records():
    TREES.assign(site=[{"plot": row} for row in range(ROWS)]).to_json("a.jsonl", orient="records", lines=True)


LETTER = "Dear Ann,ash\nT1,1.5,north,ash\nT2,2.5,north"
SPELLINGS = ["ash", "Ash", "elm"]
# How the file is written, the words of the message that advise, and the options that follow them.
DATASETS = {
    "cp1252": (csv(TREES, encoding="cp1252"), "set encoding: cp1252", "encoding: cp1252"),
    "utf-16": (csv(TREES, encoding="utf-16", sep="\t"), "utf-16 for its Unicode text", "encoding: utf-16"),
    "separator": (csv(TREES, sep=":"), "set separator", 'separator: ":"'),
    "no header": (csv(TREES, header=False), "set header: false, and give columns by", "header: false, label: 3"),
    "long title": (csv(TREES, before="a,b,c,d\n" * 40), "set skip_rows", "skip_rows: 40"),
    "other name": (csv(TREES.rename(columns={"label": "Felled"})), "Choose from: Felled", "label: Felled"),
    "open quote": (replaced("north", '"north', 1), "set quotes: false", "quotes: false"),
    "sheets": (two_worksheets, "Choose one with sheet", "sheet: New"),
    "mark": (csv(with_cell("height", "?")), "Set missing for a mark", 'missing: "?"'),
    "comma": (csv(TREES.assign(height=[f"{row + 1},250" for row in range(ROWS)])), 'thousands: ","', 'thousands: ","'),
    "amount": (csv(cycling("site", ["1.250 €", "950 €"])), 'thousands: "."', 'thousands: "."'),
    "units": (csv(cycling("site", ["3 m", "9 ft"])), "under text, dates, categorical or", "categorical: site"),
    "dates": (csv(cycling("site", ["01/02/2021", "03/04/2021"])), '"%d/%m/%Y"', 'date_format: "%d/%m/%Y"'),
    "null": (csv(with_cell("label", "null")), "such as missing: [NaN]", "missing: [NaN]"),
    "spellings": (csv(cycling("label", SPELLINGS)), "Set merge_spellings: true", "merge_spellings: true"),
    "codes": (csv(cycling("label", ["250.0", "250.00", "4"])), "or false if they are two", "merge_spellings: false"),
    "joined": (csv(cycling("label", ["a", "b", "a#b"])), "set combined_labels: true", "combined_labels: true"),
    "question": (csv(EXPORT), "label: name the question", "label: label"),
    "only ids": (csv(TREES[["id", "label"]]), "list it under categorical", "categorical: id"),
}
VOTE_FILES = {
    "cp1252": (csv(VOTES, "v.csv", encoding="cp1252"), "set encoding: cp1252", "encoding: cp1252"),
    "separator": (csv(VOTES, "v.csv", sep=":"), "set separator", 'separator: ":"'),
    "names": (
        csv(VOTES.set_axis(["tree", "who", "answer"], axis=1), "v.csv"),
        "set item, annotator and label",
        "item: tree, annotator: who, label: answer",
    ),
    "no header": (
        csv(VOTES, "v.csv", header=False),
        "set header: false",
        "header: false, item: 0, annotator: 1, label: 2",
    ),
    "joined": (csv(with_cell("label", "ash#elm", VOTES), "v.csv"), "set combined_labels", "combined_labels: true"),
}
PICTURE_TABLES = {
    "cp1252": (csv(PHOTOS, encoding="cp1252"), "set encoding: cp1252", "encoding: cp1252"),
    "other name": (csv(PHOTOS.rename(columns={"label": "dx"}).assign(age=3)), "Choose from: dx", "label: dx"),
    "two ones": (
        csv(pd.get_dummies(PHOTOS, dtype=int).assign(blurred=PHOTOS.index % 2)),
        "or to a list of one-hot columns",
        "label: [label_ash, label_elm, label_épi]",
    ),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def diagnose(*arguments):
    result = CliRunner().invoke(app, ["diagnose", *arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def entry_that_follows(advice, options, *arguments):
    """Run the command, and put the options where its message shows. The label goes there too, or in --label."""
    with pytest.raises(InputError, match=re.escape(advice)) as error:
        diagnose(*arguments)
    if options.startswith("label:") and "Options go with" not in str(error.value):
        return f"{{path: {arguments[0]}, {options}}}"
    shown = shlex.split(str(error.value).rpartition("Options go with the path, as in ")[2])
    assert shown[:-1] == (["--votes"] if "--votes" in arguments else ["lnray", "diagnose"])
    return re.sub(r"\w+: \.\.\.", options, shown[-1])


@pytest.mark.slow
@pytest.mark.parametrize("case", DATASETS)
def test_advice_on_a_table(case):
    write, advice, options = DATASETS[case]
    write()
    (path,) = Path().iterdir()
    found = diagnose(entry_that_follows(advice, options, path.name))
    assert (found["rows"], found["unlabelled"]) == (ROWS, 0)
    assert Path(found["corrected"]).is_file()


@pytest.mark.slow
def test_advice_to_ignore_a_column_names_the_flag():
    records()
    with pytest.raises(InputError, match=r"List it under --ignore$"):
        diagnose("a.jsonl")
    assert diagnose("a.jsonl", "--ignore", "site")["rows"] == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("case", VOTE_FILES)
def test_advice_on_votes(case):
    write, advice, options = VOTE_FILES[case]
    write()
    csv(TREES.drop(columns="label"))()
    found = diagnose("a.csv", "--votes", entry_that_follows(advice, options, "a.csv", "--votes", "v.csv"))
    assert (found["rows"], found["unlabelled"], len(found["annotators"])) == (ROWS, 0, 2)


@pytest.mark.slow
def test_two_spellings_among_votes_are_settled_by_the_datasets_option():
    csv(cycling("label", SPELLINGS, VOTES), "v.csv")()
    csv(TREES.drop(columns="label"))()
    with pytest.raises(InputError, match=r"as in lnray diagnose '\{path: a.csv, merge_spellings: ...\}'"):
        diagnose("a.csv", "--votes", "v.csv")
    assert len(diagnose("{path: a.csv, merge_spellings: false}", "--votes", "v.csv")["classes"]) == 3


@pytest.mark.slow
@pytest.mark.parametrize("case", PICTURE_TABLES)
def test_advice_on_a_table_of_pictures(case):
    write, advice, options = PICTURE_TABLES[case]
    write()
    Path("photos").mkdir()
    for row in range(ROWS):
        Image.fromarray(RANDOM.integers(0, 256, (8, 8), np.uint8)).save(f"photos/{row}.png")
    found = diagnose(entry_that_follows(advice, options, "a.csv"), "--features", "raw")
    assert pd.read_csv(found["corrected"]).file.tolist() == [f"photos/{row}.png" for row in range(ROWS)]


@pytest.mark.parametrize(
    ("votes", "items", "message"),
    [
        (with_cell("item", "T99", VOTES), TREES, r'not among the data\'s "id": "T99" \(first in data row 5\)'),
        (VOTES.assign(item=range(1, 2 * ROWS + 1)), TREES.drop(columns="id"), 'from 0 to 35: "36", "37"'),
        (VOTES, with_cell("id", "T1"), 'The data has "T1" twice'),
    ],
    ids=range(3),
)
def test_an_unknown_item_among_the_votes_is_named(votes, items, message):
    csv(votes, "v.csv")()
    csv(items)()
    with pytest.raises(InputError, match=message):
        diagnose("a.csv", "--votes", "v.csv")
