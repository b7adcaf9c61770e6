"""In a sweep, a method knows only what its model knows, unless it asks for more and is marked."""

import numpy as np
import pytest

import lnray
from lnray.data.samples import Description
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.training import prerequisite_models
from support import plan_of, run_here

DIAGNOSING = ["relabel", "forward", "coteaching", "jocor"]
PRETRAINED = {"name": "timm", "model": "resnet18", "pretrained": True}
ON_HASHES = {"name": "probe", "features": "phash"}


def curve_of(method, model):
    grid = {"dataset": "cifar10", "noise": "uniform", "epsilon": 0.2, "method": method, "model": model}
    (trial,) = plan_of({"grid": grid}).trials.values()
    return trial.curve


def features_of_diagnosis(curve):
    (stand_in,) = curve.prerequisite_curves.values()
    return stand_in.model.input_features()


@pytest.mark.parametrize("method", DIAGNOSING)
def test_a_network_from_scratch_gets_no_help_unless_the_method_asks(method):
    alone, helped = curve_of(method, "resnet32"), curve_of({"name": method, "features": "phash"}, "resnet32")
    assert (features_of_diagnosis(alone), alone.has_outside_knowledge) == (None, False)
    assert (features_of_diagnosis(helped).name, helped.has_outside_knowledge) == ("phash", True)
    assert alone.id != helped.id
    assert alone.prerequisite_keys != helped.prerequisite_keys


@pytest.mark.parametrize(
    ("features", "model", "is_marked"),
    [("phash", ON_HASHES, False), ("dhash", ON_HASHES, True), ("raw", "resnet32", False)],
)
def test_only_features_that_the_model_lacks_are_marked(features, model, is_marked):
    curve = curve_of({"name": "relabel", "features": features}, model)
    assert (features_of_diagnosis(curve).name, curve.has_outside_knowledge) == (features, is_marked)


def test_a_method_that_is_told_the_noise_uses_no_features():
    told = {"name": "coteaching", "forget_rate": "true_rate", "features": "phash"}
    assert not curve_of(told, "resnet32").has_outside_knowledge


@pytest.mark.slow
def test_a_pretrained_model_lends_its_own_network():
    curve = curve_of("relabel", PRETRAINED)
    features = features_of_diagnosis(curve)
    assert (features.model, features.size, curve.has_outside_knowledge) == (curve.model.model, 32, False)


@pytest.mark.slow
def test_the_classifier_takes_any_help_on_photographs():
    photos = Description.of(np.zeros((4, 32, 32, 3), np.uint8), 2)
    models = prerequisite_models(METHODS.resolve("relabel"), MODELS.resolve("resnet32"), photos, takes_any_help=True)
    assert models["beliefs"].features.name == "resnet50"


def test_features_that_cannot_take_the_data_skip_the_cell():
    methods = ["ce", {"name": "relabel", "features": "phash"}]
    plan = plan_of({"grid": {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.2, "method": methods}})
    assert plan.skipped == {"phash takes only images": 1}


class Informed(lnray.Method):
    outside_knowledge = True

    def loss(self, batch, state):
        return -batch.log_p


@pytest.mark.slow
def test_the_results_mark_the_help_that_finds_the_flips(tmp_path):
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    np.savez(tmp_path / "photos.npz", x=random.integers(0, 256, (400, 20, 20, 3), np.uint8), y=labels)
    np.save(tmp_path / "telling.npy", np.eye(2)[labels] + random.normal(0, 0.1, (400, 2)))
    helped = {"name": "relabel", "features": {"name": "file", "path": tmp_path / "telling.npy"}}
    grid = {
        "dataset": {"name": "arrays", "path": tmp_path / "photos.npz"},
        "noise": "uniform",
        "epsilon": 0.2,
        "method": ["relabel", helped, Informed],
        "model": {"name": "mlp", "hidden": []},
    }
    results = run_here({"grid": grid, "train": {"epochs": 1, "backend": "torch"}}, tmp_path / "out")
    assert results.outside_knowledge.tolist() == [False, True, True]
    assert results.detection_auroc[0] < 0.65
    assert results.detection_auroc[1] > 0.99


def bars_in_speckle(count):
    """A short bar, upright or flat, anywhere in the image: plain to a convolution, and not to the pixels' distances."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    images = random.integers(0, 128, (count, 16, 16, 3), np.uint8)
    for image, label, (top, left) in zip(images, labels, random.integers(0, 12, (count, 2)), strict=True):
        height, width = (4, 1) if label else (1, 4)
        image[top : top + height, left : left + width] = 255
    return images, labels


@pytest.mark.slow
def test_a_network_from_scratch_estimates_the_noise_by_its_own_cross_validation(tmp_path):
    images, labels = bars_in_speckle(600)
    np.savez(tmp_path / "bars.npz", x=images, y=labels)
    grid = {
        "dataset": {"name": "arrays", "path": tmp_path / "bars.npz"},
        "noise": "uniform",
        "epsilon": [0, 0.2],
        "method": "forward",
        "model": {"name": "small_cnn", "width": 8},
    }
    results = run_here({"grid": grid, "train": {"epochs": 8, "batch_size": 32, "lr": 0.01}}, tmp_path / "out")
    assert not results.outside_knowledge.any()
    assert results.estimated_epsilon.tolist() == pytest.approx(results.realized_epsilon.tolist(), abs=0.05)


def test_methods_share_that_cross_validation_and_the_pixels_are_another_trial():
    forward, coteaching = curve_of("forward", "resnet32"), curve_of("coteaching", "resnet32")
    assert forward.prerequisite_keys == coteaching.prerequisite_keys
    assert forward.prerequisite_keys != curve_of("forward", "resnet18").prerequisite_keys
    assert "_folds" in forward.spec["method"]
    assert "_folds" not in curve_of({"name": "forward", "features": "raw"}, "resnet32").spec["method"]
