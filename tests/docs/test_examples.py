"""The examples of the README, the tutorials and the guides run, as a reader would run them.

Each page is followed from top to bottom, in a folder of its own. A named file is saved, Python is run in one session,
and commands are typed. YAML without a file's name is a part of a sweep, which must give a plan. Sweeps run in this
process, since starting Ray for each would take minutes; test_notebook.py runs one on Ray.
"""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import lnray
from manual import DOCS, code_blocks, name_of
from support import ROOT, command, plan_of, run_here

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("tutorials/*.md")), *sorted(DOCS.glob("guides/*.md"))]
AXES = {"dataset", "features", "noise", "epsilon", "spread", "method", "model", "seed"}
SET_UP_COMMANDS = {"make", "source"}


def write_the_readers_files():
    """Write small stand-ins for the files that the pages call the reader's own."""
    shutil.copytree(ROOT / "data/example", "data/example")
    random = np.random.default_rng(0)

    topics = random.integers(2, size=300)
    texts = [" ".join(f"w{word}" for word in random.integers(20 * topic, 20 * topic + 25, 12)) for topic in topics]
    ann, bob, cyd = topics ^ (random.random((3, 300)) < 0.25)
    tables = {
        "news.csv": {"label": ann, "true_label": topics},
        "tickets.csv": {"topic": ann},
        "scored.csv": {"topic": ann, "new_model": topics, "old_model": bob},
        "crowd.csv": {"ann": ann, "bob": bob, "cyd": cyd},
        "reviews.csv": {"stars": ann, "helpful_votes": random.integers(9, size=300), "customer": np.arange(300) // 3},
    }
    for name, columns in tables.items():
        pd.DataFrame({"text": texts, **columns}).to_csv(name, index=False)
    np.save("embeddings.npy", random.normal(topics[:, None], size=(300, 8)))

    species = np.arange(900) % 3
    measures = {"height": random.normal(10 + 5 * species), "girth": random.normal(1 + species / 2, 0.2)}
    trees = pd.DataFrame(measures).assign(site=random.choice(["north", "south"], 900))
    trees.assign(species=np.array(["ash", "elm", "oak"])[species]).to_csv("trees.csv", index=False)


def follow(page):
    """Do what a page shows, in the current folder, and return the names that its Python has defined."""
    names = {"__name__": "reader"}
    for block in code_blocks(page):
        if not block.is_run or block.language == "text":
            continue
        if block.file_name:
            Path(block.file_name).write_text(block.code, encoding="utf-8")
        elif block.language == "python":
            exec(block.code, names)
        elif block.language == "yaml":
            plan_part_of_a_sweep(yaml.safe_load(block.code))
        else:
            assert block.language == "sh"
            for line in block.code.splitlines():
                type_command(shlex.split(line, comments=True))
    return names


def plan_part_of_a_sweep(part):
    if part.get("name") == "wine":
        return  # The tutorial runs the file itself, and a test below compares the two.
    sweep = {"grid": {"dataset": "digits", "noise": "uniform", "epsilon": 0.2}}
    for key, value in part.items():
        if key in AXES:
            sweep["grid"][key] = value
        else:
            sweep[key] = value
    assert plan_of(sweep).trials


def type_command(words):
    program, *arguments = words
    if program in SET_UP_COMMANDS:
        return
    assert program == "lnray", "Put <!-- not run: REASON --> above a block that needs more than lnray."
    if arguments[0] in ("run", "resume"):
        arguments.append("--in-process")
    code, output, errors = command(*arguments)
    assert code == 0, output + errors
    print(errors + output)


def check_readme(names, output):
    topics = pd.read_csv("news.csv").true_label
    assert len(names["results"]) == 3 * 11 * 3 * 3
    assert np.mean(names["table"].suggested_label == topics) > 0.95
    assert names["model"].score(names["table"][["text"]], topics) > 0.95


def check_first_sweep(names, output):
    assert len(names["results"]) == 330 + 165
    assert names["results"].launch.value_counts().tolist() == [330, 165]
    for line in code_blocks("docs/tutorials/first-sweep.md", "text")[0].code.splitlines():
        assert line in output


def check_own_method(names, output):
    noisy = names["results"].query("epsilon == 0.3")
    assert noisy.groupby("method").clean_accuracy.mean().gt(0.7).tolist() == [True] * 3
    assert 0.5 < noisy.mean_trust.mean() < 1


def check_distrusted_labels(names, output):
    table, true_labels = names["table"], names["true_labels"]
    assert (table.decided_by == "person").sum() == 200
    assert (table.corrected_label != true_labels).sum() < (table.label != true_labels).sum() / 4
    assert names["model"].score(names["paths"], true_labels) > 0.9


def check_own_components(names, output):
    accuracy = lnray.load_results("runs/moons").set_index("epsilon").clean_accuracy
    assert accuracy[0] > 0.8 > 0.2 > accuracy[1]


def check_write_algorithm(names, output):
    baseline, taught = lnray.load_results("runs/teacher").clean_accuracy
    assert taught > baseline + 0.1


def check_classifier(names, output):
    assert float(output.splitlines()[0]) > 0.8


def check_correct_labels(names, output):
    assert 0.2 < names["audited"].rate_low < names["audited"].rate_high < 0.4


def check_export_labels(names, output):
    assert names["noisy"].tolist() == pd.read_csv("labels.csv").noisy_label.tolist()


def check_pandas(names, output):
    tipping = names["tipping"].query("noise == 'class'")
    assert tipping.tipping_point.tolist() == pytest.approx([0.5, 0.5], abs=0.1)
    assert [text.get_text() for text in names["figure"].legends[0].texts][:2] == ["uniform", "class s=1"]
    assert [path.name for path in Path().glob("*.pdf")] == ["wine.pdf"]


CHECKS = {
    "README.md": check_readme,
    "first-sweep.md": check_first_sweep,
    "own-method.md": check_own_method,
    "distrusted-labels.md": check_distrusted_labels,
    "own-components.md": check_own_components,
    "write-algorithm.md": check_write_algorithm,
    "classifier.md": check_classifier,
    "correct-labels.md": check_correct_labels,
    "export-labels.md": check_export_labels,
    "pandas.md": check_pandas,
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_reader_can_follow_the_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files()
    names = follow(page)
    if page.name in CHECKS:
        CHECKS[page.name](names, capsys.readouterr().out)


def test_every_check_has_its_page():
    assert set(CHECKS) <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", ["README.md", "docs/reference/sweep-file.md"])
def test_the_example_sweeps_plan(tmp_path, page):
    (tmp_path / "sweep.yaml").write_text(code_blocks(page, "yaml")[0].code)
    assert len(plan_of(tmp_path / "sweep.yaml").trials) > 100


def test_the_tutorial_shows_the_example_as_it_is(tmp_path):
    example = ROOT / "data/example/wine.yaml"
    assert example.read_text().endswith(code_blocks("docs/tutorials/first-sweep.md", "yaml")[0].code)
    assert run_here(example, tmp_path, **{"grid.epsilon": 0}).clean_accuracy.mean() > 0.9
