import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

from lnray import InputError
from lnray.cli import app
from lnray.store.report import write_report
from support import plan_of, run_here

NAMES = np.array(["NA", "=1+1", "<b>bold", "Café"])
TABLE = "{name: table, path: a.csv, ignore: remark}"


def diagnose(dataset=TABLE, *options, out="out"):
    command = ["diagnose", dataset, "--out", out, "--json", *options]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def read(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def true(blobs):
    """Writes a.csv, a fifth of whose labels are wrong, and gives its true classes."""
    inputs, true, given = blobs(rows=500, width=6, apart=3)
    table = pd.DataFrame(inputs).add_prefix("v")
    table.assign(label=NAMES[given], remark=[f"<script>{row}" for row in table.index]).to_csv("a.csv", index=False)
    return NAMES[true]


def filled(true, rows=None):
    sheet = read("out/audit.csv")
    sheet.loc[:rows, "true_label"] = true[sheet["index"][: None if rows is None else rows + 1]]
    return sheet


def test_the_files_hold_what_the_manual_says(true):
    found = diagnose(TABLE, "--checks", "50")
    given = read("a.csv").label
    assert found["rate"] == pytest.approx(np.mean(given != true), abs=0.03)
    assert (found["rough_estimate"], found["rate_low"]) == (True, None)
    rows, joint, sheet = read("out/rows.csv"), read("out/joint.csv").set_index("true_label"), read("out/audit.csv")
    assert list(rows) == ["index", "given_label", "suggested_label", "p_wrong"]
    assert (given != true)[rows["index"][:60]].all()
    assert "'=1+1" in set(rows.given_label)
    assert joint.to_numpy().sum() == pytest.approx(1)
    assert joint.loc["NA", "'=1+1"] > 0.03 > 0.005 > joint.loc["'=1+1", "NA"]
    assert (len(sheet), set(sheet.true_label), "label" in sheet) == (50, {""}, False)
    assert sheet.remark.tolist() == [f"<script>{row}" for row in sheet["index"]]
    page = Path("out/index.html").read_text()
    assert "rough estimate" in page
    assert f"&lt;script&gt;{rows['index'][0]}<" in page
    assert not any(text in page for text in ("<script", "<b>bold", "http"))


@pytest.mark.parametrize("saved", ["shuffled", "semicolons", "workbook", "two columns", "retyped", "cp1252"])
def test_a_half_done_sheet_gives_one_rate_however_it_is_saved(true, saved):
    diagnose()
    sheet = filled(true, 99)
    sheet.to_csv("out/audit.csv", index=False)
    plain = diagnose(TABLE, "--audit", "out/audit.csv")
    assert plain["checked"] == 100
    assert plain["rate_low"] < np.mean(read("a.csv").label != true) < plain["rate_high"]
    assert f"{plain['rate_low']:.1%} to {plain['rate_high']:.1%}" in Path("out/index.html").read_text()
    name = "b.csv"
    if saved == "shuffled":
        sheet.sample(frac=1, random_state=0).to_csv(name)
    elif saved == "semicolons":
        sheet.to_csv(name, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n", index=False)
    elif saved == "workbook":
        sheet.replace("=1+1", "'=1+1").to_excel(name := "b.xlsx", index=False)
    elif saved == "two columns":
        sheet[:100][["true_label", "index"]].to_csv(name, index=False)
    elif saved == "retyped":
        sheet.assign(true_label=sheet.true_label.str.upper() + " ").to_csv(name, index=False)
    else:
        sheet.to_csv(name, encoding="cp1252", index=False)
        name = "{path: b.csv, encoding: cp1252}"
    assert diagnose(TABLE, "--audit", name) == plain


def test_running_again_loses_nothing_that_a_person_wrote(true):
    diagnose()
    filled(true, 0).to_csv("out/audit.csv", index=False)
    sheet = Path("out/audit.csv").read_bytes()
    Path("out/rows.csv").write_text("my notes")
    diagnose(TABLE, "--checks", "20")
    diagnose(TABLE, "--audit", "out/audit.csv")
    assert Path("out/audit.csv").read_bytes() == sheet
    assert Path("out/rows.csv").read_text() == "my notes"
    assert len(read("out/rows-2.csv")) == 500


def test_a_sheet_is_weighed_by_the_plan_that_drew_it(true):
    diagnose(TABLE, "--checks", "120")
    filled(true).to_csv("b.csv", index=False)
    expected = diagnose(TABLE, "--audit", "b.csv")["rate"]
    assert diagnose(TABLE, "--audit", "b.csv", out="elsewhere")["rate"] == expected
    np.save("other.npy", read("a.csv")[["v0"]].to_numpy())
    other = ("--features", "{name: file, path: other.npy}")
    diagnose(TABLE, *other)
    assert diagnose(TABLE, *other, "--audit", "b.csv")["rate"] == expected
    shutil.rmtree("out")
    with pytest.raises(InputError, match=r"not those of an audit\.csv"):
        diagnose(TABLE, *other, "--audit", "b.csv")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("index,true_label\n3,\n", "no true_label is filled in"),
        ("index,true_label\n3,Cafe\n", 'index 3: unknown class "Cafe". Did you mean "Café"'),
        ("index,true_label\n3,1\n", 'unknown class "1"'),
        ("index,true_label\n500,NA\n", "not a row of the data, from 0 to 499"),
        ("index,true_label\n3,NA\n3,Café\n", "two answers"),
        ("index,answer\n3,NA\n", "true_label"),
        ("index,given_label,true_label\n3,NA,NA\n3,Café,NA\n", "The data has changed"),
    ],
)
def test_a_bad_sheet_is_refused_before_anything_is_written(true, lines, message):
    Path("b.csv").write_text(lines)
    with pytest.raises(InputError, match=message):
        diagnose(TABLE, "--audit", "b.csv")
    assert not Path("out").exists()


def test_an_input_is_never_replaced(true):
    shutil.copy("a.csv", "rows.csv")
    with pytest.raises(InputError, match="one of the inputs"):
        diagnose("{name: table, path: rows.csv}", out=".")


@pytest.mark.slow
def test_the_sweep_runs_on_rows_that_look_right_and_its_report_says_so(true):
    found = diagnose()
    arrays = np.load("out/sweep-data/rows-that-look-right.npz")
    assert np.mean(arrays["y"] == true[arrays["index"]]) > 0.98
    assert round(found["rate"], 2) in yaml.safe_load(Path("out/sweep.yaml").read_text())["grid"][0]["epsilon"]
    overrides = {"train.steps": 12, "grid.seed": [0], "grid.0.epsilon": 0.2, "grid.1.noise": "uniform"}
    results = run_here("out/sweep.yaml", "results", **overrides)
    assert len(results) == len(plan_of("out/sweep.yaml", **overrides).trials)
    assert (results.noise.nunique(), results.method.nunique()) == (9, 5)
    assert "only stand in for clean data" in Path(write_report("results")).read_text()


def test_groups_rare_classes_and_test_rows_reach_a_sweep_that_plans(blobs):
    inputs, true, given = blobs(rows=300)
    given[0] = 7
    np.savez("a.npz", x=inputs, y=given, groups=np.arange(300) // 3, x_test=inputs[:20] + 0.1, y_test=true[:20])
    found = diagnose("{name: arrays, path: a.npz}")
    assert found["rows"] == 320
    assert found["classes"][-1]["flip_rate"] is None
    assert [text in " ".join(found["warnings"]) for text in ('"7"', "start at 300")] == [True, True]
    arrays = np.load("out/sweep-data/rows-that-look-right.npz")
    assert (set(arrays["y"]), "groups" in arrays) == (set("0123"), True)
    assert plan_of("out/sweep.yaml").trials


def test_a_handful_of_rows_gets_a_page_but_no_sweep():
    np.savez("a.npz", x=np.arange(8.0).reshape(4, 2), y=[0, 1, 0, 2])
    found = diagnose("{name: arrays, path: a.npz}")
    assert (found["weak_inputs"], found["rate"]) == (True, None)
    assert "barely predict" in Path("out/index.html").read_text()
    assert not Path("out/sweep.yaml").exists()


def test_a_misfiled_picture_is_shown_first():
    random = np.random.default_rng(0)
    for number in range(60):
        pixels = random.integers(100, size=(12, 12, 3), dtype=np.uint8)
        pixels[..., number % 2] += 150
        folder = Path("photos", "green" if number % 2 or number == 4 else "red")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    diagnose("{name: images, path: photos}")
    first = read("out/audit.csv").set_index("index").loc[read("out/rows.csv")["index"][0]]
    assert first.file == read("out/files.csv").file[0] == "green/4.png"
    assert "green/4.png" in Path("out/index.html").read_text()
    assert (np.asarray(Image.open(f"out/{first.picture}")) == np.asarray(Image.open("photos/green/4.png"))).all()
    assert Path("out/index.html").read_text().count('src="data:image/png') == 30
    assert Path("out/audit.html").read_text().count("<img") == 60
    with pytest.raises(InputError, match="lies in the dataset's folder"):
        diagnose("{name: images, path: photos}", out="photos/out")
