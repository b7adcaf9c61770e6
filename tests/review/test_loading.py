"""`lnray.load_diagnosis` gives the user's cells back, every answer, and a model of the rows as the user has them."""

import json
import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import lnray
from review_support import diagnose, files_under, open_review, type_into, write_animals

ADDED = ["corrected_label", "suggested_label", "confidence", "decided_by"]
TRUE = np.arange(30) % 3


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def load():
    return lnray.load_diagnosis("diagnosis")


def write_separate_animals(classes=("cat", "dog", "fox")):
    """Write 60 rows whose classes lie so far apart that a model has no doubt about any."""
    animals = write_animals(rows=60, classes=classes)
    animals[["a", "b", "c"]] += 20 * np.eye(3)[np.arange(60) % len(classes)]
    return animals.round(2)


def quickly_trained(diagnosis):
    return diagnosis.train(model=LogisticRegression())


def save(table, name):
    if name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True)
    else:
        {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[name[2:]](name, index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("a.csv", ["+ve", "-ve", "None"]),
        ("a.csv", ["007", "1.10", "12"]),
        ("a.csv", ["+1", "-1", "0"]),
        ("a.csv", [-1, 0, 2]),
        ("a.csv", [0.5, 1.5, 2.5]),
        ("a.csv", [False, True]),
        ("a.xlsx", ["007", "+ve", "None"]),
        ("a.jsonl", ["1", "2", "3"]),
        ("a.parquet", [False, True]),
    ],
)
def test_classes_come_back_exactly_in_the_table_and_from_the_model(name, classes):
    animals = write_separate_animals(classes)
    save(animals, name)
    diagnose(name)
    diagnosis = load()
    true = [repr(classes[row % len(classes)]) for row in range(len(animals))]
    pd.testing.assert_frame_equal(diagnosis.table.drop(columns=ADDED), animals)
    pd.testing.assert_series_equal(diagnosis.table.corrected_label, animals.label, check_names=False)
    assert set(map(repr, diagnosis.table.suggested_label)) == set(true)
    assert list(map(repr, quickly_trained(diagnosis).predict(animals).tolist())) == true


def test_a_text_files_cells_and_headings_are_neither_tidied_nor_unescaped():
    notes = ["'@ann said so'", "=1+1", " NA", "null", "None"] * 6
    animals = write_animals().rename(columns={"label": "Label "}).assign(note=notes, confidence=range(30))
    animals.to_csv("animals.csv", index=False)
    diagnose("animals.csv", "--ignore", "note,confidence")
    expected = animals.rename(columns={"confidence": "data.confidence"})
    pd.testing.assert_frame_equal(load().table.drop(columns=ADDED), expected)


@pytest.mark.slow
def test_records_long_numbers_and_a_saved_index_come_back():
    animals = write_animals().assign(meta=[{"site": [row]} for row in range(30)])
    animals["serial"] = pd.Series([None, *range(2**60 + 1, 2**60 + 30)], dtype=object)
    animals.index = animals.index[::-1] + 100
    Path("a.jsonl").write_text("\n".join(map(json.dumps, animals.to_dict("records"))))
    animals.to_parquet("a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        diagnose(name, "--ignore", "meta,serial", "--out", f"from-{name}")
        table = lnray.load_diagnosis(f"from-{name}").table
        assert table.serial.tolist() == animals.serial.tolist()
        assert [list(meta["site"]) for meta in table.meta] == [[row] for row in range(30)]
    assert table.index.equals(animals.index)
    assert table.corrected_label.equals(animals.label)


def test_all_answers_count_from_any_directory_and_no_file_changes(monkeypatch):
    write_animals()
    diagnose()
    open_review().record_answer(0, 2)
    type_into("diagnosis/audit.csv", {"r01": "none of these"})
    type_into("diagnosis/corrected.csv", {"r02": "cat"})
    monkeypatch.chdir("..")
    before = files_under(".")
    diagnosis = lnray.load_diagnosis(Path("project/diagnosis"))
    by_person = diagnosis.table.query("decided_by == 'person'").corrected_label
    assert by_person.fillna("gap").to_dict() == {0: "fox", 1: "gap", 2: "cat"}
    assert diagnosis.audited({3: "dog"}).table.corrected_label[3] == "dog"
    assert files_under(".") == before
    assert Path("project").is_dir()  # the working directory is as it was


def test_an_answer_that_cannot_be_read_gets_a_warning():
    write_animals()
    diagnose()
    type_into("diagnosis/audit.csv", {"r01": "dgo"})
    with pytest.warns(UserWarning, match='audit.csv.*"dgo"'):
        load()


def test_changed_data_gets_a_warning_and_other_data_is_refused():
    animals = write_animals()
    diagnose()
    type_into("diagnosis/audit.csv", {"r04": "fox"})
    animals.loc[9, "label"] = "dog"
    animals[:1:-1].to_csv("animals.csv", index=False)
    with pytest.warns(UserWarning, match=r"animals.csv has changed .*\(2 rows removed or edited, 1 row relabelled\)"):
        table = load().table
    assert table.query("decided_by == 'person'").set_index("id").corrected_label.to_dict() == {"r04": "fox"}
    animals.assign(a=animals.a + 1).to_csv("animals.csv", index=False)
    with pytest.raises(lnray.InputError, match="no longer has any of the rows"):
        load()


def test_moved_data_is_refused_with_a_command_that_mends_it():
    write_animals().rename(columns={"label": "the kind"}).to_csv("animals.csv", index=False)
    diagnose("animals.csv", "--label", "the kind")
    type_into("diagnosis/audit.csv", {"r04": "fox"})
    shutil.move("animals.csv", "../moved.csv")
    with pytest.raises(lnray.InputError, match=r"was made from animals.csv in .*project") as error:
        load()
    diagnose(*shlex.split(str(error.value).split("lnray diagnose ")[1].replace("NEW_PLACE", "../moved.csv")))
    assert load().table.corrected_label[4] == "fox"
    with pytest.raises(lnray.InputError, match="nowhere has no diagnosis"):
        lnray.load_diagnosis("nowhere")


@pytest.mark.slow
def test_the_model_learns_neither_from_test_rows_nor_from_rows_of_no_class():
    animals = write_animals().assign(label=np.take(["cat", "dog", "fox"], TRUE))
    animals.to_csv("animals.csv", index=False)
    pd.concat([animals.assign(id=animals.id + "t", a=animals.a + 0.5, label="fox")]).to_csv("test.csv", index=False)
    diagnose("{path: animals.csv, test_path: test.csv}")
    diagnosis = load().audited(dict.fromkeys(np.flatnonzero(TRUE == 2), "none of these"))
    assert len(diagnosis.table) == 60
    assert quickly_trained(diagnosis).classes_.tolist() == ["cat", "dog"]
    with pytest.raises(lnray.InputError, match='"epochs"'):
        diagnosis.train(epochs=3)


@pytest.mark.slow
def test_votes_reach_the_model():
    animals = write_separate_animals()
    true = np.array([1, 2, 3] * 20)
    animals.drop(columns="label").assign(ann=true, bob=true, cyd=1).to_csv("animals.csv", index=False)
    diagnose("animals.csv", "--votes", "ann,bob,cyd")
    assert quickly_trained(load()).predict(animals[["c", "b", "a"]]).tolist() == true.tolist()


@pytest.mark.slow
def test_a_model_of_arrays_takes_arrays():
    animals = write_separate_animals()
    inputs = animals[["a", "b", "c"]].to_numpy()
    np.savez("a.npz", x=inputs, y=pd.factorize(animals.label)[0])
    diagnose("a.npz")
    diagnosis = load()
    assert list(diagnosis.table) == ["index", "label", *ADDED]
    assert diagnosis.table.label.equals(diagnosis.table.corrected_label)
    assert quickly_trained(diagnosis).predict(inputs).tolist() == [0, 1, 2] * 20


@pytest.mark.slow
def test_the_default_model_takes_texts_in_any_form_and_can_be_pickled_and_refitted():
    random = np.random.default_rng(0)
    words = ["bark", "leaf", "root", "moss", "twig", "seed", "shade", "trunk", "bud", "sap", "knot", "frost"]
    true = np.take(["+ve", "-ve"], np.arange(90) % 2)
    texts = [f"@shop {'fine' if kind == '+ve' else 'poor'} {' '.join(random.choice(words, 6))}" for kind in true]
    posts = pd.DataFrame({"id": range(90), "text": texts, "label": true})
    posts.to_csv("posts.csv", index=False)
    diagnose("posts.csv")
    model = pickle.loads(pickle.dumps(load().train()))
    assert isinstance(model, lnray.Classifier)
    for rows in (posts, posts[["text"]], posts.text, texts, np.array(texts), posts.to_dict("records"), "posts.csv"):
        assert model.score(rows, true) == 1
    assert clone(model).fit([[0.0], [0.1], [1.0], [1.1]], [4, 4, 5, 5]).predict([[1.0]]).tolist() == [5]


@pytest.mark.slow
@pytest.mark.parametrize("features", [(), ("--features", "ahash")])
def test_a_model_of_pictures_takes_files_images_and_a_folder(features):
    random = np.random.default_rng(0)
    pictures = []
    for number in range(40):
        pixels = random.integers(0, 120, (12, 12), np.uint8)
        pixels[6 * (number % 2) :][:6] += 120
        pictures.append(Path("scans", str(number % 2), f"{number}.png"))
        pictures[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(pictures[-1])
    diagnose("scans", *features)
    diagnosis = load()
    assert diagnosis.table.label.tolist() == [int(file[0]) for file in diagnosis.table.file]
    model = diagnosis.train()
    assert model.predict(pictures).tolist() == [0, 1] * 20
    assert model.predict([Image.open(pictures[9]).resize((30, 20))]).tolist() == [1]
    assert model.predict("scans/1").tolist() == [1] * 20
