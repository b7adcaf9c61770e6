import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from lnray import InputError
from lnray.cli import app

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


@pytest.mark.parametrize("name", ["digits", "images"])
def test_a_folder_that_is_named_like_a_built_in_dataset_is_the_users(name):
    random = np.random.default_rng(0)
    for number in range(40):
        folder = Path(name, ["dark", "light"][number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(100, size=(8, 8, 3)) + 150 * (number % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    assert diagnose(name, "--features", "raw")["rows"] == 40


def test_the_files_hold_what_the_manual_says(true):
    found = diagnose(TABLE, "--checks", "50")
    given = read("a.csv").label
    assert found["disputed"] == pytest.approx(np.mean(given != true), abs=0.03)
    assert (found["rate"], found["rate_low"]) == (None, None)
    corrected = read("out/corrected.csv")
    assert list(corrected) == [*read("a.csv"), "corrected_label", "suggested_label", "confidence", "decided_by"]
    assert np.mean(corrected.suggested_label.str.lstrip("'") == true) > 0.97
    assert (corrected.decided_by == "given").all() and corrected.label.equals(corrected.corrected_label)
    assert all(Path("out", name).read_bytes().startswith(b"\xef\xbb\xbf") for name in ("rows.csv", "corrected.csv"))
    rows, joint, sheet = read("out/rows.csv"), read("out/joint.csv").set_index("true_label"), read("out/audit.csv")
    assert list(rows) == ["index", "given_label", "suggested_label", "p_wrong"]
    assert (given != true)[rows["index"][:60]].all()
    assert "'=1+1" in set(rows.given_label)
    assert joint.to_numpy().sum() == pytest.approx(1)
    assert joint.loc["NA", "'=1+1"] > 0.03 > 0.005 > joint.loc["'=1+1", "NA"]
    assert (len(sheet), set(sheet.true_label), "label" in sheet) == (50, {""}, False)
    assert sheet.remark.tolist() == [f"<script>{row}" for row in sheet["index"]]
    page = Path("out/index.html").read_text()
    assert "may be far higher" in page
    assert f"&lt;script&gt;{rows['index'][0]}<" in page
    assert not any(text in page.replace("<script>\nif (location", "", 1) for text in ("<script", "<b>bold", "http"))


@pytest.mark.parametrize("saved", ["shuffled", "semicolons", "workbook", "two columns", "retyped", "cp1252"])
@pytest.mark.slow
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
    assert diagnose(TABLE) == plain
    shutil.rmtree("out")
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


@pytest.mark.slow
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
    diagnose("{name: table, path: rows.csv, ignore: remark}", out=".")
    assert Path("rows.csv").read_bytes() == Path("a.csv").read_bytes()
    with pytest.raises(InputError, match="one of the inputs"):
        diagnose("{name: table, path: corrected.csv, ignore: remark}", out=".")


def test_groups_rare_classes_and_test_rows_are_judged(blobs):
    inputs, true, given = blobs(rows=300)
    given[0] = 7
    np.savez("a.npz", x=inputs, y=given, groups=np.arange(300) // 3, x_test=inputs[:20] + 0.1, y_test=true[:20])
    found = diagnose("a.npz")
    assert found["rows"] == len(read("out/corrected.csv")) == 320
    assert found["classes"][-1]["flip_rate"] is None
    assert [text in " ".join(found["warnings"]) for text in ('"7"', "start at 300")] == [True, True]


def test_a_handful_of_rows_gets_a_page():
    np.savez("a.npz", x=np.arange(8.0).reshape(4, 2), y=[0, 1, 0, 2])
    found = diagnose("{name: arrays, path: a.npz}")
    assert (found["weak_inputs"], found["rate"]) == (True, None)
    assert "barely predict" in Path("out/index.html").read_text()


@pytest.fixture
def table(blobs):
    inputs, true, given = blobs(rows=500, width=6, apart=1.5)
    names = np.array(["ash", "elm", "oak", "yew"])
    table = pd.DataFrame(inputs.round(3)).add_prefix("v").assign(label=names[given])
    return table.assign(id=[f"{row:04}" for row in table.index]), pd.Series(names[true])


@pytest.mark.parametrize("kind", ["semicolons", "xlsx", "parquet"])
def test_the_corrected_table_has_the_users_format_and_cells(table, kind):
    table = table[0].rename(columns={"label": "tree", "v0": "confidence"})
    if kind == "semicolons":
        table.to_csv("a.csv", sep=";", decimal=",", index=False)
        found = pd.read_csv(diagnose("a.csv", "--label", "tree")["corrected"], sep=";", decimal=",", dtype={"id": str})
    elif kind == "xlsx":
        table.to_excel("a.xlsx", index=False)
        found = pd.read_excel(diagnose("a.xlsx", "--label", "tree")["corrected"], dtype={"id": str})
    else:
        table.to_parquet("a.parquet")
        found = pd.read_parquet(diagnose("a.parquet", "--label", "tree")["corrected"])
    pd.testing.assert_frame_equal(found.iloc[:, :-4], table.rename(columns={"confidence": "data.confidence"}))
    assert found.confidence.between(0, 0.9999).all()
    assert (found.confidence[found.suggested_label == found.corrected_label] >= 0.25).all()


def test_opinions_of_the_class_are_no_inputs_and_empty_labels_are_filled(table):
    table, true = table
    table.loc[::5, "label"] = None
    table.to_csv("a.csv", index=False)
    plain = diagnose("a.csv")
    assert plain["unlabelled"] == 100
    assert np.mean(read("out/corrected.csv").corrected_label[::5] == true[::5]) > 0.85
    read("out/corrected.csv").assign(second=table.label.mask(table.index % 3 == 0, "oak")).to_csv("a.csv", index=False)
    assert diagnose("a.csv") == plain
    assert "second" not in read("out/audit.csv")


def test_votes_give_one_result_as_columns_and_as_a_file(table):
    table, true = table
    random = np.random.default_rng(0)
    cast = {
        name: true.mask(random.random(500) < slip, true.sample(500, random_state=random).values)
        for name, slip in (("a", 0.3), ("b", 0.4), ("c", 1))
    }
    cast["b"][::7] = None
    table = table.drop(columns="label")
    table.assign(**cast).to_csv("wide.csv", index=False)
    table.to_csv("items.csv", index=False)
    long = pd.DataFrame(cast).set_axis(table.id).stack().rename_axis(["id", "worker"]).rename("label")
    long.to_csv("votes.csv")
    wide = diagnose("wide.csv", "--votes", "a,b,c")
    assert wide["annotators"][0]["annotator"] == "c"
    assert np.mean(read("out/corrected.csv").suggested_label == true) > 0.94
    assert diagnose("items.csv", "--votes", "votes.csv") == wide
    table.assign(label=true).to_csv("items.csv", index=False)
    long[:300].to_csv("votes.csv")
    assert diagnose("items.csv", "--votes", "votes.csv")["unlabelled"] == 0
    Path("votes.csv").write_text("item,annotator,label\nnobody,a,oak\n")
    with pytest.raises(InputError, match="must name one row"):
        diagnose("items.csv", "--votes", "votes.csv")
    diagnose("items.csv")
    assert not Path("out/annotators.csv").exists()


@pytest.mark.parametrize("change", ["shuffled", "added", "renamed", "mended", "removed", "all corrected"])
@pytest.mark.slow
def test_answers_stay_on_their_rows_and_the_rate_stays_true(table, change):
    table, true = table
    table = table.assign(true_label=true)
    table[:450].to_csv("a.csv", index=False)
    diagnose("a.csv")
    sheet = filled(true.to_numpy())
    sheet.to_csv("out/audit.csv", index=False)
    diagnose("a.csv")
    is_checked = table.index.isin(sheet["index"])
    table["was_checked"], now = is_checked, slice(450)
    if change == "added":
        now = slice(None)
    elif change == "renamed":
        table = table.replace("oak", "Quercus").rename(columns={"v1": "height"}).assign(id="x" + table.id)
    elif change == "mended":
        table["label"] = table.label.mask(is_checked, true)
    elif change == "all corrected":
        table["label"] = read("out/corrected.csv").corrected_label
    table = table[now].sample(frac=1, random_state=0)
    if change == "removed":
        table = table[~table.was_checked | (table.label == table.true_label)]
    table.drop(columns="was_checked").to_csv("a.csv", index=False)
    found, corrected = diagnose("a.csv"), read("out/corrected.csv")
    by_person = (corrected.decided_by == "person").to_numpy()
    assert (by_person == table.was_checked).all()
    assert (corrected.corrected_label == corrected.true_label)[by_person].all()
    if change == "all corrected":
        assert found["rate"] is None
    else:
        assert found["checked"] >= 200
        assert found["rate_low"] <= np.mean(table.label != table.true_label) <= found["rate_high"]
    assert diagnose("a.csv") == found


def test_a_sheet_with_only_the_errors_filled_in_gives_no_verdict_and_says_why(table):
    table, true = table
    table.to_csv("a.csv", index=False)
    diagnose("a.csv")
    sheet = filled(true.to_numpy())
    sheet.assign(true_label=sheet.true_label.mask(sheet.true_label == sheet.given_label)).to_csv("out/audit.csv")
    found = diagnose("a.csv")
    assert (found["errors_left"], "left the right labels empty" in " ".join(found["warnings"])) == (None, True)


def test_a_labelling_tools_export_gives_a_consensus_and_each_annotators_quality(table):
    table, true = table
    tasks = []
    for row, cells in table.drop(columns=["label", "id"]).iterrows():
        said = {1: true[row], 2: table.label[row], 3: "oak"}
        answers = {who: [{"from_name": "tree", "type": "choices", "value": {"choices": [said[who]]}}] for who in said}
        votes = [{"completed_by": who, "result": result} for who, result in answers.items()]
        tasks.append({"id": row, "data": cells.to_dict(), "annotations": votes})
    Path("export.json").write_text(json.dumps(tasks))
    assert [one["annotator"] for one in diagnose("export.json")["annotators"]] == ["3", "2", "1"]
    assert np.mean(read("out/corrected.csv").suggested_label == true) > 0.94


def test_a_file_of_probabilities_may_name_another_class_but_not_hide_its_order(table):
    table, true = table
    table.to_csv("a.csv", index=False)
    chances = 0.04 + 0.8 * pd.get_dummies(true).assign(fir=False)[["yew", "fir", "oak", "elm", "ash"]]
    chances.to_csv("p.csv", index=False)
    found = diagnose("a.csv", "--features", "{name: file, path: p.csv, kind: probabilities}")
    assert len(found["classes"]) == 5
    assert np.mean(read("out/corrected.csv").suggested_label == true) > 0.98
    np.save("p.npy", 0.05 + 0.8 * pd.get_dummies(true).to_numpy()[:, ::-1])
    with pytest.raises(InputError, match="in the order yew, oak, elm, ash"):
        diagnose("a.csv", "--features", "{name: file, path: p.npy, kind: probabilities}")
    with pytest.raises(InputError, match=r'^dataset: table: a\.csv: label: unknown column "tree"'):
        diagnose("a.csv", "--label", "tree")


def test_a_sheet_drawn_before_the_data_changed_finds_its_rows(table):
    table, true = table
    table.to_csv("a.csv", index=False)
    diagnose("a.csv")
    filled(true.to_numpy()).to_csv("b.csv", index=False)
    table[::-1].to_csv("a.csv", index=False)
    assert diagnose("a.csv", "--audit", "b.csv")["checked"] == 200
    checked = read("out/corrected.csv").set_index("id").query("decided_by == 'person'")
    assert checked.corrected_label.sort_index().tolist() == true[sorted(read("b.csv")["index"])].tolist()


def test_an_audit_that_the_released_version_drew_is_honoured(table):
    table, true = table
    table.to_csv("a.csv", index=False)
    labels = pd.factorize(table.label, sort=True)[0].astype("<i8")
    name = f"audit-{hashlib.sha256(labels.tobytes()).hexdigest()[:12]}-{'0' * 12}.npz"
    Path("out/records").mkdir(parents=True)
    np.savez_compressed(f"out/records/{name}", stratum=np.zeros(500, np.int8), queue=np.arange(100))
    true[:100].rename("true_label").to_csv("out/audit.csv", index_label="index")
    assert diagnose("a.csv")["rate"] == pytest.approx(np.mean((true != table.label)[:100]))


def test_every_suspect_is_on_a_page_with_its_id_and_its_rank(table):
    wide = pd.DataFrame({f"text {number}": ["a longer word", "another"] * 250 for number in range(13)})
    table[0].assign(id=range(7000, 7500)).join(wide).to_csv("a.csv", index=False)
    diagnose("a.csv")
    pages = Path("out/index.html").read_text() + Path("out/suspects-page2.html").read_text()
    suspects = read("out/rows.csv").query("suggested_label != given_label")["index"]
    assert len(suspects) > 50
    listed = re.findall(r'<tr><td>(\d+)</td><td class="figure">(\d+)</td><td class="figure">(\d+)</td>', pages)
    assert listed == [(str(7000 + row), str(row), str(rank)) for rank, row in enumerate(suspects, start=1)]


def test_photographs_are_never_judged_by_their_pixels_instead(monkeypatch):
    def offline(*arguments):
        raise InputError("no network")

    monkeypatch.setattr("lnray.cli.diagnose._embed", offline)
    for number in range(4):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40 + number, 30), (number, 0, 0)).save(f"photos/{number % 2}/{number}.png")
    with pytest.raises(InputError, match="encoder could not be loaded: no network"):
        diagnose("photos")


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
    assert Path("out/index.html").read_text().count('src="data:image/jpeg') == 1  # the only suspect
    assert Path("out/audit.html").read_text().count("<img") == 60
    sheet = read("out/audit.csv").query("file == 'green/4.png'").assign(true_label="red")
    sheet.to_csv("out/audit.csv", index=False)
    Path("photos/green/4.png").rename("photos/red/moved.png")
    diagnose("photos")
    assert read("out/corrected.csv").query("decided_by == 'person'").file.tolist() == ["red/moved.png"]
    with pytest.raises(InputError, match="lies in the dataset's folder"):
        diagnose("{name: images, path: photos}", out="photos/out")
