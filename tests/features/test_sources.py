import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import log_softmax

import lnray
from lnray.features import FEATURES
from lnray.features.cache import embed_cached
from lnray.features.hashes import vishash
from lnray.features.scores import from_centres
from support import reference

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)


def test_centres_leave_each_training_sample_out():
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [5, 9, 3])
    vectors, test = random.standard_normal((17, 4)) + labels[:, None], random.standard_normal((3, 4))
    scores = from_centres({"train": vectors, "test": test}, {"train": labels, "test": np.arange(3)}, 3)
    centres = np.array([vectors[labels == k].mean(axis=0) for k in range(3)])
    variance = ((vectors - centres[labels]) ** 2).sum() / ((17 - 3) * 4)

    def posterior(x, centres):
        return log_softmax(np.log([5 / 17, 9 / 17, 3 / 17]) - ((x - centres) ** 2).sum(axis=1) / (2 * variance))

    for row, x in enumerate(vectors):
        without = np.array([vectors[(labels == k) & (np.arange(17) != row)].mean(axis=0) for k in range(3)])
        np.testing.assert_allclose(scores["train"].log_posterior[row], posterior(x, without))
    np.testing.assert_allclose(scores["test"].log_posterior, [posterior(x, centres) for x in test])


@pytest.mark.parametrize("gap", [0.0, 1.0])
def test_classes_without_spread_give_finite_scores(gap):
    labels = np.array([0, 0, 1, 1, 2])
    scores = from_centres({"train": gap * labels[:, None]}, {"train": labels}, 3)["train"]
    assert np.isfinite(scores.log_posterior).all()


def test_vishash_matches_the_authors_signatures():
    saved = np.load(reference("reference/vishash.npz"))
    assert (vishash(saved["images"]) == saved["signatures"]).mean() >= 0.999


def test_vishash_of_flat_and_tiny_images():
    assert not vishash(np.full((1, 32, 32, 3), 200, np.uint8)).any()
    assert np.abs(vishash(IMAGES[:, :8, :20])).max() == 3


@pytest.mark.parametrize(
    ("name", "function"), [("phash", "phash"), ("dhash", "dhash"), ("whash", "whash"), ("ahash", "average_hash")]
)
def test_imagehash_sources_give_its_bits(name, function):
    import imagehash

    expected = getattr(imagehash, function)(Image.fromarray(IMAGES[3])).hash.ravel()
    assert (FEATURES.resolve(name).embed(IMAGES)[3] == expected).all()


def test_pretrained_features_are_timms_own():
    import timm

    source = FEATURES.resolve({"name": "timm", "model": "resnet18", "size": 64})
    assert source.spec()["model"] == "resnet18.a1_in1k"
    try:  # only timm's own failure to get the weights is a reason to skip
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    smooth = np.asarray(Image.fromarray(IMAGES[0, :4, :4]).resize((32, 32), Image.Resampling.BILINEAR))
    found = source.embed(smooth[None])[0]
    config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 64, 64), "crop_pct": 1.0}
    with torch.no_grad():
        expected = network(timm.data.create_transform(**config)(Image.fromarray(smooth))[None])[0]
    assert np.linalg.norm(found - expected.numpy()) < 0.1 * np.linalg.norm(expected)


@pytest.mark.slow
def test_mobilenet_gives_its_last_three_stages_whatever_else_is_in_the_batch():
    import timm

    source = FEATURES.resolve({"name": "mobilenet", "size": 32})
    try:
        network = timm.create_model(source.model, pretrained=True).eval()
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 32, 32), "crop_pct": 1.0}
    stages = []
    for stage in network.blocks[-3:]:
        stage.register_forward_hook(lambda module, inputs, output: stages.append(output[0].mean(dim=(1, 2))))
    with torch.no_grad():
        network(timm.data.create_transform(**config)(Image.fromarray(image))[None])
    expected = torch.cat([stage / stage.norm() for stage in stages]).numpy()
    np.testing.assert_allclose(source.embed(np.stack([255 - image, image]))[1], expected, atol=1e-4)


def test_features_are_cached_by_content_and_survive_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path))
    source, computed = FEATURES.resolve("vishash"), []

    embed = type(source).embed
    monkeypatch.setattr(type(source), "embed", lambda self, inputs: computed.append(len(inputs)) or embed(self, inputs))

    embed_cached(source, IMAGES[:8])
    assert (embed_cached(source, IMAGES[::-1]) == vishash(IMAGES[::-1])).all()
    embed_cached(source, IMAGES[3:])
    assert computed == [8, 4]
    for path in tmp_path.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert (embed_cached(source, IMAGES) == vishash(IMAGES)).all()
    embed_cached(FEATURES.resolve({"name": "vishash", "revision": 2}), IMAGES)
    assert computed == [8, 4, 12, 12]


@pytest.mark.parametrize("suffix", ["npy", "csv", "parquet"])
def test_file_features_follow_the_split(tmp_path, suffix):
    data, path = lnray.load_dataset("digits", validation_size=0.1), tmp_path / f"embeddings.{suffix}"
    frame = pd.DataFrame({"row": np.arange(1797.0), "other": 0.5})
    np.save(path, frame) if suffix == "npy" else getattr(frame, f"to_{suffix}")(path, index=False)
    vectors = FEATURES.resolve({"name": "file", "path": path}).vectors(data, embed_cached)
    assert all((vectors[name][:, 0] == split.index).all() for name, split in data.splits.items())


@pytest.mark.parametrize(
    ("dataset", "array", "kind", "message"),
    [
        ("digits", np.ones((1348, 3)), "embeddings", "has 1,348 rows, but the dataset has 1,797"),
        ("digits", np.full((1797, 3), np.nan), "embeddings", "NaN"),
        ("digits", np.ones((1797, 10)), "probabilities", "sum to 1"),
        ("digits", np.ones((1797, 2)) / 2, "probabilities", "each of 10 classes"),
        ("gaussian", np.ones((1000, 3)), "embeddings", "test_path"),
    ],
)
def test_file_features_that_do_not_fit_are_refused(tmp_path, dataset, array, kind, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(lnray.InputError, match=message):
        FEATURES.resolve({"name": "file", "path": tmp_path / "a.npy", "kind": kind}).scores(
            lnray.load_dataset(dataset), None
        )


def test_probabilities_with_zeros_send_flips_to_the_most_probable_class():
    labels = np.tile([0, 1, 2], 20)
    probabilities = np.array([[0.7, 0, 0.3], [0.4, 0.6, 0], [0, 0.1, 0.9]])[labels]
    for noise in ("class", "feature", "gap_max"):
        assert (lnray.add_noise(labels, noise, 1, probabilities=probabilities) == np.array([2, 0, 1])[labels]).all()


def test_a_probe_on_the_posterior_gets_the_class_probabilities():
    data, source = lnray.load_dataset("gaussian", classes=3, extent=2), FEATURES.resolve("posterior")
    expected = np.exp(log_softmax(-((data.test.inputs[:, None] - data.means) ** 2).sum(axis=2) / 2, axis=1))
    np.testing.assert_allclose(source.vectors(data, embed_cached)["test"], expected, rtol=1e-4)
    assert source.spec() == {"name": "posterior", "revision": 1}
