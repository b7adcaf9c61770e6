"""The pretrained encoder of text: who gets it, what it gives, and what happens without it."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import lnray
from diagnosis_fixtures import small_forest  # noqa: F401
from lnray.cli import app
from lnray.data.all_rows import all_rows
from lnray.data.encoder import Encoder
from lnray.data.tables import default_text, text, text_network
from lnray.data.tables.text_network import ENGLISH, MULTILINGUAL, network_for
from lnray.review.arguments import DiagnoseArguments

VERDICTS = {"good": ["superb", "lovely", "great", "delicious", "fine"], "bad": ["awful", "foul", "poor", "vile", "sad"]}
DISHES = ["soup", "fish", "cake", "wine", "bread", "salad"]
REVIEWS = pd.DataFrame(
    [(f"the {dish} was {word}", label) for label, words in VERDICTS.items() for word in words for dish in DISHES],
    columns=["text", "label"],
)
NEW_WORDS = pd.DataFrame({"text": ["an excellent meal", "a terrible meal", "I loved it", "disgusting, never again"]})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path / "data"))
    monkeypatch.delenv(default_text.ENCODER_VARIABLE)
    REVIEWS.to_csv("reviews.csv", index=False)


@pytest.fixture
def encoded_texts(monkeypatch):
    """Puts a stand-in in the network's place, and gives the texts that it is asked about."""
    asked = []

    def encode(texts):
        asked.extend(texts)
        return np.array([np.random.default_rng(list(one.encode())).normal(size=5) for one in texts], np.float32)

    monkeypatch.setattr(text, "load_network", lambda name: SimpleNamespace(encode=encode))
    return asked


@pytest.fixture(scope="module")
def network():
    try:
        text_network._file_of(ENGLISH, "model.safetensors")
    except Exception as error:
        pytest.skip(f"{ENGLISH.name} cannot be downloaded: {error}")
    return text_network.load_network(ENGLISH.name)


def diagnosed_rows(dataset="reviews.csv"):
    return all_rows(DiagnoseArguments(dataset, Path("out")).resolve_dataset())


def test_a_diagnosis_gets_the_network_beside_the_counts_and_asks_about_each_text_once(encoded_texts):
    counts = diagnosed_rows("{path: reviews.csv, text_encoder: tfidf}").inputs
    assert not encoded_texts
    rows = diagnosed_rows()
    np.testing.assert_array_equal(rows.inputs[:, :-5], counts[:, 1:])  # the first is the same in all
    assert rows.inputs[:, -5:].var(axis=0).sum() == pytest.approx(1.5**2 * counts.var(axis=0).sum(), rel=1e-3)
    assert ENGLISH.name in rows.notes[-1]
    np.testing.assert_array_equal(diagnosed_rows().inputs, rows.inputs)
    assert sorted(encoded_texts) == sorted(REVIEWS.text)


def test_a_sweep_and_raw_features_do_without_the_network(encoded_texts):
    lnray.load_dataset("table", path="reviews.csv")
    assert CliRunner().invoke(app, ["diagnose", "reviews.csv", "--features", "raw"]).exit_code == 0
    assert not encoded_texts


def test_too_much_text_gets_the_counts_whatever_is_cached(encoded_texts, monkeypatch):
    monkeypatch.setattr(default_text, "MOST_TOKENS", 100)
    before = diagnosed_rows()
    assert "word counts alone, since a pretrained encoder would take" in before.notes[-1]
    assert not encoded_texts
    insisted = diagnosed_rows("{path: reviews.csv, text_encoder: pretrained}")
    assert insisted.inputs.shape[1] == before.inputs.shape[1] + 4
    np.testing.assert_array_equal(diagnosed_rows().inputs, before.inputs)


def test_a_network_that_cannot_be_loaded_is_a_warning_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(text, "load_network", text_network.load_network.__wrapped__)
    monkeypatch.setattr(text_network, "_file_of", lambda network, name: "reviews.csv")  # a damaged file
    with pytest.warns(UserWarning, match="word counts alone, since the text encoder .* could not be loaded"):
        assert lnray.Classifier("ce", train={"steps": 1}).fit(REVIEWS[["text"]], REVIEWS.label).predict(NEW_WORDS).size
    with pytest.raises(lnray.InputError, match="could not be loaded"):
        lnray.load_dataset("table", path="reviews.csv", text_encoder="pretrained")


@pytest.mark.slow
def test_a_hub_that_refuses_is_asked_once_and_the_diagnosis_goes_on(tmp_path):
    with socket.socket() as closed_door:
        closed_door.bind(("127.0.0.1", 0))  # it does not listen
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed_door.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-m", "lnray", "diagnose", "reviews.csv"]
        environment = os.environ | hub | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "Warning: text is judged by its word counts alone" in done.stdout
    assert "Retry" not in done.stderr


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["It’s fine — really 🙂", "chest pain"], ENGLISH),
        (["a café", *["a tea room"] * 5], ENGLISH),
        (["Das Essen war gut", "Die Suppe war köstlich"], MULTILINGUAL),
        (["很好吃"], MULTILINGUAL),
    ],
)
def test_the_letters_choose_the_network(texts, expected):
    assert network_for(texts) == expected


def plain_bert(tokens):
    """Run the published weights through torch's own transformer."""
    weights = load_file(text_network._file_of(ENGLISH, "model.safetensors"))
    layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", layer_norm_eps=1e-12).eval()
    names = {
        "self_attn.out_proj": "attention.output.dense",
        "norm1": "attention.output.LayerNorm",
        "linear1": "intermediate.dense",
        "linear2": "output.dense",
        "norm2": "output.LayerNorm",
    }
    words, places, kinds = (
        weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    norm = weights["embeddings.LayerNorm.weight"], weights["embeddings.LayerNorm.bias"]
    states = [torch.layer_norm(words[ids] + places[: len(ids)] + kinds[0], (384,), *norm, 1e-12) for ids in tokens]
    for number in range(12):
        state = {}
        for part in ("weight", "bias"):
            roles = [
                weights[f"encoder.layer.{number}.attention.self.{role}.{part}"] for role in ("query", "key", "value")
            ]
            state[f"self_attn.in_proj_{part}"] = torch.cat(roles)
            state |= {
                f"{name}.{part}": weights[f"encoder.layer.{number}.{other}.{part}"] for name, other in names.items()
            }
        layer.load_state_dict(state)
        states = [layer(one).detach() for one in states]
    return torch.nn.functional.normalize(torch.stack([one.mean(dim=0) for one in states])).numpy()


@pytest.mark.slow
def test_the_rounded_network_gives_the_published_ones_vectors(network):
    texts = NEW_WORDS.text.tolist()
    expected = plain_bert([network._tokenizer.encode(f"query: {one}").ids for one in texts])
    vectors = network.encode(texts)
    assert (np.linalg.norm(vectors - expected, axis=1) < 0.1).all()  # two unlike texts are 0.4 to 0.7 apart
    np.testing.assert_array_equal(network.encode(texts[1:2]), vectors[1:2])


@pytest.mark.slow
def test_of_a_long_text_the_ends_count(network):
    start, end = "so it began " * 100, " and so it went" * 30
    plain, other_middle, other_end = network.encode(
        [start + "ash " * 9_000 + end, start + "elm \ud800" + end, start + end + " awful"]
    )
    np.testing.assert_array_equal(plain, other_middle)
    assert not np.array_equal(plain, other_end)


@pytest.mark.slow
def test_stored_models_understand_words_that_they_never_saw(network):
    model = pickle.loads(pickle.dumps(lnray.Classifier("ce").fit(REVIEWS[["text"]], REVIEWS.label)))
    files = set(Path("data").rglob("*"))
    assert model.predict(NEW_WORDS).tolist() == ["good", "bad", "good", "bad"]
    assert set(Path("data").rglob("*")) == files

    data = lnray.load_dataset("table", path="reviews.csv", text_encoder="pretrained")
    restored = Encoder.from_bytes(data.encoder.to_bytes())
    np.testing.assert_allclose(restored(REVIEWS.iloc[data.test.index]), data.test.inputs, atol=1e-6)
