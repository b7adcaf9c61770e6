"""The compiled program that trains networks for some epochs. docs/internals/compiled-losses.md has a sketch of it."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

from lnray.train.fused import layers, optimisers
from lnray.train.fused.generator.graph import StepGraph
from lnray.train.fused.generator.lowering import Lowering
from lnray.train.fused.generator.nodes import Node, NodeMemory
from lnray.train.fused.generator.passes import NetworkPasses
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.language.program import Kernel, Program
from lnray.train.fused.language.values import FLOAT, INT, IrArray, IrValue
from lnray.train.fused.layers import MlpArchitecture
from lnray.train.fused.tracing.tape import PersistentTensor, Tape


@dataclass(frozen=True)
class KernelSpec:
    """All that is fixed in the code of a kernel. Numbers such as the learning rate and a loss's options are not."""

    architecture: MlpArchitecture
    networks: int
    """How many networks each task trains."""
    tapes: tuple[Tape, ...]
    """The tape of a full batch, and that of an epoch's last batch if it is shorter."""
    optimisers: tuple[tuple[str, str], ...]
    """The kind of optimiser for "weights", and for each persistent tensor that is trained. See `optimiser_kind`."""
    clips_gradient: bool


@lru_cache(maxsize=256)  # a sweep runs one pack of each kind first, and comes back to them
def training_kernel(spec: KernelSpec, processor: Processor) -> Kernel:
    """Return the kernel that trains some epochs of each task in turn. It takes these arrays:

    span [4]                                       the first epoch, how many epochs, the first step, how many steps
    inputs [sample, width]
    all labels [task, sample, 1]
    orders [order, epoch, sample]                  the samples of each epoch, in order
    order of [task]                                which of the orders each task uses
    numbers 0, numbers 1 [epoch, step, slot]       each tape's plain numbers, and one to spare
    rates of weights [epoch, step, rate]           see `optimisers.StepRates`
    weights [task, network, weight]                is updated
    moments of weights [task, network, 2, weight]  the optimiser's state, which is updated
    losses [task, network, epoch]                  each epoch's summed loss is added to it
    faults [lane]                                  rises if an index is out of range

    It also takes each persistent tensor [task, number] by its name, and "rates of NAME" and "moments of NAME" for those
    that are trained. Each tape has its own constants, such as "constant 0 of 1".
    """
    program = Program(processor)
    batch_size = spec.tapes[0].batch_size
    span = program.argument("span", INT, (4,))
    orders = program.argument("orders", INT, ("order count", "epochs", "samples"))
    order_of = program.argument("order of", INT, ("tasks",))
    first_epoch, epoch_count, first_step, step_count = range(4)  # the positions in `span`

    for task in program.range(program.size("tasks")):
        for epochs_done in program.range(span[epoch_count]):
            for steps_done in program.range(span[step_count]):
                epoch = span[first_epoch] + epochs_done
                step = span[first_step] + steps_done
                batch_order = orders[order_of[task], epoch].part(step * batch_size, (batch_size,))
                is_full_batch = (step + 1) * batch_size <= program.size("samples")
                if len(spec.tapes) == 1:
                    _StepWriter(program, spec, 0, task, epoch, step).write(batch_order)
                else:
                    for is_full in program.branches(is_full_batch):
                        tape_number = 0 if is_full else 1
                        _StepWriter(program, spec, tape_number, task, epoch, step).write(batch_order)
    return program.compile()


class _StepWriter:
    """Writes the code of one step of one task, from one of the spec's tapes."""

    def __init__(
        self, program: Program, spec: KernelSpec, tape_number: int, task: IrValue, epoch: IrValue, step: IrValue
    ) -> None:
        self.program = program
        self.spec = spec
        self.tape_number = tape_number
        self.tape = spec.tapes[tape_number]
        self.task = task
        self.epoch = epoch
        self.step = step
        self.graph = StepGraph(program, self.tape.batch_size)
        self.blocks = math.ceil(self.tape.batch_size / program.lanes)
        self.rows = program.buffer(self.blocks, kind=program.int_vector)
        """The rows of the batch [block]."""
        weights_shape = ("tasks", spec.networks, spec.architecture.padded_weight_count)
        self.weights = program.argument("weights", FLOAT, weights_shape)[task]

    def write(self, batch_order: IrArray) -> None:
        """Write the step: fetch the rows in `batch_order`, compute the tape, and keep what comes of it."""
        program = self.program
        layers.list_rows(program, self.rows, lambda position: batch_order[position], self.tape.batch_size)
        slots = self._slot_nodes()
        step_inputs = self._fetch_step_inputs()
        persistent_nodes = {tensor: self._persistent_node(tensor) for tensor in self.tape.persistent}

        passes = NetworkPasses(self.spec.architecture, self.weights, step_inputs["inputs"])
        lowering = Lowering(self.graph, slots, {"forward": passes.forward, "backward": passes.backward})
        for name, view in self.tape.step_inputs:
            lowering.define(view, step_inputs[name])
        for tensor, node in persistent_nodes.items():
            lowering.define(tensor.before, node)
        for call in self.tape.calls:
            lowering.add_call(call)

        self._add_effects(lowering, passes, persistent_nodes)
        self.graph.write_loops()
        faults = program.argument("faults", FLOAT, (program.lanes,)).as_vectors(program.lanes)
        faults[0] += self.graph.faults.value

    # What the step starts from

    def _slot_nodes(self) -> list[Node]:
        """Return a node for each of the tape's plain numbers, with its value at this step."""
        shape = ("epochs", "steps", self.tape.slot_count + 1)
        numbers = self.program.argument(f"numbers {self.tape_number}", FLOAT, shape)[self.epoch, self.step]
        return [self.graph.add_constant(numbers[slot]) for slot in range(self.tape.slot_count)]

    def _fetch_step_inputs(self) -> dict[str, Node]:
        """Copy the batch into buffers, and return the node of each of the tape's `step_inputs`."""
        program = self.program
        lanes = program.lanes
        architecture = self.spec.architecture
        width = architecture.widths[0]
        inputs = program.buffer(self.blocks, width)
        labels = program.buffer(self.blocks, 1)
        index = program.buffer(self.blocks, 1)
        all_inputs = program.argument("inputs", FLOAT, ("samples", width))
        layers.gather_rows(program, all_inputs, self.rows, inputs)
        all_labels = program.argument("all labels", FLOAT, ("tasks", "samples", 1))
        layers.gather_rows(program, all_labels[self.task], self.rows, labels)
        for block in program.range(self.blocks):
            index[block, 0] = self.rows[block]

        def node_in(floats: IrArray, shape: tuple[int, ...], strides: tuple[int, ...]) -> Node:
            memory = NodeMemory(program, floats, strides, lane_axis=1)
            return self.graph.add_node(shape, memory=memory, lane_axis=1)

        # The networks of a trial share the batch's numbers, so the stride of their axis is 0.
        batch_shape = (self.spec.networks, self.tape.batch_size)
        weights_shape = (self.spec.networks, architecture.weight_count)
        nodes = {
            "inputs": node_in(inputs.as_numbers(), (*batch_shape, width), (0, width * lanes, lanes)),
            "labels": node_in(labels.as_numbers(), batch_shape, (0, lanes)),
            "index": node_in(index.as_numbers(), batch_shape, (0, lanes)),
            "step": self.graph.add_constant(self.step, (1,)),
            "weights": node_in(self.weights, weights_shape, (architecture.padded_weight_count, lanes)),
        }
        nodes["labels"].limit = architecture.widths[-1]  # the trainer has checked them
        return nodes

    def _persistent_node(self, tensor: PersistentTensor) -> Node:
        """Return the node of a persistent tensor, whose memory is the kernel's argument."""
        name = tensor.name
        if name.startswith("constant"):
            name = f"{name} of {self.tape_number}"
        shape = tensor.before.shape
        memory = NodeMemory.dense(self.program, self._task_floats(name, tensor), shape)
        return self.graph.add_node(shape, memory=memory)

    def _task_floats(self, name: str, tensor: PersistentTensor, *axes: int) -> IrArray:
        """Return this task's part of the argument `name`: floats [*axes, number] for the numbers of a tensor."""
        length = layers.padded_length(math.prod(tensor.before.shape))
        if tensor.is_shared:
            return self.program.argument(name, FLOAT, (1, *axes, length))[0]
        return self.program.argument(name, FLOAT, ("tasks", *axes, length))[self.task]

    # What the step leaves behind

    def _add_effects(
        self, lowering: Lowering, passes: NetworkPasses, persistent_nodes: dict[PersistentTensor, Node]
    ) -> None:
        """Add the effects that keep the losses, store the persistent tensors and update all that is trained."""
        graph = self.graph
        losses = lowering.node_of(self.tape.losses)
        graph.add_effect([losses], partial(self._accumulate_losses, losses))

        # All results are put in memory before anything is changed, since a formula may read the weights or the state.
        gradient = lowering.node_of(self.tape.gradient)
        if gradient is not passes.latest_gradient:
            gradient = graph.add_stored_copy(gradient, lane_axis=1, padding=0)
        new_values = {}
        for tensor in persistent_nodes:
            if tensor.after:
                node = lowering.node_of(tensor.after)
                is_in_memory = node.starts_from is not None
                new_values[tensor] = node if is_in_memory else graph.add_stored_copy(node)
        tensor_gradients = {}
        for tensor in persistent_nodes:
            if tensor.gradient:
                tensor_gradients[tensor] = self._dense_copy(lowering.node_of(tensor.gradient))

        for tensor, node in new_values.items():
            graph.add_effect([node], partial(self._store_persistent, node, persistent_nodes[tensor]))
        graph.add_effect([gradient], partial(self._update_networks, gradient))
        for tensor, tensor_gradient in tensor_gradients.items():
            graph.add_effect([], partial(self._update_persistent, tensor, tensor_gradient))

    def _dense_copy(self, node: Node) -> IrArray:
        """Add an effect that copies a node row by row into a new buffer, and return that buffer."""
        vectors = self.program.buffer(layers.padded_length(node.size) // self.program.lanes)
        memory = NodeMemory.dense(self.program, vectors.as_numbers(), node.shape)
        self.graph.add_effect([node], partial(self.graph.copy, node, memory))
        return vectors

    def _accumulate_losses(self, mean_losses: Node) -> None:
        """Add the batch's summed loss to each network's total for the epoch."""
        totals = self.program.argument("losses", FLOAT, ("tasks", self.spec.networks, "epochs"))[self.task]
        batch_size = self.tape.batch_size
        for network in range(self.spec.networks):
            totals[network, self.epoch] += self.graph.value_at(mean_losses, (network,)).first_lane() * batch_size

    def _store_persistent(self, new_value: Node, persistent_node: Node) -> None:
        """Copy a persistent tensor's new value into its argument, unless it was written there in place."""
        assert persistent_node.memory
        if new_value.memory is not persistent_node.memory:
            self.graph.copy(new_value, persistent_node.memory)

    def _update_networks(self, gradient: Node) -> None:
        """Take the optimiser's step for each network, given the gradient [network, weight]."""
        assert gradient.memory
        length = gradient.memory.strides[0]
        moments_shape = ("tasks", self.spec.networks, 2, self.weights.shape[1])
        moments = self.program.argument("moments of weights", FLOAT, moments_shape)[self.task]
        for network in self.program.range(self.spec.networks):
            network_gradient = gradient.memory.floats.part(network * length, (length,)).as_vectors(self.program.lanes)
            self._update("weights", self.weights[network], network_gradient, moments[network])

    def _update_persistent(self, tensor: PersistentTensor, gradient: IrArray) -> None:
        """Take the optimiser's step for a parameter in the method's state."""
        moments = self._task_floats(f"moments of {tensor.name}", tensor, 2)
        values = self._task_floats(tensor.name, tensor)
        self._update(tensor.name, values, gradient, moments)

    def _update(self, name: str, values: IrArray, gradient: IrArray, moments: IrArray) -> None:
        """Take one step of the optimiser that trains `name`. Only the networks' gradient is ever clipped."""
        program = self.program
        all_rates = program.argument(f"rates of {name}", FLOAT, ("epochs", "steps", optimisers.RATE_COUNT))
        rates = all_rates[self.epoch, self.step]
        if name == "weights" and self.spec.clips_gradient:
            optimisers.clip_gradient(program, gradient, rates)
        kind = dict(self.spec.optimisers)[name]
        lanes = program.lanes
        optimisers.update_weights(program, kind, values.as_vectors(lanes), gradient, moments.as_vectors(lanes), rates)
