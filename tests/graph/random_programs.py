"""Seeded random programs with views, lists, loops, branches, variables and gradients.

Every value has the shape [rows, width] or broadcasts to it. Each op is continuous and keeps values
near 1, so that differences in rounding stay small.
"""

import functools

import numpy as np


class Program:
    """Writes one program, as `tf.function` traces it."""

    def __init__(self, tf, seed, width):
        self.tf, self.rng, self.width = tf, np.random.default_rng(seed), width

    def write_all(self, variables, xs, h, column, bias, weights, ids, lengths):
        tf = self.tf
        self.dtype = xs.dtype
        self.xs, self.ids, self.lengths, self.shape = xs, ids, lengths, tf.shape(h)
        self.variables, self.signs = variables, [h, column, bias]
        state, matrix, table = (v.read_value() for v in variables)
        self.weights, self.table = [weights, matrix], table
        self.may_write = not self.chance(0.5)
        values = self.block([xs[0], column, bias, state, h], self.rng.integers(2, 14), depth=0)
        results = [values[-1], *(self.pick(values) for _ in range(self.rng.integers(3)))]
        if not self.may_write:
            sources = [xs, h, bias, weights, state, matrix, table]
            loss = tf.reduce_sum(tf.sin(self.whole(values[-1])))
            gradients = dict(enumerate(tf.gradients(loss, sources)))
            gradients = {i: g for i, g in gradients.items() if g is not None}
            results += [tf.convert_to_tensor(g) for g in gradients.values() if self.chance(0.7)]
            for i, variable in enumerate(variables, len(sources) - len(variables)):
                if i in gradients:
                    self.apply(variable, gradients[i])
        return results

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def pick(self, values):
        """Mostly a recent value, so that chains grow long."""
        return values[-min(len(values), self.rng.geometric(0.35))]

    def whole(self, x):
        return self.tf.ensure_shape(self.tf.broadcast_to(x, self.shape), self.signs[0].shape)

    def apply(self, variable, gradient):
        tf = self.tf
        if isinstance(gradient, tf.IndexedSlices) and self.chance(0.5):
            variable.scatter_sub(tf.IndexedSlices(gradient.values * 0.01, gradient.indices))
        else:
            variable.assign_sub(tf.tanh(tf.convert_to_tensor(gradient)) * 0.1 + variable * 0.01)

    def block(self, values, count, depth):
        values = list(values)
        pick = functools.partial(self.pick, values)
        for _ in range(count):
            kinds = [self.arithmetic] * 6 + [self.reduction, self.view, self.view]
            kinds += [self.matmul] * 2 + [self.host_op, self.rows]
            kinds += [self.write] * self.may_write
            if depth < 2 and self.chance(0.16 / (1 + 2 * depth)):
                values += self.choose([self.loop] * 3 + [self.branch])(values, depth + 1)
            else:
                values.append(self.choose(kinds)(pick))
        return values

    def arithmetic(self, pick):
        tf = self.tf
        unary = [tf.tanh, tf.sigmoid, tf.sin, tf.cos, tf.nn.softplus, tf.nn.elu, tf.negative]
        return self.choose(
            [
                lambda: (pick() + pick()) * 0.7,
                lambda: pick() * 0.5 - pick() * 0.5,
                lambda: pick() * tf.tanh(pick()),
                lambda: pick() / (tf.square(pick()) + 1),
                lambda: self.choose(unary)(pick()),
                lambda: tf.math.log1p(tf.square(pick())),
                lambda: tf.pow(tf.sigmoid(pick()) + 0.5, tf.tanh(pick())),
                lambda: tf.where(self.choose(self.signs) > 0, pick(), pick()),
                lambda: pick() * tf.cast(self.choose(self.signs) > 0, self.dtype),
                lambda: tf.add_n([self.whole(pick()) for _ in range(3)]) * 0.3,
            ]
        )()

    def reduction(self, pick):
        tf, x = self.tf, self.whole(pick())
        if self.chance(0.3):
            mean, variance = tf.nn.moments(x, [1], keepdims=True)
            return (x - mean) * tf.math.rsqrt(variance + 1)
        if self.chance(0.3):
            return self.choose([tf.nn.softmax, lambda x: tf.nn.log_softmax(x) * 0.1])(x)
        return tf.reduce_mean(x, self.choose([[0], [1], [0, 1]]), keepdims=True)

    def view(self, pick):
        tf, x, half = self.tf, self.whole(pick()), self.width // 2
        return self.choose(
            [
                lambda: tf.concat([tf.tanh(x[:, half:]), self.whole(pick())[:, :half]], 1),
                lambda: tf.concat(tf.split(x, 2, 1)[::-1], -1),
                lambda: tf.transpose(tf.transpose(x) * 0.9),
                lambda: tf.reshape(tf.reshape(x, [-1]) * 0.5, self.shape),
                lambda: tf.pad(x[:, 1:], [[0, 0], [0, 1]]),
                lambda: tf.tile(x[:, ::2], [1, 2]),
                lambda: tf.reverse(x, [self.rng.integers(2)]),
                lambda: tf.stack([x, self.whole(pick())], self.rng.integers(1, 2))[:, -1],
                lambda: tf.concat([x[1:], tf.sin(x[:1])], 0),
                lambda: x[-1],
                lambda: x[:, 1, None],
            ]
        )()

    def matmul(self, pick):
        tf = self.tf
        y = tf.matmul(
            self.whole(pick()), self.choose(self.weights), transpose_b=bool(self.chance(0.3))
        )
        y = y + pick() if self.chance(0.5) else y
        y = tf.nn.bias_add(self.whole(y), self.signs[2]) if self.chance(0.5) else y
        return self.choose([tf.tanh, tf.nn.silu, tf.identity])(y)

    def host_op(self, pick):
        tf, x = self.tf, self.whole(pick())
        if self.chance(0.25):  # No region can hold this op, nor a loop that has it.
            return x + tf.stop_gradient(tf.raw_ops.DeepCopy(x=tf.stop_gradient(x))) * 0.1
        if self.chance(0.6):
            return self.choose([tf.atan, lambda x: tf.cumsum(x, 1) / self.width])(x)
        # Its shape depends on values, so a plan ends here.
        some = tf.boolean_mask(x, self.ids % 2 == 0)
        return tf.reduce_sum(some * 2, 0) / tf.cast(tf.shape(some)[0] + 1, self.dtype)

    def rows(self, pick):
        tf, rows = self.tf, self.shape[0]
        if self.chance(0.5):
            return tf.gather(self.table, self.ids)
        messages = tf.gather(self.whole(pick()), self.ids % rows)
        messages = messages * self.signs[1] if self.chance(0.5) else messages
        return tf.tanh(tf.math.unsorted_segment_sum(messages, (self.ids // 2) % rows, rows))

    def write(self, pick):
        tf, state = self.tf, self.variables[0]
        change = tf.reduce_mean(self.whole(pick()), 0)
        self.choose([state.assign, state.assign_add, state.assign_sub])(tf.tanh(change) * 0.3)
        return state.read_value()

    def branch(self, values, depth):
        def side():
            return self.whole(self.block(values, self.rng.integers(4), depth)[-1])

        test = self.lengths[0] % 2 == 0 if self.chance(0.5) else self.xs[0, 0, 0] > 0
        return [self.tf.cond(test, side, side)]

    def loop(self, values, depth):
        tf = self.tf
        steps, backwards = tf.shape(self.xs)[0], self.chance(0.3)
        items = tf.TensorArray(self.dtype, steps).unstack(self.xs)
        batch_first = tf.transpose(self.xs, [1, 0, 2])
        grows = self.chance(0.2)
        written = tf.TensorArray(self.dtype, 0 if grows else steps, dynamic_size=grows)
        stops_early, is_masked = self.chance(0.15), self.chance(0.3)

        def test(i, *_):
            return (i < steps) & (i < tf.reduce_max(self.lengths)) if stops_early else i < steps

        def step(i, written, *carried):
            t = steps - 1 - i if backwards and not grows else i
            reads = [items.read, lambda t: self.xs[t], lambda t: tf.gather(self.xs, t)]
            x = self.choose([*reads, lambda t: batch_first[:, t]])(t)
            inner = [*values[-2:], tf.cast(i, self.dtype) * 0.1, *carried, x]
            inner.append(tf.tanh(x @ self.weights[0] + carried[0] @ self.weights[1]))
            inner = self.block(inner, self.rng.integers(6), depth)
            if self.chance(0.15):
                a, b = self.whole(inner[-1]), self.whole(self.pick(inner))
                inner.append(tf.cond(i % 2 == 0, lambda: tf.sin(a), lambda: a * tf.tanh(b)))
            results = [self.whole(inner[-1]), *(self.whole(self.pick(inner)) for _ in carried[1:])]
            if is_masked:
                results[0] = tf.where((t < self.lengths)[:, None], results[0], carried[0])
            results = [tf.ensure_shape(r, self.signs[0].shape) for r in results]
            return i + 1, written.write(t, self.whole(self.pick(inner))), *results

        first = [self.whole(self.pick(values)) for _ in range(self.rng.integers(1, 3))]
        _, written, *last = tf.while_loop(test, step, (0, written, *first))
        return [tf.reduce_mean(written.stack(), 0), *last] if self.chance(0.7) else last


def _inputs(rng, dtype, steps, rows, width):
    def normal(*shape, scale=1):
        return (rng.standard_normal(shape) * scale).astype(dtype)

    floats = [normal(steps, rows, width), normal(rows, width), normal(rows, 1), normal(width)]
    integers = [rng.integers(low, high, rows, np.int32) for low, high in ((0, 200), (1, steps + 1))]
    return [*floats, normal(width, width, scale=width**-0.5), *integers]


def compare(seed, dtype="float32"):
    """Runs the program on the device and on the CPU, for three sets of inputs.

    Returns the largest difference, relative to the result's size, and the ops that the device ran.
    """
    import tensorflow as tf

    import tensorflow_tenon

    rng = np.random.default_rng(seed)
    width = int(rng.choice([2, 6, 16, 38, 530], p=[0.15, 0.25, 0.3, 0.27, 0.03]))
    is_static = seed % 3 == 0
    sizes = [(int(rng.integers(1, 7)), int(rng.choice([1, 2, 7, 16, 38, 150]))) for _ in range(3)]
    calls = [_inputs(rng, dtype, *sizes[0 if is_static else i], width) for i in range(3)]
    starts = [_inputs(rng, dtype, 1, 200, width)[i] for i in (3, 4, 1)]

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in calls[0]]
    if not is_static:
        for i, unknown in {0: 2, 1: 1, 2: 1, 5: 1, 6: 1}.items():
            specs[i] = tf.TensorSpec([None] * unknown + specs[i].shape[unknown:], specs[i].dtype)
    function, sides = None, []
    for device in "CPU:0", "TENON:0":
        # Tenon must also take a graph as it was written, which is how the reference always runs.
        as_written = device == "CPU:0" or seed % 2 == 1
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": as_written})
        with tf.device(device), tensorflow_tenon.trace() as trace:
            variables = [tf.Variable(start) for start in starts]
            if function is None:
                traced = tf.function(Program(tf, seed, width).write_all, autograph=False)
                function = traced.get_concrete_function(variables, *specs)
            results = [function(variables, *map(tf.constant, inputs)) for inputs in calls]
            sides.append([x.numpy() for x in tf.nest.flatten([results, variables])])
        assert bool(trace.ops) == (device == "TENON:0"), trace
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    worst = 0.0
    for expected, actual in zip(*sides, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        expected, actual = expected.astype("float64"), actual.astype("float64")
        worst = np.maximum(worst, np.abs(actual - expected).max() / (1 + np.abs(expected).max()))
    return worst, {record.op for record in trace.ops}
