"""The feature source `trained`. It lies here because it is made of a model."""

from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from lnray.datasets.data import Data
from lnray.errors import InputError, within
from lnray.features.base import Embed
from lnray.features.fitted import FittedSource
from lnray.features.scores import Scores
from lnray.learners.base import Learner, Workspace
from lnray.learners.options import Train
from lnray.learners.task import Task, TrueNoise
from lnray.methods import METHODS
from lnray.models import MODELS
from lnray.models.base import Model
from lnray.models.inputs import model_inputs

_DEFAULT_MODEL = {"name": "mlp", "hidden": [64]}
_DEFAULT_RECIPE = {"epochs": 25}  # as for the authors of pmd, whose three types need a model that is still unsure


def _model(entry: Any, info: ValidationInfo) -> Model | None:
    return None if entry is None else MODELS.resolve(entry, (info.context or {})["base"])


class Trained(FittedSource):
    """The probabilities of a model that is fitted on the clean training labels."""

    model: Annotated[Model | None, PlainValidator(_model), PlainSerializer(lambda model: model and model.spec())] = None
    """Written as on the model axis. Default: an MLP with 64 hidden units, trained for 25 epochs."""
    train: dict[str, Any] = Field(default_factory=dict)
    """Training options, over the model's own. The sweep's `train` does not reach this model."""
    seed: NonNegativeInt = 0
    """Of the model's weights and batches. All of a curve's trials share the one model."""

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        with within("train"):
            options = self._options()
        if options.class_weights is not None:
            raise ValueError("train: this model takes no class_weights")
        if options.augment == "crop" and self._fitted_model().flattens_inputs:
            raise ValueError("train: augment: crop is for image networks")
        return self

    @property
    def accepts(self) -> tuple[str, ...]:  # type: ignore[override]
        model = self._fitted_model()
        features = model.input_features()
        return tuple(kind for kind in model.accepts if features is None or kind in features.accepts)

    def spec(self) -> dict[str, Any]:
        return super().spec() | {"model": self._fitted_model().spec(), "train": self._options().spec()}

    def _fitted_model(self) -> Model:
        return self.model or MODELS.resolve(_DEFAULT_MODEL)

    def _options(self) -> Train:
        recipe = self.model.recipe if self.model else _DEFAULT_RECIPE
        own_length = {"steps": None} if "epochs" in self.train else {}
        return Train.parse(recipe | own_length | self.train)

    def make_learner(self) -> Learner:
        return self._fitted_model().make_learner(self._options())

    def log_probabilities(self, data: Data, workspace: Workspace) -> dict[str, np.ndarray]:
        inputs = {name: split.inputs for name, split in data.splits.items()}
        no_noise = TrueNoise(0.0, np.eye(data.classes))
        task = Task(inputs, data.classes, data.train.labels.astype(np.int64), self.seed, no_noise, role="features")
        learner = self.make_learner()
        learner.workspace = workspace
        (fit,) = learner.fit([task], METHODS.resolve("ce"))
        if task.notes.error is not None:
            raise InputError(f"the model of the feature source {self.name} failed: {task.notes.error}")
        # Trees give probabilities of exactly 0, and the noise models need finite logarithms.
        lowest = np.log(np.finfo(np.float64).tiny)
        return {name: np.nan_to_num(fit.log_probabilities(name)[0], neginf=lowest) for name in inputs}

    def scores(self, data: Data, embed: Embed) -> Scores:
        """For use outside a sweep: the model is fitted here and now."""
        prepared = data.with_inputs(model_inputs(self._fitted_model(), data, embed))
        workspace = Workspace("cuda" if torch.cuda.is_available() else "cpu")
        return self.scores_from(self.log_probabilities(prepared, workspace), data)
