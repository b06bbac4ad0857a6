"""A network and an optimizer for learning from one example at a time (Elsayed, Vasan and Mahmood, 2024)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rewardrate.common.arrays import Array, Floats, Floats32, round_up
from rewardrate.common.memory import check_memory_capacity, make_readonly_view
from rewardrate.engine.spaces import State
from rewardrate.jit.objects import JitObject, out_of_line
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.jit.simd import FLOAT32_LANES, load, maximum, multiply_add, reduce_sum, splat, store, where_positive
from rewardrate.values.networks.input_encoding import InputEncoder
from rewardrate.values.networks.matmul import compute_dot_product, multiply_row

LEAKY_SLOPE = 0.01
VARIANCE_EPSILON = 1e-5  # of layer normalization
INITIAL_DENSITY = 0.1  # the fraction of a hidden unit's weights that start nonzero
BOUND_DECAY = 0.99995
_MIN_BOUND = 1e-8
_MIN_TRACE = 1e-20  # arithmetic on subnormal traces would be 100 times slower on some processors
_WEIGHT_ARRAY_COUNT = 4  # weights, gradient, traces and bounds, for the memory check


class StreamingMLP(JitObject):
    """A network for single states. A hidden layer is linear, layer normalization without gain or bias, leaky ReLU.

    Layer 0 is the input. Layer l has `sizes[l]` units, padded to `widths[l]`. Its outgoing weights are `sizes[l]` rows
    of length `widths[l + 1]`, followed by a row of biases. Padding has no gradient, and its weights stay zero.
    """

    state_fields = ("weights",)

    def __init__(self, encoder: InputEncoder, hidden: Sequence[int], n_outputs: int) -> None:
        self.encoder, self.hidden_layer_count = encoder, len(hidden)
        sizes = [encoder.size, *hidden, n_outputs]
        widths = [round_up(size, FLOAT32_LANES) for size in sizes]
        weight_counts = [(size + 1) * width for size, width in zip(sizes, widths[1:], strict=False)]
        byte_count = _WEIGHT_ARRAY_COUNT * sum(weight_counts) * np.dtype(np.float32).itemsize
        description = f"the network with hidden={tuple(hidden)}"
        check_memory_capacity(byte_count, description, requested_count=4, minimum_count=4)  # two, each with a copy
        self.sizes, self.widths = make_readonly_view(np.array(sizes)), make_readonly_view(np.array(widths))
        self.weight_offsets = make_readonly_view(np.cumsum([0, *weight_counts]))
        self.unit_offsets = make_readonly_view(np.cumsum([0, *widths]))
        is_unit = np.concatenate([np.arange(width) < size for size, width in zip(sizes, widths, strict=True)])
        self.unit_mask = make_readonly_view(is_unit.astype(np.float32))
        self.weights, self.gradient = (np.zeros(sum(weight_counts), np.float32) for _ in range(2))
        self.activations, self.normalized, self.unit_gradients = (np.zeros(sum(widths), np.float32) for _ in range(3))
        self.inverse_stds = np.zeros(len(sizes))
        self.outputs, self.output_gradients = np.zeros(n_outputs), np.zeros(n_outputs)

    def get_layers(self, weights: Floats32) -> list[tuple[Floats32, Floats32]]:
        """Return views of each layer's weights, (inputs, outputs), and biases, (outputs,). Plain Python."""
        blocks = np.split(weights, self.weight_offsets[1:-1])
        matrices = [b.reshape(m + 1, -1)[:, :n] for b, (m, n) in zip(blocks, pairwise(self.sizes), strict=True)]
        return [(matrix[:-1], matrix[-1]) for matrix in matrices]

    def export_arrays(self) -> dict[str, Array]:
        arrays = {"activation": np.array("layer_norm_leaky_relu"), **self.encoder.export_arrays()}
        for layer, (matrix, biases) in enumerate(self.get_layers(self.weights)):
            arrays |= {f"weights_{layer}": matrix.copy(), f"biases_{layer}": biases.copy()}
        return arrays

    def get_units(self, buffer: Floats32, layer: int) -> Floats32:
        """Return the view of `buffer`, which is laid out like `activations`, that starts at `layer`."""
        return buffer[as_index(self.unit_offsets[layer]) :]

    def get_row(self, weights: Floats32, layer: int, source: int) -> Floats32:
        """Return the view of `weights` that starts at the row of unit `source`. Row `sizes[layer]` is the biases."""
        return weights[as_index(self.weight_offsets[layer] + source * self.widths[layer + 1]) :]

    @out_of_line
    def initialize_weights(self, rng: Stream) -> None:
        """Draw each hidden unit's bias and a tenth of its weights from ±1/√fan-in. The other weights stay zero."""
        for layer in range(self.hidden_layer_count):
            fan_in = self.sizes[layer]
            bound = 1 / math.sqrt(fan_in)
            for target in range(self.sizes[layer + 1]):
                remaining_count = math.ceil(INITIAL_DENSITY * fan_in)
                for source in range(fan_in + 1):
                    if source == fan_in or rng.integers(fan_in - source) < remaining_count:  # selection sampling
                        self.get_row(self.weights, layer, source)[target] = rng.uniform(-bound, bound)
                        remaining_count -= 1

    def predict(self, state: State) -> Floats:
        """Return the outputs for `state`, in an array that the next call reuses."""
        self.encoder.write_inputs(self.activations[: self.sizes[0]], state)
        self.propagate_inputs()
        return self.outputs

    @out_of_line
    def propagate_inputs(self) -> None:
        for layer in range(self.hidden_layer_count + 1):
            inputs, sums = self.get_units(self.activations, layer), self.get_units(self.normalized, layer + 1)
            size, width = self.sizes[layer], self.widths[layer + 1]
            multiply_row(sums, inputs, self.get_row(self.weights, layer, 0), size, width)
            biases = self.get_row(self.weights, layer, size)
            for start in range(0, width, FLOAT32_LANES):
                store(sums, start, load(sums, start) + load(biases, start))
            if layer < self.hidden_layer_count:
                self.normalize_and_activate(layer + 1)
        sums = self.get_units(self.normalized, self.hidden_layer_count + 1)
        for i in range(len(self.outputs)):
            self.outputs[i] = sums[i]

    def normalize_and_activate(self, layer: int) -> None:
        """Replace the layer's sums x by y = (x − mean(x))/√(var(x) + ε), and set its activations to leaky_relu(y)."""
        units, mask = self.get_units(self.normalized, layer), self.get_units(self.unit_mask, layer)
        size, width = int(self.sizes[layer]), self.widths[layer]
        mean = float(compute_dot_product(units, mask, width)) / size
        for start in range(0, width, FLOAT32_LANES):
            store(units, start, load(units, start) - mean * load(mask, start))
        inverse_std = 1 / math.sqrt(compute_dot_product(units, units, width) / size + VARIANCE_EPSILON)
        self.inverse_stds[layer] = inverse_std
        for start in range(0, width, FLOAT32_LANES):
            y = inverse_std * load(units, start)
            store(units, start, y)
            store(self.get_units(self.activations, layer), start, maximum(y, LEAKY_SLOPE * y))

    @out_of_line
    def backward(self) -> None:
        """Overwrite `gradient` with the gradient of `output_gradients`·outputs, at the state of the last `predict`."""
        last_gradients = self.get_units(self.unit_gradients, self.hidden_layer_count + 1)
        for i in range(len(self.output_gradients)):
            last_gradients[i] = self.output_gradients[i]
        for layer in range(self.hidden_layer_count, -1, -1):
            inputs, gradients = self.get_units(self.activations, layer), self.get_units(self.unit_gradients, layer)
            next_gradients = self.get_units(self.unit_gradients, layer + 1)
            size, width = self.sizes[layer], self.widths[layer + 1]
            for source in range(size + 1):
                row, activation = self.get_row(self.gradient, layer, source), inputs[source] if source < size else 1.0
                for start in range(0, width, FLOAT32_LANES):
                    store(row, start, float(activation) * load(next_gradients, start))
            if layer > 0:
                for source in range(size):
                    row = self.get_row(self.weights, layer, source)
                    gradients[source] = compute_dot_product(row, next_gradients, width)
                self.backpropagate_normalization(layer)

    def backpropagate_normalization(self, layer: int) -> None:
        """Convert gradients of activations to those of y, g, and then of x: (g − mean(g) − y·mean(gy))/std(x)."""
        gradients, units = self.get_units(self.unit_gradients, layer), self.get_units(self.normalized, layer)
        size, width, inverse_std = int(self.sizes[layer]), self.widths[layer], float(self.inverse_stds[layer])
        sums = product_sums = splat(units, 0.0)
        for start in range(0, width, FLOAT32_LANES):
            y, g = load(units, start), load(gradients, start)
            g = multiply_add(1 - LEAKY_SLOPE, where_positive(y, g), LEAKY_SLOPE * g)
            sums, product_sums = sums + g, multiply_add(g, y, product_sums)
            store(gradients, start, g)
        mean, product_mean = reduce_sum(sums) / size, reduce_sum(product_sums) / size
        for start in range(0, width, FLOAT32_LANES):
            mask = load(self.get_units(self.unit_mask, layer), start)
            g = load(gradients, start) - mean * mask - product_mean * load(units, start)
            store(gradients, start, inverse_std * g)


class BoundedTraceOptimizer(JitObject):
    """TD(λ) with a step that changes no weight by more than α. For each weight w, with gradient g:

        z ← c z + g        v ← max(0.99995 v, |δz|)        w ← w + α δz / v

    `weights` is a float32 array whose length is a multiple of 16.
    """

    state_fields = ("traces", "bounds")

    def __init__(self, weights: Floats32) -> None:
        self.traces, self.bounds = np.zeros_like(weights), np.zeros_like(weights)

    @out_of_line
    def step(self, weights: Floats32, gradient: Floats32, decay: float, delta: float, alpha: float) -> None:
        """Take one step, in which c is `decay`: γλ, or 0 to start new traces."""
        traces, bounds = self.traces, self.bounds
        for start in range(0, len(weights), FLOAT32_LANES):
            z = multiply_add(decay, load(traces, start), load(gradient, start))
            update = delta * z
            v = maximum(BOUND_DECAY * load(bounds, start), maximum(update, 0.0 - update))
            store(weights, start, multiply_add(alpha, update / (v + _MIN_BOUND), load(weights, start)))
            store(traces, start, where_positive(maximum(z, 0.0 - z) - _MIN_TRACE, z))
            store(bounds, start, maximum(v, _MIN_TRACE))
