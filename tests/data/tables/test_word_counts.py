import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from lnray.data.tables import text, word_counts
from lnray.data.tables.word_counts import WORD, TfIdf

LETTERS = list("abcAB1_  ,-'\t\x00\x1cé’—İΣжあ字कि\u00a0🙂")


def random_texts(random, count):
    return np.array(["".join(random.choice(LETTERS, random.integers(60))) for _ in range(count)], object)


@pytest.mark.parametrize("seed", range(4))
def test_the_vectors_are_those_of_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(word_counts, "MAX_WORDS", 60)
    monkeypatch.setattr(word_counts, "_CHARACTERS_AT_ONCE", 1_000)
    random = np.random.default_rng(seed)
    train, new = random_texts(random, 120), np.append(random_texts(random, 30), ["", "?", "lone \ud800 aa"])
    library = TfidfVectorizer(token_pattern=WORD.pattern, sublinear_tf=True, max_features=60)
    _, _, directions = randomized_svd(library.fit_transform(train), 8, n_iter=4, random_state=0)

    encoder = TfIdf.model_validate_json(TfIdf.fit(train, 8).model_dump_json())
    assert encoder.vocabulary == library.get_feature_names_out().tolist()
    np.testing.assert_allclose(encoder.encode(new), library.transform(new) @ directions.T, atol=1e-6)
    assert not encoder.encode([""]).any()


def test_learning_quickly_takes_a_sample_and_no_direction_of_rounding_errors(monkeypatch):
    monkeypatch.setattr(text, "MOST_TEXTS", 30)
    distinct = np.array([f"word{row}" for row in range(90)], object)
    assert len(text.fit_text(distinct, "tfidf", 8, quickly=True).vocabulary) == 30
    assert len(text.fit_text(distinct, "tfidf", 8).vocabulary) == 90
    two_texts = np.resize(["the old ash tree", "an elm in the wind"], 30)
    assert text.fit_text(two_texts, "tfidf", 8, quickly=True).width == 2
