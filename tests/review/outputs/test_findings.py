"""What the terminal, the page and the JSON say of a table in which one rule has made most of the errors."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lnray
from lnray.review.server.app import review_app
from review_support import diagnose, open_review, write_animals
from support import command

ROWS = 300
TRUE = np.take(["cat", "dog", "fox"], np.arange(ROWS) % 3)
IS_CAUGHT = (TRUE == "fox") & (np.arange(ROWS) % 5 > 0)  # 80 foxes
ARGUMENTS = ["animals.csv", "--votes", "coat,<b>snout", "--predictions", "good,parrot", "--checks", "120"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_project():
    """The rule "snout" calls most foxes dogs. Row 298 is a copy of row 0, and row 299 is damaged."""
    animals = write_animals(rows=ROWS).drop(columns="label")
    animals["coat"] = np.where(IS_CAUGHT, None, TRUE)
    animals["<b>snout"] = np.where(IS_CAUGHT, "dog", None)
    animals["good"] = np.where(np.arange(ROWS) % 10, TRUE, np.roll(TRUE, 1))  # 90% right
    animals["parrot"] = np.where(IS_CAUGHT, "dog", TRUE)
    animals.loc[298, ["a", "b", "c"]] = animals.loc[0, ["a", "b", "c"]]
    animals.loc[299, "a"] = 999
    animals.to_csv("animals.csv", index=False)


def page_text():
    page = Path("diagnosis/index.html").read_text()
    assert "<b>snout" not in page
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.split("<body>")[1])).split())


def summary():
    return json.loads(command("diagnose", "diagnosis", "--json")[1])


@pytest.mark.slow
def test_without_checks_nothing_changes_and_no_rate_of_a_class_is_claimed():
    write_project()
    printed, page, values = diagnose(*ARGUMENTS), page_text(), summary()
    table = pd.read_csv("diagnosis/corrected.csv")
    assert table.corrected_label.tolist() == table.parrot.tolist()
    disputed_count = (table.suggested_label != table.corrected_label).sum()
    assert disputed_count == values["disputed_rows"] > 0
    for text in (printed, page):
        assert re.findall(r"(\d+) disputed label", text) == [str(disputed_count)]
        assert f"{disputed_count / ROWS:.1%} of the labels are disputed" in text
        assert "No label is changed yet" in text
        assert '"parrot" scores 100.0% on the given labels. Its true accuracy takes 30 checks.' in text
        assert "1 set of copies or near-copies has different labels (2 rows)." in text
        assert "1 row is like no other." in text
        assert not re.search("outvoted|Mislabelled|effective spread|of that class", text)
    assert values["confusions"] == values["accuracy_differences"] == []
    assert values["accuracies"][0]["estimate"] is values["classes"][0]["flip_rate"] is None
    assert (values["conflicting_copies"], values["outliers"]) == ([[0, 298]], [299])
    assert pd.read_csv("diagnosis/copies.csv").id.tolist() == ["r00", "r298"]
    assert pd.read_csv("diagnosis/outliers.csv").a.tolist() == [999]
    assert "good (predictions), parrot (predictions)" in printed
    assert not {"good", "parrot"} & set(pd.read_csv("diagnosis/audit.csv"))


@pytest.mark.slow
def test_checks_show_the_broken_rule_and_the_better_model():
    write_project()
    diagnose(*ARGUMENTS)
    sheet = pd.read_csv("diagnosis/audit.csv")
    sheet.assign(true_label=TRUE[sheet["index"]]).to_csv("diagnosis/audit.csv", index=False)
    printed, page, values = diagnose("diagnosis"), page_text(), summary()
    session = open_review()
    in_review = " ".join(review_app(session, "token").test_client().get("/token/findings").json["headlines"])
    assert {name for name, _ in session.question("tab")["cells"]} == {"id", "a", "b", "c"}

    for text in (printed, page, in_review):
        claim = r'About (\d+) rows labelled "dog" are "fox" \(95% interval (\d+) to (\d+)\). "<b>snout" gave that label'
        estimate, low, high = map(int, re.search(claim, text).groups())
        assert low <= 80 <= high
        assert abs(estimate - 80) < 15
        assert re.search(r"of the corrected labels (is|are) wrong \(95% interval \d+ to \d+\)", text)
        assert re.search(r'"fox" from 20 to (9\d|10\d)', text)
        assert '"good" is more accurate than "parrot"' in text
    examples = [int(row) for row in re.findall(r"Checked: .* \(index (\d+)\)", printed)]
    assert len(examples) == 2
    assert IS_CAUGHT[examples].all()
    assert set(examples) <= set(sheet["index"])

    good, parrot = values["accuracies"]
    (difference,) = values["accuracy_differences"]
    assert good["low"] <= 0.9 <= good["high"]
    assert parrot["low"] <= 220 / ROWS <= parrot["high"] < parrot["on_given_labels"]
    assert 0 < difference["low"] <= 50 / ROWS <= difference["high"]
    assert lnray.load_diagnosis("diagnosis").accuracies.estimate["good"] == pytest.approx(good["estimate"])
    corrected = pd.read_csv("diagnosis/corrected.csv")
    assert values["changed"] == (corrected.corrected_label != corrected.parrot).sum()
    counts = pd.read_csv("diagnosis/classes.csv", index_col="class").corrected_rows
    assert counts.to_dict() == corrected.corrected_label.value_counts().to_dict()


@pytest.mark.parametrize(
    ("column", "message"),
    [("gess", 'Did you mean "guess"'), ("guess", 'column "guess".*index 3.*"cow"'), ("label", "holds the labels")],
)
def test_bad_predictions_are_refused_before_anything_is_written(column, message):
    animals = write_animals()
    animals.assign(guess=animals.label.mask(animals.index == 3, "cow")).to_csv("animals.csv", index=False)
    with pytest.raises(lnray.InputError, match=f"--predictions.*{message}"):
        diagnose("animals.csv", "--predictions", column)
    assert not Path("diagnosis").exists()
