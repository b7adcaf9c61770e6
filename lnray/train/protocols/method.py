"""`Method`, a way to learn from noisy labels, and `Prerequisite`, the work that methods share."""

from __future__ import annotations

import dis
import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from lnray.components import Component, Options
from lnray.components.usercode.loading import class_fingerprint
from lnray.data.samples import Description
from lnray.features.base import FeatureSource
from lnray.lazy_torch import torch
from lnray.train.fit import Fit
from lnray.train.protocols.batch import Batch, State
from lnray.train.protocols.demand import Demand
from lnray.train.protocols.run import Run
from lnray.train.task import Task

if TYPE_CHECKING:
    from torch import Tensor, nn

_METHOD_ARGUMENT = 3
"""The position of `method` in `Prerequisite.compute(self, learner, tasks, method)`."""


class Fitter(Protocol):
    """All that a method knows of its `Learner`."""

    def fit(self, tasks: Sequence[Task], method: Method) -> list[Fit]:
        """Return a fit for each task, trained with the method's loss."""


class Method(Component):
    """A way to learn from noisy labels.

    A subclass defines `loss`, or `fit_tasks`, or both. Its options are annotated class attributes, which pydantic
    checks. For a loss that remembers nothing, a plain function `loss(logits, labels)` will do in place of a class.

    A method is called for many trials at once. A *member* is one of the networks that train together. Every tensor
    has a leading member axis, and no member may depend on another trial's. An exception fails all the trials that
    train together; `--set resources.pack=1` finds the one that causes it.

    Attributes
    ----------
    networks : int, default=1
        The number of networks for each trial. They have different weights and the same batches, and their metrics are
        averaged.
    views : int or tuple of str, default=1
        The augmentations of each batch, which the loss gets as `batch.views`. A count asks for so many draws of
        `train.augment`, and without that there is one view. Names, as in `("crop", "strong")`, ask for a view of each,
        whatever `train.augment` is. They are "none", "crop" and "strong". Where the inputs are no images, each named
        view is the plain input.
    sums_logits : bool, default=False
        Whether a trial's networks are scored as one classifier, by the sum of their logits.
    told_noise : bool, default=False
        Whether the method uses facts about the noise that a practitioner would not have. Reading `run.epsilon` or
        `run.transition`, or calling `task.ask_noise`, marks a trial anyway; set this if it knows them another way.
    outside_knowledge : bool, default=False
        Whether the method uses knowledge that its model lacks, such as a pretrained network of its own. Tables then
        mark it. A prerequisite's `encoder` marks a trial anyway.
    search_space : dict, default={}
        The distributions that `tune` draws the options from, where the sweep gives them no value. They are written as
        in a sweep file: `{"q": {"uniform": [0.4, 1]}}`.
    trains_model : bool, default=True
        Whether the method fits a model at all. If not, the model and the `train` options don't matter to its trials.

    Examples
    --------
    This method learns how much to trust each sample:

    >>> import torch
    >>> import lnray
    >>> class Trust(lnray.Method):
    ...     rate: float = 10.0
    ...     def start(self, run):
    ...         return {"trust": torch.nn.Parameter(torch.zeros(run.members, run.samples, device=run.device))}
    ...     def parameter_optimizer(self, parameters):
    ...         return torch.optim.SGD(parameters.values(), lr=self.rate)
    ...     def loss(self, batch, state):
    ...         trust = state["trust"].gather(1, batch.index).sigmoid()
    ...         return -trust * batch.log_p - trust.log()
    >>> classifier = lnray.Classifier(Trust(rate=5), model="mlp", train={"epochs": 20, "backend": "torch"})
    >>> classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[0], [3]])
    array([0, 1])
    """

    networks: ClassVar[int] = 1
    views: ClassVar[int | tuple[str, ...]] = 1
    sums_logits: ClassVar[bool] = False
    told_noise: ClassVar[bool] = False
    outside_knowledge: ClassVar[bool] = False
    search_space: ClassVar[dict[str, Any]] = {}
    trains_model: ClassVar[bool] = True

    def loss(self, batch: Batch, state: State) -> Tensor:
        """Return each sample's loss. By default, that is the cross-entropy.

        Each member minimises the mean of its losses, over `batch.selected` if that is set, and weighted by the class
        weights if there are any. No member's loss may depend on another trial's.

        Parameters
        ----------
        batch : Batch
            The step's samples, and the networks' predictions for them.
        state : dict of str to Tensor
            What `start` returned. Change its tensors in place.

        Returns
        -------
        Tensor of shape (members, samples)
            The losses, with gradient.

        Notes
        -----
        For the fused backend, lnray traces the loss on a few batches and compiles it. After that its Python runs no
        more, so to see its prints at every step, set `train.backend` to "torch".

        Examples
        --------
        >>> import lnray
        >>> class Focal(lnray.Method):
        ...     gamma: float = 2.0
        ...     def loss(self, batch, state):
        ...         return -((1 - batch.log_p.exp()) ** self.gamma) * batch.log_p
        >>> classifier = lnray.Classifier(Focal, model="mlp", train={"epochs": 1, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        """
        return -batch.log_p

    def start(self, run: Run) -> State:
        """Return the state: the tensors that the method keeps from step to step. By default there are none.

        Checkpoints keep the state, and an `nn.Parameter` in it is trained. If such a parameter lacks the member axis,
        the trials train one at a time.

        Parameters
        ----------
        run : Run
            The sizes and the device of the training that is about to begin.

        Returns
        -------
        dict of str to Tensor
            The state, which `begin_epoch` and `loss` are given.

        Examples
        --------
        >>> import torch
        >>> import lnray
        >>> class CountVisits(lnray.Method):
        ...     def start(self, run):
        ...         return {"visits": torch.zeros(run.members, run.samples, device=run.device)}
        ...     def loss(self, batch, state):
        ...         state["visits"].scatter_add_(1, batch.index, torch.ones_like(batch.log_p))
        ...         print(state["visits"].tolist())
        ...         return -batch.log_p
        >>> classifier = lnray.Classifier(CountVisits, model="mlp", train={"epochs": 2, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        [[1.0, 1.0, 1.0, 1.0]]
        [[2.0, 2.0, 2.0, 2.0]]
        """
        return {}

    def parameter_optimizer(self, parameters: Mapping[str, nn.Parameter]) -> torch.optim.Optimizer | None:
        """Return an optimiser for the parameters in the state. By default there is none.

        Parameters that have no optimiser of their own share the networks' settings and schedule. The fused backend
        compiles a plain SGD or Adam.

        Parameters
        ----------
        parameters : mapping of str to torch.nn.Parameter
            The entries of the state that are trained.

        Returns
        -------
        torch.optim.Optimizer or None
            An optimiser for some or all of them.

        Examples
        --------
        >>> import torch
        >>> import lnray
        >>> class LearntScale(lnray.Method):
        ...     def start(self, run):
        ...         return {"log_scale": torch.nn.Parameter(torch.zeros(run.members, 1, device=run.device))}
        ...     def parameter_optimizer(self, parameters):
        ...         return torch.optim.SGD(parameters.values(), lr=0.1)
        ...     def loss(self, batch, state):
        ...         return -batch.log_p / state["log_scale"].exp() + state["log_scale"]
        >>> classifier = lnray.Classifier(LearntScale, model="mlp", train={"epochs": 1, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        """
        return None

    def begin_epoch(self, run: Run, epoch: int, state: State) -> None:
        """Prepare an epoch, before its first step. By default nothing happens.

        This is the place to draw the epoch's random numbers with `run.draw`, and to look at the whole training split
        with `run.predict`.

        Parameters
        ----------
        run : Run
            The training under way.
        epoch : int
            The epoch that begins, counted from 0.
        state : dict of str to Tensor
            The method's state. Entries may be added or replaced here.

        Examples
        --------
        >>> import lnray
        >>> class Announce(lnray.Method):
        ...     def begin_epoch(self, run, epoch, state):
        ...         print(f"epoch {epoch + 1} of {run.epochs}")
        ...     def loss(self, batch, state):
        ...         return -batch.log_p
        >>> classifier = lnray.Classifier(Announce, model="mlp", train={"epochs": 2, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        epoch 1 of 2
        epoch 2 of 2
        """

    def suspicion(self, run: Run, state: State) -> Tensor | None:
        """Return a score for each training label, higher for those that look wrong. It is asked after the last epoch.

        The results score it against the true flips, as `detection_ap` and `detection_auroc`, so only its order counts.
        A method with stages may instead set `Fit.suspicion` in `fit_tasks`.

        Parameters
        ----------
        run : Run
            The training that has just ended.
        state : dict of str to Tensor
            The method's state.

        Returns
        -------
        Tensor of shape (members, n), or None
            The scores, which are averaged over a trial's networks. None, the default, stands for 1 - p(given label).

        Examples
        --------
        This method suspects the labels that had the largest losses over all epochs:

        >>> import torch
        >>> import lnray
        >>> class TotalLoss(lnray.Method):
        ...     def start(self, run):
        ...         return {"total": torch.zeros(run.members, run.samples, device=run.device)}
        ...     def loss(self, batch, state):
        ...         state["total"].scatter_add_(1, batch.index, -batch.log_p.detach())
        ...         return -batch.log_p
        ...     def suspicion(self, run, state):
        ...         return state["total"]
        >>> grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.2, "method": TotalLoss}
        >>> sweep = {"grid": grid, "train": {"epochs": 20, "backend": "torch"}}
        >>> lnray.run(sweep, "total-loss", in_process=True, quiet=True).detection_auroc.item() > 0.8
        True
        """
        return None

    def fit_tasks(self, learner: Fitter, tasks: Sequence[Task]) -> list[Fit]:
        """Decide what is fitted, and return each trial's final fit. By default, each task is fitted once.

        Define it for a method with several stages. Each call of `learner.fit` trains with the method's `loss`, and
        checkpoints cover all the stages. A method that defines nothing else works with any model, also with one that
        has no gradients.

        Parameters
        ----------
        learner : Learner
            Fits the trials' model.
        tasks : sequence of Task
            The inputs and noisy labels of each trial in the pack.

        Returns
        -------
        list of Fit
            One fit for each task, in the same order.

        Examples
        --------
        This method drops the samples that a first model disagrees with:

        >>> import lnray
        >>> class Refit(lnray.Method):
        ...     def fit_tasks(self, learner, tasks):
        ...         first_fits = learner.fit([task.but(role="first") for task in tasks], self)
        ...         pruned = []
        ...         for task, fit in zip(tasks, first_fits):
        ...             agrees = fit.probabilities("train").argmax(axis=1) == task.labels
        ...             pruned.append(task.but(subset=agrees))
        ...         return learner.fit(pruned, self)
        >>> classifier = lnray.Classifier(Refit, model="mlp", train={"epochs": 5, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        """
        return learner.fit(tasks, self)

    def prerequisites(self) -> Mapping[str, Prerequisite]:
        """Return the shared work that must be done before the method starts. By default there is none.

        Returns
        -------
        mapping of str to Prerequisite
            The work, by names of the method's choice. `task.prerequisites` and `run.prerequisite` have the outputs
            under the same names.

        Examples
        --------
        >>> import numpy as np
        >>> import lnray
        >>> class Counts(lnray.Prerequisite):
        ...     def compute(self, learner, tasks, method):
        ...         return [np.bincount(task.labels) for task in tasks]
        >>> class Balanced(lnray.Method):
        ...     def prerequisites(self):
        ...         return {"counts": Counts()}
        ...     def fit_tasks(self, learner, tasks):
        ...         weighted = [task.but(class_weights=1 / task.prerequisites["counts"]) for task in tasks]
        ...         return learner.fit(weighted, self)
        >>> classifier = lnray.Classifier(Balanced, model="mlp", train={"epochs": 1, "backend": "torch"})
        >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        """
        return {}

    def data_obstacle(self, data: Description, *, synthetic: bool) -> str | None:
        """Return why the method cannot run on a dataset. A sweep then skips the cell, with that reason.

        Parameters
        ----------
        data : Description
            The dataset's `kind`, and its numbers of `classes` and `rows`, and the `width` of its inputs.
        synthetic : bool
            Whether the noise follows a known rule.

        Returns
        -------
        str or None
            The reason, or None if the method can run, as by default.

        Examples
        --------
        >>> import lnray
        >>> class Binary(lnray.Method):
        ...     def data_obstacle(self, data, *, synthetic):
        ...         return None if data.classes == 2 else "Binary needs two classes"
        ...     def loss(self, batch, state):
        ...         return -batch.log_p
        >>> lnray.Classifier(Binary).fit([[0], [1], [2]], [0, 1, 2])
        Traceback (most recent call last):
        lnray.errors.InputError: Binary needs two classes
        """
        return None

    @property
    def needs_gradients(self) -> bool:
        """Whether the method works only with torch networks.

        Returns
        -------
        bool
            True if it defines `loss`, `start`, `begin_epoch` or `suspicion`, or has several networks. Otherwise each
            of its fits is an ordinary one, which any classifier can do in its own way.

        Examples
        --------
        >>> import lnray
        >>> class AbsoluteError(lnray.Method):
        ...     def loss(self, batch, state):
        ...         return 1 - batch.log_p.exp()
        >>> AbsoluteError().needs_gradients
        True
        """
        if self.networks > 1:
            return True
        return any(_overrides(type(self), hook) for hook in ("loss", "start", "begin_epoch", "suspicion"))

    # lnray calls the rest. A method's author has no need to call or define them.

    @classmethod
    def undefined(cls) -> list[str]:
        """Return the names that a subclass has yet to define before it can be used."""
        missing = super().undefined()
        if not any(_overrides(cls, hook) for hook in ("loss", "fit_tasks", "suspicion")):
            missing.insert(0, "loss")
        return missing

    @property
    def may_draw_globally(self) -> bool:
        """Whether the method's code may call the likes of `torch.randn`. The built-in methods never do."""
        return not self.is_built_in

    def loss_of_one_trial(self, batch: Batch, state: State) -> Tensor:
        """Return what the fused backend traces: `loss`, without whatever only keeps a pack's trials apart."""
        return self.loss(batch, state)


def _overrides(method_class: type[Method], hook: str) -> bool:
    """Return whether a class has a version of one of `Method`'s functions that is not the default."""
    return getattr(method_class, hook) is not getattr(Method, hook)


class Prerequisite(Options):
    """Work on a trial's noisy labels that is done once, before training, for all methods that ask for the same.

    A subclass defines `compute`, and its options are annotated class attributes. A method names it in
    `Method.prerequisites`, and finds its output in `task.prerequisites` or `run.prerequisite`. In a sweep it runs as a
    job of its own, and its array is kept in the results folder.

    Attributes
    ----------
    plural : str, default="prerequisites"
        What a sweep's progress line calls these jobs.
    uses_model : bool, default=True
        Whether `compute` fits the trial's model. If not, trials with different models share the output too, and the
        learner that it is given cannot fit.
    wants_features : bool, default=False
        Whether the work, if it has no `encoder`, would rather see features than pixels. In a sweep it then gets those
        of a pretrained model's own network, or the cross-validated log probabilities of a network that is not
        pretrained. Under `Classifier` it gets a pretrained encoder's.

    Examples
    --------
    >>> import numpy as np
    >>> import lnray
    >>> class Counts(lnray.Prerequisite):
    ...     plural = "counts of labels"
    ...     uses_model = False
    ...     def compute(self, learner, tasks, method):
    ...         return [np.bincount(task.labels) for task in tasks]
    >>> class ShowCounts(lnray.Method):
    ...     def prerequisites(self):
    ...         return {"counts": Counts()}
    ...     def fit_tasks(self, learner, tasks):
    ...         print(tasks[0].prerequisites["counts"])
    ...         return learner.fit(tasks, self)
    >>> classifier = lnray.Classifier(ShowCounts, model="mlp", train={"epochs": 1, "backend": "torch"})
    >>> _ = classifier.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    [2 2]
    """

    plural: ClassVar[str] = "prerequisites"
    uses_model: ClassVar[bool] = True
    wants_features: ClassVar[bool] = False

    @abstractmethod
    def compute(self, learner: Fitter, tasks: Sequence[Task], method: Method) -> list[np.ndarray]:
        """Do the work, and return an array for each task.

        Parameters
        ----------
        learner : Learner
            Fits the trials' model, if `uses_model`.
        tasks : sequence of Task
            The inputs and noisy labels of each trial in the pack.
        method : Method
            One of the methods that asked. Different methods share the output only if `compute` never touches this
            argument.

        Returns
        -------
        list of ndarray
            One array of any shape for each task, in the same order.

        Examples
        --------
        >>> import numpy as np
        >>> import lnray
        >>> class Counts(lnray.Prerequisite):
        ...     def compute(self, learner, tasks, method):
        ...         return [np.bincount(task.labels) for task in tasks]
        >>> task = lnray.Task({"train": np.zeros((3, 1))}, classes=2, labels=np.array([0, 1, 1]), seed=0)
        >>> Counts().compute(None, [task], None)
        [array([1, 2])]
        """

    @property
    def fits(self) -> int:
        """The number of models that `compute` fits for each task, by which a sweep judges its cost.

        Returns
        -------
        int
            By default 1.

        Examples
        --------
        >>> import lnray
        >>> class Bagging(lnray.Prerequisite):
        ...     bags: int = 10
        ...     @property
        ...     def fits(self):
        ...         return self.bags
        """
        return 1

    def demand(self, data: Description) -> Demand:
        """Return what the work asks of a machine. It is asked only if the work does not use the model.

        Parameters
        ----------
        data : Description
            The dataset's `kind`, and its numbers of `classes` and `rows`, and the `width` of its inputs.

        Returns
        -------
        Demand
            By default one core for a second, in a pack of its own.

        Examples
        --------
        >>> from dataclasses import replace
        >>> import lnray
        >>> class Neighbours(lnray.Prerequisite):
        ...     uses_model = False
        ...     def demand(self, data):
        ...         return replace(super().demand(data), seconds=1e-9 * data.rows**2 * data.width)
        """
        return Demand()

    def encoder(self, data: Description) -> dict[str, Any] | FeatureSource | None:
        """Return the feature source whose vectors the work should see, in place of the model's inputs.

        Features that the model lacks mark the trial `outside_knowledge`.

        Parameters
        ----------
        data : Description
            The dataset's `kind`, and its numbers of `classes` and `rows`, and the `width` of its inputs.

        Returns
        -------
        dict, FeatureSource or None
            A feature source, written as in a sweep file. With None, the default, the tasks have the model's inputs.

        Examples
        --------
        >>> import lnray
        >>> class Neighbours(lnray.Prerequisite):
        ...     def encoder(self, data):
        ...         return {"name": "resnet50"} if data.kind == "images" else None
        """
        return None

    def spec(self, method: Method) -> Any:
        """Return everything but the data and the model that can change the output. It goes into the job's id.

        By default that is the class's code and options, and the method's `revision`. `compute` may read any option of
        its `method`, and trains with that method's loss, so the whole method counts too unless `compute` never
        touches that argument.

        Parameters
        ----------
        method : Method
            The method that asks for the work.

        Returns
        -------
        object
            Plain values that JSON can hold. Methods for which these are equal share the output.

        Examples
        --------
        >>> import lnray
        >>> class SharedByAll(lnray.Prerequisite):
        ...     def spec(self, method):
        ...         return ["shared by all", 1]  # raise the number whenever `compute` changes
        """
        cls = type(self)
        parts = [cls.__qualname__, self.model_dump(mode="json"), method.revision, class_fingerprint(cls)]
        if _uses_argument(cls.compute, _METHOD_ARGUMENT):
            return [*parts, method.spec()]
        # The files and variables that the prerequisite reads are among the reads of the method that brings it.
        return [*parts, method.spec().get("_reads")]


def _uses_argument(function: Callable[..., Any], position: int) -> bool:
    """Return whether a function's body may touch its argument at this position, counted from 0."""
    code = inspect.unwrap(function).__code__
    if position >= code.co_argcount:  # it arrives in *args
        return True
    if "locals" in code.co_names or "vars" in code.co_names:
        return True
    argument = code.co_varnames[position]
    if argument in code.co_cellvars:  # an inner function uses it
        return True
    for instruction in dis.get_instructions(code):
        if "FAST" not in instruction.opname:  # only the likes of LOAD_FAST touch a local variable
            continue
        # From Python 3.13 on, one instruction may touch two variables.
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if argument in names:
            return True
    return False
