"""The steps from inputs and noisy labels to a fit. A sweep's trials and `Classifier` both take them, in this order.

1. `obstacle` says whether the method and the model can take the data at all.
2. `inputs.inputs_and_scaling` puts the inputs in the form that the model takes.
3. `make_task` joins those with the labels.
4. `compute_prerequisite` does any work that the method needs first, such as a cross-validation.
5. `run_method` has the method fit the model.

`standalone.fit` takes them one after another, for one task. A sweep plans step 1, takes step 2 in the launcher, and
takes the others on its workers, for a pack of tasks at a time.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from lnray.data.samples import Description
from lnray.features import FEATURES, encoder_for
from lnray.features.base import FeatureSource
from lnray.features.direct import Raw
from lnray.train.choices import input_obstacle, takes_pixels
from lnray.train.fit import Fit
from lnray.train.held_out_predictions import OnHeldOutPredictions
from lnray.train.models import MODELS
from lnray.train.options import Train
from lnray.train.protocols.learner import Learner, check_fits
from lnray.train.protocols.method import Method, Prerequisite
from lnray.train.protocols.model import Model
from lnray.train.task import Task, seeded_for


def obstacle(method: Method, learner: Learner, data: Description, *, has_synthetic_noise: bool) -> str | None:
    """Return why the method cannot train the learner's model on this data, or None if it can."""
    model = learner.model
    features = model.input_features() if model else None
    return (
        method.data_obstacle(data, synthetic=has_synthetic_noise)
        or input_obstacle(data, model, features, *_features_asked_for(method, data).values())
        or learner.obstacle(method)
    )


def make_task(
    inputs: Mapping[str, np.ndarray], labels: np.ndarray, classes: int, seed: int, options: Train | None, **fields: Any
) -> Task:
    """Return the task that a method starts from. `fields` are any further ones of `Task`."""
    class_weights = options.class_weights_for(labels, classes) if options else None
    return Task(inputs, classes, labels.copy(), seed, class_weights=class_weights, **fields)


def prerequisites_in_sweep(method: Method, model: Model | None, data: Description) -> dict[str, Prerequisite]:
    """Return a method's prerequisites. Any that wants features, and would get pixels, gets the model's predictions."""
    prerequisites = dict(method.prerequisites())
    if model is None or model.input_features() or not takes_pixels(model, data):
        return prerequisites
    with_features = prerequisite_models(method, model, data)
    for name, prerequisite in prerequisites.items():
        if prerequisite.wants_features and not prerequisite.uses_model and name not in with_features:
            prerequisites[name] = OnHeldOutPredictions(work=prerequisite)
    return prerequisites


def prerequisite_models(
    method: Method, model: Model | None, data: Description, *, takes_any_help: bool = False
) -> dict[str, Model]:
    """For each prerequisite that looks at features of its own, return a model that takes those as its inputs.

    The other prerequisites look at the model's inputs. In a sweep, one that `wants_features` gets only those that the
    model knows too, so that methods are compared fairly. `Classifier` wants the best model, and `takes_any_help`.
    """
    asked_for = _features_asked_for(method, data)
    models = {}
    for name, prerequisite in method.prerequisites().items():
        features = asked_for.get(name)
        if features is None and prerequisite.wants_features:
            features = _features_for_pixels(model, data, takes_any_help)
        if features is not None:
            models[name] = _probe().model_copy(update={"features": features})
    return models


def has_outside_knowledge(method: Method, model: Model | None, data: Description) -> bool:
    """Return whether a method in a sweep knows more than its model does, such as another network's features."""
    if method.outside_knowledge:
        return True
    models_sources = [model.input_features(), model.pretrained_features(data)] if model else []
    known_to_model = [source.vectors_spec() for source in models_sources if source]
    for source in _features_asked_for(method, data).values():
        if type(source) is not Raw and source.vectors_spec() not in known_to_model:
            return True
    return False


def _features_asked_for(method: Method, data: Description) -> dict[str, FeatureSource]:
    """Return the feature source of each prerequisite that names one."""
    sources = {}
    for name, prerequisite in method.prerequisites().items():
        if encoder := prerequisite.encoder(data):
            sources[name] = encoder if isinstance(encoder, FeatureSource) else FEATURES.resolve(encoder)
    return sources


def _features_for_pixels(model: Model | None, data: Description, takes_any_help: bool) -> FeatureSource | None:
    """Return the features that can stand in for a model's pixels, or None if its inputs are to stay."""
    if model is None or model.input_features():
        return None
    if not takes_any_help:
        return model.pretrained_features(data)
    encoder = encoder_for(data)
    return FEATURES.resolve(encoder) if encoder else None


@cache
def _probe() -> Model:
    """Return the probe on raw features."""
    return MODELS.resolve({"name": "probe", "features": "raw"})


def compute_prerequisite(
    prerequisite: Prerequisite, method: Method, learner: Learner, tasks: Sequence[Task]
) -> list[np.ndarray]:
    """Return the prerequisite's output for each task. A task that fails has the error in its notes."""
    if not tasks:
        return []
    with seeded_for(tasks, method, "method"):
        return prerequisite.compute(learner, tasks, method)


def run_method(method: Method, learner: Learner, tasks: Sequence[Task]) -> list[Fit]:
    """Return the method's fit for each task. A task that fails has the error in its notes."""
    if not tasks:
        return []
    with seeded_for(tasks, method, "method"):
        fits = method.fit_tasks(learner, tasks)
    learner.workspace.check_interrupt()
    check_fits(fits, tasks, f"{method.name}: fit_tasks")
    return fits
