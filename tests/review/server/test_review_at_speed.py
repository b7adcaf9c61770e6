"""The review page and the summary in a real browser, on a phone's screen and on a laptop's.

The tests of one dataset share a running `lnray review`, so each goes on where the last one stopped.
"""

import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from review_support import diagnose, read_text, standing, type_into, write_animals

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]

PLANTS = ["garden", "garden gnome", "Rose garden", "Crème brûlée", "Øl", "art", "cart", "nun"]
MANY_CLASSES = PLANTS + [
    f"{number}番目のとても長い分類名・家庭用園芸用品および屋外装飾品の小売と卸売" for number in range(92)
]
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture(params=[390, 1280])
def opened(request, browser):
    """Opens an address. The page lists the answers that it has `posted`."""
    context = browser.new_context(viewport={"width": request.param, "height": 700})
    context.set_default_timeout(10_000)
    errors = []

    def open_page(address):
        page = context.new_page()
        page.posted = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda sent: sent.method == "POST" and page.posted.append(sent.post_data_json))
        page.goto(address)
        if address.startswith("http"):
            expect(page.locator("#work")).to_be_visible()
        return page

    yield open_page
    context.close()
    assert not errors


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    """Makes a project with `write_data`, diagnoses it, and starts its review."""
    projects = []

    def start(project, port=0):
        words = [sys.executable, "-m", "lnray", "review", "diagnosis", "--port", str(port)]
        project.server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=project.folder)
        project.address = project.server.stdout.readline().strip()

    def review(write_data, *arguments):
        project = SimpleNamespace(folder=tmp_path_factory.mktemp("project"), start=start)
        with chdir(project.folder):
            write_data()
            diagnose(*arguments)
        start(project)
        projects.append(project)
        return project

    yield review
    for project in projects:
        project.server.kill()
        project.server.communicate()


@pytest.fixture(scope="module")
def many(reviewed):
    def write():
        random = np.random.default_rng(0)
        true = np.arange(800) % 100
        inputs = 2 * random.normal(size=(100, 16))[true] + 0.5 * random.normal(size=(800, 16))
        given = np.where(random.random(800) < 0.1, (true + 1) % 100, true)
        table = pd.DataFrame(inputs.round(2)).add_prefix("measure_")
        table.assign(price=1234567.89, id=range(5000, 5800), label=np.take(MANY_CLASSES, given)).to_csv(
            "a.csv", index=False
        )

    project = reviewed(write, "a.csv")
    project.number_of = sorted(MANY_CLASSES).index
    return project


@pytest.fixture(scope="module")
def photos(reviewed):
    """Twelve classes called 0 to 11, with an audit so short that the suggestions soon begin."""

    def write():
        random = np.random.default_rng(0)
        for number in range(96):
            folder = Path("photos", str(number // 8))
            folder.mkdir(parents=True, exist_ok=True)
            pixels = random.integers(256, size=(60 + 5 * number, 200, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")
        np.save("vectors.npy", np.eye(12).repeat(8, axis=0) + 0.3 * random.normal(size=(96, 12)))

    return reviewed(write, "photos", "--checks", 2, "--features", "{name: file, path: vectors.npy}")


@pytest.fixture(scope="module")
def animals(reviewed):
    return reviewed(lambda: write_animals(rows=90), "animals.csv", "--checks", 40)


def row_of(page):
    return int(page.get_attribute("#work", "data-row"))


def press(page, *keys, typed=""):
    """Type, press keys, and wait for the next row. Return the row that was shown, and the answers that were sent."""
    row, earlier_count = row_of(page), len(page.posted)
    page.keyboard.type(typed, delay=20)
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#work")).not_to_have_attribute("data-row", str(row))
    return row, [sent["answer"] for sent in page.posted[earlier_count:]]


def wait_until(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


# Many classes


def test_letters_go_to_the_search(many, opened):
    page = opened(many.address)
    for typed, keys, name in [
        ("garden", [], "garden"),
        ("garden", ["ArrowDown", "ArrowDown", "ArrowUp"], "Rose garden"),
        ("garden rose", [], "Rose garden"),
        ("brulee creme", [], "Crème brûlée"),
        ("OL", [], "Øl"),
        ("art", [], "art"),
        ("nun", [], "nun"),
    ]:
        page.evaluate("document.activeElement.blur()")
        assert press(page, *keys, "Enter", typed=typed)[1] == [many.number_of(name)]
    page.keyboard.type("no such class\n")
    assert press(page, "Escape", "!")[1] == [-3]


def test_a_number_keeps_its_digits(many, opened):
    assert "1234567.89" in opened(many.address).locator("dd").all_inner_texts()


@pytest.fixture(scope="module")
def audited_summary(many, tmp_path_factory):
    """The address of the summary of a copy, in which the audit's first 40 rows have been checked."""
    copy = shutil.copytree(many.folder, tmp_path_factory.mktemp("audited") / "project") / "diagnosis"
    sheet = read_text(copy / "audit.csv").head(40)
    true = np.take(MANY_CLASSES, sheet["index"].astype(int) % 100)
    sheet.assign(true_label=true).to_csv(copy / "audit.csv", index=False)
    diagnose(copy)
    return (copy / "index.html").as_uri()


def test_the_summarys_tables_show_names_and_figures_and_keep_their_first_column(audited_summary, opened):
    page = opened(audited_summary)
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for section in ("classes", "suspects"):
        table = page.locator(f"#{section} ~ .scroll").first
        figure = table.locator("tbody tr").first.locator(".figure").nth(1).bounding_box()
        assert figure["x"] + figure["width"] <= width
        table.evaluate("table => { table.scrollIntoView(); table.scrollTo(9999, 200) }")
        box = table.bounding_box()
        assert table.locator("tbody td").first.bounding_box()["x"] == pytest.approx(box["x"], abs=2)
        assert table.locator("th").first.bounding_box()["y"] == pytest.approx(box["y"], abs=2)
    suspects = page.locator("#suspects ~ .scroll").first
    row_id, index, rank = suspects.locator("tbody tr").nth(1).locator("td").all_inner_texts()[:3]
    assert (int(row_id), rank) == (5000 + int(index), "2")


# Photos of the classes 0 to 11


def test_a_digit_means_the_same_in_every_row(photos, opened):
    page = opened(photos.address)
    for name in ["1", "11", "0", "10", "1"]:
        assert press(page, "Enter", typed=name)[1] == [int(name)]


def test_the_photo_is_in_view_and_the_buttons_stay_where_they_are(photos, opened):
    page = opened(photos.address)
    places = []
    for _ in range(4):
        row = row_of(page)
        page.click("#unsure", delay=400)
        expect(page.locator("#work")).not_to_have_attribute("data-row", str(row))
        expect(page.locator("#picture img")).to_be_in_viewport(ratio=0.99)
        places.append([page.locator(button).bounding_box() for button in ("#keep", "#unsure", "#none", "#undo")])
    assert places == places[:1] * 4
    assert all(box["y"] + box["height"] <= 700 for box in places[0])


# Three classes


def test_a_double_click_answers_one_row(animals, opened):
    page = opened(animals.address)
    page.dblclick("#keep", delay=120)
    page.wait_for_timeout(300)
    assert len(page.posted) == 1


def test_keys_work_with_caps_lock_and_the_answer_is_shown(animals, opened):
    page = opened(animals.address)
    row, answers = press(page, "N")
    assert answers == [-3]
    expect(page.get_by_text(f"row {row}, none of these")).to_be_in_viewport()
    assert (press(page, "U")[1], row_of(page)) == ([-1], row)


def test_the_findings_open_on_request_and_enter_still_answers(animals, opened):
    page = opened(animals.address)
    assert page.locator("#finding-list p").count() == 0
    page.click("#findings summary")
    expect(page.locator("#finding-list")).to_contain_text("disputed label")
    assert len(press(page, "Enter")[1]) == 1


def test_the_page_links_the_corrected_table_in_which_cant_tell_leaves_a_mark(animals, opened):
    page = opened(animals.address)
    row, _ = press(page, "?")
    with page.expect_download() as download:
        page.get_by_role("link", name="corrected.csv").click()
    assert read_text(download.value.path()).decided_by[row] == "can't tell"


def test_a_diagnosis_and_a_saved_table_during_the_review_leave_the_table_current(animals, opened, monkeypatch):
    monkeypatch.chdir(animals.folder)
    page = opened(animals.address)
    press(page, "1")
    read_text("animals.csv").replace("dog", "ape").sample(frac=1, random_state=1).to_csv("animals.csv", index=False)
    shown_id, shown_name = page.inner_text("dt:text-is('id') + dd"), page.inner_text("#choices span >> nth=2")
    diagnose("animals.csv")
    page.keyboard.press("3")  # in the numbers of the old data
    wait_until(lambda: standing().get(shown_id) == shown_name)

    type_into("diagnosis/corrected.csv", {shown_id: "ape"})
    expect(page.get_by_text("The file as you saved it is now edited/corrected-")).to_be_in_viewport(timeout=20_000)
    wait_until(lambda: Path("diagnosis/corrected.csv").exists() and standing()[shown_id] == "ape")
    assert not list((animals.folder / "diagnosis").glob("[ci]*-2.*"))


def test_after_a_restart_the_old_tab_says_so_and_a_new_one_can_change_an_answer(animals, opened):
    old_tab = opened(animals.address)
    unsure_row, _ = press(old_tab, "?")
    press(old_tab, "Enter")
    animals.server.kill()
    animals.server.communicate()
    animals.start(animals, re.search(r":(\d+)/", animals.address)[1])
    old_tab.locator("#choices button").last.click()
    expect(old_tab.locator("#error")).to_contain_text("Not saved. This tab is from an earlier lnray review")
    expect(old_tab.locator("#error")).to_be_in_viewport()

    page = opened(animals.address)
    page.check("#only-unsure")
    expect(page.locator("#answers button").first).to_contain_text(f"can't tellRow {unsure_row} ")
    page.locator("#answers button").first.click()
    expect(page.locator("#revising")).to_be_in_viewport()
    name = page.inner_text("#choices span >> nth=1")
    assert press(page, "2") == (unsure_row, [1])
    wait_until(lambda: read_text(animals.folder / "diagnosis/corrected.csv").decided_by[unsure_row] == "person")
    assert read_text(animals.folder / "diagnosis/corrected.csv").corrected_label[unsure_row] == name


# The summary


def test_the_summary_follows_the_work(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_animals(rows=60)
    true = dict(zip(table.id, ["cat", "dog", "fox"] * 20, strict=True))
    diagnose("animals.csv", "--checks", 36)
    address = (tmp_path / "diagnosis/index.html").as_uri()
    assert "Check labels in your browser" in opened(address).inner_text("#next + ol")

    audited = read_text("diagnosis/audit.csv")
    type_into("diagnosis/audit.csv", {row_id: true[row_id] for row_id in audited.id})
    diagnose()
    page = opened(address)
    steps = page.locator("#next + ol li").all_inner_texts()
    assert steps[0].startswith("Take corrected.csv") and "audit.csv" not in "".join(steps)
    wrong_ids = sorted(audited.id[audited.given_label != audited.id.map(true)])
    assert page.locator("#wrong + p + .scroll td:first-child").all_inner_texts() == wrong_ids != []
    links = page.locator("a:not([href^='#'])").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert set(links) == {path.name for path in (tmp_path / "diagnosis").glob("*.csv")}


def test_clean_data_has_no_suspects(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_animals(rows=60)
    table.assign(label=["cat", "dog", "fox"] * 20, a=table.a + [0, 30, 60] * 20).to_csv("animals.csv", index=False)
    diagnose()
    assert opened((tmp_path / "diagnosis/index.html").as_uri()).locator("#suspects ~ .scroll").count() == 0


def test_the_command_on_a_copys_page_acts_on_the_copy(opened, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write_animals()
    diagnose()
    copy = shutil.copytree(tmp_path / "project", tmp_path / "Ann's $copy é")
    type_into(copy / "diagnosis/audit.csv", {"r00": "fox"})
    command = opened((copy / "diagnosis/index.html").as_uri()).inner_text("pre:has-text('lnray diagnose')")
    *before, arguments = command.split("lnray diagnose")
    monkeypatch.chdir(shlex.split(before[0])[1] if before[0] else "/")
    diagnose(*shlex.split(arguments))
    assert standing(copy / "diagnosis/corrected.csv") == {"r00": "fox"}
    assert standing(tmp_path / "project/diagnosis/corrected.csv") == {}


def test_the_audits_pictures_name_their_own_sheet(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", x=np.random.default_rng(0).normal(size=(30, 8, 8)), y=np.arange(30) % 2)
    diagnose("a.npz", "--checks", 5)
    read_text("diagnosis/audit.csv").assign(true_label="1").to_csv("diagnosis/audit.csv", index=False)
    diagnose("a.npz", "--checks", 9)
    page = opened((tmp_path / "diagnosis/audit.html").as_uri())
    assert (page.locator("img").count(), "rows of audit-2.csv" in page.inner_text("p")) == (9, True)
