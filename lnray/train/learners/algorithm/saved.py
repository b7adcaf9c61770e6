"""Store a trained algorithm as named arrays, and restore it for predicting.

An algorithm that leaves predicting to its network is stored as any network is, and is restored without its code.
Any other is stored as two snapshots. "algorithm.task" has what `start` may ask about the task, and "algorithm.state"
has the network and the state. To restore those, `start` runs again, on inputs that are all 0.
"""

import json
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from lnray.errors import InputError, concerns_whole_pack
from lnray.train.fit import ALGORITHM_STATE, Fit, Weights
from lnray.train.learners.algorithm.snapshot import Originals, Snapshot, Unstorable
from lnray.train.learners.algorithm.trainer import AlgorithmTrainer
from lnray.train.learners.device_inputs import DeviceInputs
from lnray.train.learners.network_weights import CHANNELS
from lnray.train.models.mlp import Mlp
from lnray.train.process_settings import training_settings
from lnray.train.protocols.algorithm import Algorithm
from lnray.train.protocols.learner import Learner, Predict
from lnray.train.task import Task, TrueNoise

_TASK = "algorithm.task"
_CPU = torch.device("cpu")


class SavingTrainer(AlgorithmTrainer):
    """An algorithm's trainer whose weights are all that its `predict` needs."""

    def weights_of(self, position: int) -> Weights | None:
        """Return what a saved model needs: the network's weights, or a snapshot of all that predicts.

        The snapshot is for an algorithm that has its own `predict`, or has changed the network's layers. Return None if
        something cannot be stored.
        """
        has_plain_predict = type(self.algorithm).predict is Algorithm.predict
        if has_plain_predict and repr(self.network) == self.layers_as_built:
            return self._weights_of_network()
        try:
            state = _as_arrays(self.originals.snapshot(self.all_that_predicts()), ALGORITHM_STATE)
            task = _as_arrays(Originals(None, _CPU).snapshot(self._facts_of_task()), _TASK)
        except Unstorable as part:
            self.task.notes.notices.add(f"{self.algorithm.name} keeps {part}, which no saved model can hold")
            return None
        if self.inputs.images:
            task[CHANNELS] = torch.stack([self.inputs.mean, self.inputs.deviation]).cpu().numpy()
        return state | task

    def _weights_of_network(self) -> Weights | None:
        """Return the network's weights, flat as a stack's if the model stacks. Return None if they cannot be stored."""
        if isinstance(self.model, Mlp) and self.model.stacks:
            return {"weights": parameters_to_vector(self.network.parameters())[None].detach().cpu().numpy()}
        return super().weights_of(0)

    def _facts_of_task(self) -> dict[str, Any]:
        """Return the parts of the task that a saved algorithm needs to start again.

        The noise is there only if it was told.
        """
        task, noise = self.task, self.task.hidden_noise
        facts = {name: getattr(task, name) for name in ("labels", "seed", "role", "subset", "class_weights")}
        facts["prerequisites"] = dict(task.prerequisites)
        facts["noise"] = [noise.epsilon, noise.transition] if noise and self.run.told_noise else None
        return facts


def restore_algorithm(
    algorithm: Algorithm, learner: Learner, weights: Weights, shape: tuple[int, ...], classes: int
) -> Predict:
    """Return a function that predicts as the algorithm did. `shape` is that of one sample of the task's inputs."""
    device = torch.device(learner.workspace.device)
    channels = weights.get(CHANNELS)
    facts = Originals(None, _CPU).restore(_from_arrays(weights, _TASK))
    noise = facts.pop("noise")
    zeros = np.zeros((len(facts["labels"]), *shape), np.float32) if channels is None else _black(facts["labels"], shape)
    task = Task({"train": zeros}, classes, hidden_noise=noise and TrueNoise(*noise), **facts)

    inputs = DeviceInputs(task.inputs, device, channels)
    try:
        with training_settings(torch.get_num_threads()):
            trainer = AlgorithmTrainer(inputs, task, learner.model.without_pretraining(), algorithm, learner.options)
    except Exception as error:
        if concerns_whole_pack(error):
            raise
        raise InputError(f"{algorithm.name}: without the training inputs, start raised {error!r}") from error
    trainer.resume_from(_from_arrays(weights, ALGORITHM_STATE))

    def predict(new_inputs: np.ndarray) -> Fit:
        logits = trainer.logits_of(DeviceInputs({"train": new_inputs}, device, channels), "train")
        return Fit({"test": logits.cpu().numpy()})

    return predict


def _black(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a black image for each label. They take no memory, however many there are."""
    return np.broadcast_to(np.uint8(0), (len(labels), *shape))


def _as_arrays(snapshot: Snapshot, name: str) -> dict[str, np.ndarray]:
    """Return the table as the bytes of its JSON, under `name`, and the tensors under "name.0", "name.1" and so on."""
    arrays = {name: np.frombuffer(json.dumps(snapshot.entries).encode(), np.uint8)}
    for number, tensor in enumerate(snapshot.tensors):
        if tensor.dtype == torch.bfloat16:  # which NumPy lacks
            tensor = tensor.float()
        arrays[f"{name}.{number}"] = tensor.to_dense().cpu().numpy().copy()
    return arrays


def _from_arrays(arrays: Weights, name: str) -> Snapshot:
    """Rebuild the snapshot that is stored among the arrays under this name."""
    count = sum(key.startswith(f"{name}.") for key in arrays)
    tensors = [torch.tensor(arrays[f"{name}.{number}"]) for number in range(count)]
    return Snapshot(json.loads(arrays[name].tobytes()), tensors)
