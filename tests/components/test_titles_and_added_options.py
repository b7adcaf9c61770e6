"""Neither a title nor an option that was added later moves the id of a stored result."""

import pytest

import lnray
from lnray.components import added_option
from lnray.data import DATASETS
from lnray.features import FEATURES
from lnray.noise import NOISES
from lnray.train.methods import METHODS
from lnray.train.models import MODELS

OWN = """
import lnray

class WithField(lnray.Noise):
    title: str = "mine"
    def rule(self, scores, setting): ...

class WithProperty(lnray.Noise):
    @property
    def title(self): return "mine"
    def rule(self, scores, setting): ...

def plain(logits, labels): ...
def with_parameter(logits, labels, title="mine"): ...
def with_keywords(logits, labels, **options): ...
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path


@pytest.mark.parametrize(
    ("registry", "name"),
    [
        (DATASETS, "digits"),
        (FEATURES, "raw"),
        (NOISES, "gap_max"),
        (METHODS, "gce"),
        (MODELS, "mlp"),
        (NOISES, "own.py:WithProperty"),
        (METHODS, "own.py:plain"),
    ],
)
def test_a_title_changes_neither_spec_nor_variant(registry, name, folder):
    plain = registry.resolve(name, folder)
    titled = registry.resolve({"name": name, "title": "Ours,\n 50% <b>"}, folder)
    assert (plain.given_title, titled.given_title) == (None, "Ours, 50% <b>")
    assert titled.spec() == plain.spec()
    assert titled.changes() == {}


@pytest.mark.parametrize(
    ("registry", "name"), [(NOISES, "WithField"), (METHODS, "with_parameter"), (METHODS, "with_keywords")]
)
def test_a_users_own_title_option_stays_an_option(registry, name, folder):
    component = registry.resolve({"name": f"own.py:{name}", "title": "other"}, folder)
    assert component.spec()["title"] == "other"
    assert component.given_title is None


@pytest.mark.parametrize("title", [" ", ["a"], False])
def test_a_title_that_is_no_text_is_refused(title):
    with pytest.raises(lnray.InputError, match="uniform: title: expected text"):
        NOISES.resolve({"name": "uniform", "title": title})


def test_an_added_option_is_in_the_spec_only_away_from_its_default():
    class Later(NOISES.builtin("uniform")):
        columns: tuple[str, ...] = added_option(())

    class OtherDefault(Later):
        columns: tuple[str, ...] = ("a",)

    assert "columns" not in Later.parse({"columns": []}).spec()
    assert Later.parse({"columns": ["a"]}).spec()["columns"] == ["a"]
    assert OtherDefault().spec()["columns"] == ["a"]
