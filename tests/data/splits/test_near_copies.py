"""Near-copies stay on one side of every split and fold, and rows that are merely alike do not."""

import io
import string
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import lnray
from lnray.data import DATASETS
from lnray.data.splits.copies import find_copies
from support import plan_of, reference, run_here

CLASSES = np.array(["ash", "elm", "fir", "oak"])
SCRIPTS = {
    "latin": (list(string.ascii_lowercase + "éñü"), 6, " "),
    "cyrillic": (list("абвгдежзиклмнопрстуфхцчшэюя"), 6, " "),
    "thai": (list("กขคงจชดตทนบปผพฟมยรลวสหอ"), 5, ""),
    "chinese": ([chr(0x4E00 + number) for number in range(2_000)], 2, ""),
}


def sentences(count, random, script="latin", length=14):
    letters, word_length, space = SCRIPTS[script]
    words = ["".join(word) for word in random.choice(letters, (2_000, word_length))]
    return [space.join(words[word] for word in row) for row in random.integers(len(words), size=(count, length))]


def name(random):
    return "".join(random.choice(list(string.ascii_lowercase), 7))


def with_a_typo(text, random):
    place = random.integers(len(text) - 1)
    return text[:place] + text[place + 1] + text[place] + text[place + 2 :]


def with_another_word(text, random):
    words = text.split()
    if len(words) == 1:
        return text[:10] + text[:2] + text[12:]
    words[random.integers(len(words))] = name(random)
    return " ".join(words)


TEXT_EDITS = {
    "punctuation": lambda text, random: f"«{text[:9]}, {text[9:]}{'!' * random.integers(1, 9)}»",
    "case and spacing": lambda text, random: text.upper().replace(" ", "  \n"),
    "accents": lambda text, random: unicodedata.normalize("NFD", text).replace("\u0301", ""),
    "retweet": lambda text, random: f"RT @{name(random)}: {text}",
    "link": lambda text, random: f"{text} https://t.co/{name(random)}",
    "signature": lambda text, random: f"{text} -- Best wishes, {name(random)}",
    "typo": with_a_typo,
    "word": with_another_word,
}


def photo(number):
    coarse = np.random.default_rng(number).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC)


def saved(picture, kind="PNG", **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


PHOTO_EDITS = {
    "smaller": lambda picture: saved(picture.resize((32, 32)), "JPEG", quality=80),
    "compressed": lambda picture: saved(picture, "JPEG", quality=25),
    "palette": lambda picture: saved(picture, "GIF"),
    "brighter": lambda picture: saved(ImageEnhance.Brightness(picture).enhance(1.15)),
    "cropped": lambda picture: saved(picture.crop((4, 4, 60, 60))),
    "mirrored": lambda picture: saved(ImageOps.mirror(picture), "JPEG"),
}


def labels_for(sources, random):
    """Random labels, which the rows of one source share."""
    return random.permutation(np.resize(CLASSES, sources.max() + 1))[sources]


def write(folder, columns, labels, file="rows.parquet", **options):
    table = pd.DataFrame(columns).assign(label=labels)
    table.to_parquet(folder / file)
    return {"name": "images" if "image" in table else "table", "path": str(folder / file), **options}


def copies_in(dataset):
    samples = DATASETS.resolve(dataset).load()
    return np.arange(len(samples.labels)) if samples.copies is None else samples.copies


def edited_texts(kind, count, random, script="latin"):
    texts = sentences(count, random, script)
    edited = [TEXT_EDITS[kind](text, random) for text in texts + texts]
    return {"text": texts + edited}, np.tile(np.arange(count), 3)


def edited_photos(kind, count):
    photos = [photo(number) for number in range(count)]
    return {"image": [*map(saved, photos), *map(PHOTO_EDITS[kind], photos)]}, np.tile(np.arange(count), 2)


def often_repeated(count, times, random):
    sources = np.r_[np.arange(count), np.repeat(np.arange(8), times)]
    return {"text": np.array(sentences(count, random))[sources]}, sources


def rounded_rows(count, random, form="%.2f"):
    values = random.normal(size=(count, 6)).round(7) * [1, 1, 1, 10, 10, 100]
    table = np.vstack([values, np.char.mod(form, values).astype(float)])
    return pd.DataFrame(table).add_prefix("x"), np.tile(np.arange(count), 2)


@pytest.mark.parametrize("script", SCRIPTS)
def test_edited_texts_are_joined_to_their_source_and_to_no_other(tmp_path, script):
    random = np.random.default_rng(0)
    texts = sentences(10 * len(TEXT_EDITS), random, script)
    edited = [edit(text, random) for text, edit in zip(texts, [*TEXT_EDITS.values()] * 10, strict=True)]
    sources = np.tile(np.arange(len(texts)), 2)
    dataset = write(tmp_path, {"text": texts + edited}, labels_for(sources, random))
    assert copies_in(dataset).tolist() == sources.tolist()


@pytest.mark.parametrize("edit", [with_a_typo, lambda text, random: " ".join(random.permutation(text.split()))])
def test_short_texts_with_a_typo_or_in_another_order_are_joined_when_many_are(tmp_path, edit):
    random = np.random.default_rng(0)
    texts, sources = sentences(100, random, length=5), np.tile(np.arange(100), 2)
    dataset = write(tmp_path, {"text": texts + [edit(text, random) for text in texts]}, CLASSES[sources % 4])
    assert copies_in(dataset).tolist() == sources.tolist()


def test_a_lone_copy_among_many_texts_needs_to_be_one_edit_away(tmp_path):
    random = np.random.default_rng(0)
    texts = sentences(400, random, length=25)
    edited = [edit(text, random) for text, edit in zip(texts, TEXT_EDITS.values(), strict=False)]
    rewritten = f"Leeds: {texts[-1][7:-7]}, a report says"
    sources = np.r_[np.arange(400), np.arange(len(edited)), 400]
    dataset = write(tmp_path, {"text": [*texts, *edited, rewritten]}, labels_for(sources, random))
    assert copies_in(dataset).tolist() == sources.tolist()


@pytest.mark.parametrize("size", [8, 24, 100])
def test_photos_that_were_saved_again_are_joined_at_any_size(tmp_path, size):
    photos = [photo(number) for number in range(8 * len(PHOTO_EDITS))]
    edited = [edit(picture) for picture, edit in zip(photos, [*PHOTO_EDITS.values()] * 8, strict=True)]
    sources = np.tile(np.arange(len(photos)), 2)
    dataset = write(tmp_path, {"image": [*map(saved, photos), *edited]}, CLASSES[sources % 4], size=size)
    assert copies_in(dataset).tolist() == sources.tolist()


@pytest.mark.parametrize("form", ["%.2f", "%.5f", "%.3g", "%g"])
def test_rows_that_were_saved_again_rounded_are_joined(tmp_path, form):
    columns, sources = rounded_rows(200, np.random.default_rng(0), form)
    assert copies_in(write(tmp_path, columns, CLASSES[sources % 4])).tolist() == sources.tolist()


@pytest.mark.parametrize("edit", ["jitter", "half precision", "one cell"])
@pytest.mark.parametrize(("rows", "width"), [(100, 40), (3_000, 200)])
def test_edited_measurements_are_joined_to_their_source_and_to_no_other(edit, rows, width):
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, width))
    edited = {
        "jitter": values + random.normal(0, 0.02, values.shape),
        "half precision": values.astype(np.float16),
        "one cell": np.column_stack([values[:, 0] + 1, values[:, 1:]]),
    }
    copies = find_copies(np.vstack([values, edited[edit]]))
    assert copies.tolist() == [*range(rows), *range(rows)]


@pytest.mark.parametrize("kind", ["three columns", "a curve", "a walk", "tight classes", "long tails", "gaps"])
@pytest.mark.parametrize("rows", [60, 3_000])
def test_measurements_that_merely_lie_close_are_no_copies(kind, rows):
    random = np.random.default_rng(0)
    values, classes = random.normal(size=(rows, 8)), np.arange(rows) % 3
    inputs = {
        "three columns": values[:, :3],
        "a curve": np.sin(values[:, :1] * [1, 2, 3]),
        "a walk": values.cumsum(axis=0),
        "tight classes": values + 50 * random.normal(size=(3, 8))[classes],
        "long tails": np.exp(2 * values),
        "gaps": np.where(random.random(values.shape) < 0.3, np.nan, values),
    }
    assert find_copies(inputs[kind], labels=classes) is None


def test_rows_that_are_round_by_themselves_are_no_copies():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3_000, 3))
    inputs[::2] = inputs[::2].round(1)  # a second instrument
    assert find_copies(np.unique(inputs, axis=0)) is None


@pytest.mark.parametrize("times", [60, 700])
@pytest.mark.parametrize("others", ["nothing", "a time", "a time and a count"])
def test_a_few_texts_that_are_repeated_very_often_stay_in_training(tmp_path, times, others):
    random = np.random.default_rng(0)
    columns, sources = often_repeated(200, times, random)
    if others != "nothing":
        columns["sent"] = pd.date_range("2024-01-01", periods=len(sources), freq="h")
    if others == "a time and a count":
        columns["likes"] = random.integers(500, size=len(sources))
    data = lnray.load_dataset(write(tmp_path, columns, labels_for(sources, random), text_size=2))
    assert set(sources[data.test.index]).isdisjoint(sources[data.train.index])
    assert (len(data.test.index), sources[data.test.index].min() >= 8) == (96, True)


def test_measurements_that_are_repeated_very_often_are_copies_but_zeros_are_not():
    sources = np.r_[np.arange(300), np.repeat([0, 1], 100)]
    inputs = np.random.default_rng(0).normal(size=(300, 5))
    inputs[1] = 0
    copies = find_copies(inputs[sources], labels=sources % 4)
    assert (len(set(copies[sources == 0])), len(set(copies[sources == 1]))) == (1, 101)


@pytest.mark.parametrize("stock", ["", "No comment.", "The customer left no comment about this order."])
@pytest.mark.parametrize("rows", [15, 200])
def test_a_stock_cell_beside_telling_columns_joins_nothing(tmp_path, stock, rows):
    random = np.random.default_rng(0)
    columns = {"text": [stock] * rows + sentences(200, random), "price": random.random(rows + 200)}
    assert len(set(copies_in(write(tmp_path, columns, np.resize(CLASSES, rows + 200))))) == rows + 200


@pytest.mark.parametrize("told_by", ["a word", "the template"])
def test_texts_of_a_template_are_joined_only_if_what_was_filled_in_is_the_same(tmp_path, told_by):
    random = np.random.default_rng(0)
    templates, classes = sentences(4, random, length=60), np.arange(120) % 4
    starts = [f"{templates[0]} {CLASSES[k]}" if told_by == "a word" else templates[k] for k in classes]
    texts = [f"{start} {rest}" for start, rest in zip(starts, sentences(120, random, length=8), strict=True)]
    sources = np.r_[np.arange(120), np.arange(20)]
    columns = {"text": texts + [f"{text} Sent from my phone" for text in texts[:20]]}
    assert copies_in(write(tmp_path, columns, CLASSES[classes[sources]])).tolist() == sources.tolist()


def like_pictures(kind, random):
    """Distinct pictures [n, height, width, 3] that look much the same, and their classes."""
    classes = np.arange(16 if kind == "a few of one pattern" else 400) % 2
    if kind == "digits":
        inputs, classes = load_digits(return_X_y=True)
        return (15 * inputs).astype(np.uint8).reshape(-1, 8, 8, 1).repeat(3, axis=3), classes
    if kind == "near blank":
        return random.integers(0, 3, (400, 16, 16, 3), np.uint8) + np.uint8(250), classes
    if kind == "plain background":
        pictures = [Image.new("RGB", (48, 48), "white") for _ in classes]
        for picture, corner in zip(pictures, random.integers(36, size=(400, 2)).tolist(), strict=True):
            far_corner = (corner + random.integers(4, 12, 2)).tolist()
            ImageDraw.Draw(picture).ellipse(corner + far_corner, fill=tuple(random.integers(200, size=3).tolist()))
        return np.stack(pictures), classes
    patterns = np.stack([photo(0), photo(1)])[classes] // 2
    return patterns + random.integers(0, 20, patterns.shape, np.uint8), classes


@pytest.mark.parametrize("kind", ["digits", "near blank", "plain background", "one pattern", "a few of one pattern"])
def test_pictures_that_are_merely_alike_do_not_collapse(kind):
    pictures, classes = like_pictures(kind, np.random.default_rng(0))
    copies = find_copies(pictures, labels=classes)
    assert copies is None or len(set(copies)) > 0.97 * len(pictures)


def test_separate_test_rows_that_nearly_repeat_training_rows_are_left_out(tmp_path):
    random = np.random.default_rng(0)
    texts, labels = sentences(440, random), np.resize(CLASSES, 440)
    rewritten = [f"Fwd: {with_another_word(text, random)} (edited)" for text in texts[:8]]
    test = write(tmp_path, {"text": rewritten + texts[400:]}, labels[:48], "test.parquet")
    data = lnray.load_dataset(write(tmp_path, {"text": texts[:400]}, labels[:400], test_path=test["path"], text_size=2))
    assert data.test.index.tolist() == list(range(8, 48))


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_copies_and_groups_stays_on_one_side_of_each_split(tmp_path, seed):
    random = np.random.default_rng(seed)
    texts = sentences(150, random, random.choice(list(SCRIPTS)), length=20)
    repeated = random.zipf(1.3, random.integers(5, 300)) % 150
    sources = np.r_[np.arange(150), repeated]
    edited = [TEXT_EDITS[random.choice(list(TEXT_EDITS))](texts[source], random) for source in repeated]
    columns, options = {"text": texts + edited}, {"validation_size": 0.2, "text_size": 2}
    if seed % 2:
        columns["author"], options["group"] = random.integers(100, size=len(sources)), "author"
    data = lnray.load_dataset(write(tmp_path, columns, labels_for(sources, random), **options), trial_seed=seed)
    for belonging in (sources, columns.get("author", sources)):
        sides = [set(belonging[split.index]) for split in data.splits.values()]
        assert sum(map(len, sides)) == len(set.union(*sides))


NEAREST = {"name": "sklearn", "estimator": "sklearn.neighbors:KNeighborsClassifier", "params": {"n_neighbors": 1}}


def sweep_on(dataset, **axes):
    return {"grid": {"dataset": dataset, "noise": "uniform", "epsilon": 0, "seed": 0, "model": NEAREST} | axes}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*TEXT_EDITS, *PHOTO_EDITS, "often", "rounded", "jittered"])
def test_a_model_that_memorises_scores_at_chance_on_random_labels(tmp_path, kind):
    random, options = np.random.default_rng(0), {}
    if kind in TEXT_EDITS:
        columns, sources = edited_texts(kind, 600, random)
    elif kind in PHOTO_EDITS:
        (columns, sources), options = edited_photos(kind, 600), {"size": 16}
    elif kind == "often":
        columns, sources = often_repeated(600, 60, random)
    else:
        columns, sources = rounded_rows(600, random)
        if kind == "jittered":
            columns += random.normal(0, 0.02, columns.shape)
    dataset = write(tmp_path, columns, labels_for(sources, random), **options)
    results = run_here(sweep_on(dataset, seed=list(range(5))), tmp_path / "out")
    assert results.clean_accuracy.mean() == pytest.approx(0.25, abs=0.05)


def belonging_rows(kind, random):
    """Rows with random labels, which only a copy or another row of the group can tell."""
    if kind == "near-copies":
        return *edited_texts("signature", 120, random), {"text_size": 100}
    sources = np.tile(np.arange(120), 3)
    table = pd.DataFrame(random.normal(size=(120, 6))[sources]).add_prefix("x")
    if kind == "copies":
        return table, sources, {}
    return (table + random.normal(0, 0.05, table.shape)).assign(patient=sources), sources, {"group": "patient"}


@pytest.mark.parametrize("kind", ["copies", "near-copies", "groups"])
def test_confident_learning_cannot_confirm_a_label_by_its_copies(tmp_path, kind):
    random = np.random.default_rng(0)
    columns, sources, options = belonging_rows(kind, random)
    dataset = write(tmp_path, columns, labels_for(sources, random), **options)
    results = run_here(sweep_on(dataset, method="cl_argmax"), tmp_path / "out")
    assert results.selection_recall.item() < 0.4


def test_estimates_of_the_noise_in_a_sweep_hold_groups_out_together(tmp_path):
    random = np.random.default_rng(0)
    sources = np.repeat(np.arange(100), 6)
    table = pd.DataFrame(random.normal(size=(100, 100))[sources] + random.normal(size=(600, 100))).add_prefix("x")
    dataset = write(tmp_path, table.assign(patient=sources), labels_for(sources, random), group="patient")
    sweep = sweep_on(dataset, epsilon=0.2, method="forward", model="mlp", train={"epochs": 1})
    # Other patients say nothing about these labels, and then the estimate is "no noise".
    assert run_here(sweep, tmp_path / "out").estimated_epsilon.item() == 0


def test_the_classifier_gives_its_methods_the_copies():
    random = np.random.default_rng(0)
    columns, sources = edited_texts("typo", 40, random)
    groups = []

    class Watching(lnray.Method):
        def fit_tasks(self, learner, tasks):
            groups.append(tasks[0].groups)
            return learner.fit(tasks, self)

    lnray.Classifier(Watching, KNeighborsClassifier(1)).fit(pd.DataFrame(columns), labels_for(sources, random))
    assert groups[0].tolist() == sources.tolist()


def test_a_trial_gets_a_new_id_when_other_copies_are_found(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    columns, sources = edited_texts("typo", 40, random)
    sweep = sweep_on(write(tmp_path, columns, labels_for(sources, random), text_size=2))
    ids = [set(plan_of(sweep).trials) for _ in range(2)]
    monkeypatch.setattr("lnray.data.splits.choosing.find_copies", lambda *parts, labels: sources // 2)
    assert ids[0] == ids[1] != set(plan_of(sweep).trials)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["noisy-ag-news", "labelme", "cifar10-jpeg"])
def test_under_one_in_a_hundred_real_rows_is_joined(folder):
    files = {"path": reference(f"data/{folder}/train.parquet")}
    if folder != "labelme":
        files["test_path"] = reference(f"data/{folder}/test.parquet")
    copies = copies_in({"name": "table" if "news" in folder else "images", **files})
    assert np.mean(np.bincount(copies)[copies] > 1) < 0.01
