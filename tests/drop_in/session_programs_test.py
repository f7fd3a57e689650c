"""TensorFlow 1's graphs and sessions, which place ops strictly by default, against stock."""

import functools

import tensorflow as tf
from absl.testing import absltest

from tests.drop_in.comparison import data, outcome, same_as_stock

v1 = tf.compat.v1


def in_session(function):
    @functools.wraps(function)
    def run(*arguments):
        with tf.Graph().as_default(), v1.Session() as session:
            v1.set_random_seed(0)
            return function(session, *arguments)

    return run


def old_control_flow(function):
    @functools.wraps(function)
    def run(*arguments):
        v1.disable_control_flow_v2()
        try:
            return function(*arguments)
        finally:
            v1.enable_control_flow_v2()

    return run


class SessionsTest(absltest.TestCase):
    @same_as_stock("", [False, True])
    @old_control_flow
    @in_session
    def test_training_and_saver(session, resource):
        x = v1.placeholder(tf.float32, [None, 3])
        weight = v1.get_variable("weight", [3, 2], use_resource=resource)
        table = v1.get_variable("table", [5, 2], use_resource=resource)
        with tf.device("CPU:0"):
            bias = v1.get_variable("bias", [2], use_resource=resource)
        loss = tf.reduce_sum((x @ weight + bias + tf.gather(table, [1, 1, 3, 0])) ** 2)
        step = v1.train.get_or_create_global_step()
        optimizers = v1.train.AdamOptimizer(), v1.train.AdagradOptimizer(0.1)
        steps = [optimizer.minimize(loss, step) for optimizer in optimizers]
        steps.append(tf.train.ExponentialMovingAverage(0.9).apply([weight]))
        saver = v1.train.Saver()
        session.run(v1.global_variables_initializer())
        for train in steps:
            session.run(train, {x: data(4, 3)})
        path = saver.save(session, "./model")
        session.run(v1.global_variables_initializer())
        saver.restore(session, path)
        return session.run(v1.global_variables())

    @same_as_stock("", ["float32", "int32", "int64", "bool", "string"])
    @old_control_flow
    @in_session
    def test_reference_variables(session, dtype):
        def value(numbers):
            return tf.as_string(numbers) if dtype == "string" else tf.cast(numbers, dtype)

        variable = v1.Variable(value([1, 0]), use_resource=False)
        before = outcome(session.run, variable), session.run(v1.report_uninitialized_variables())
        session.run(variable.initializer)
        session.run(v1.scatter_update(variable, [1], value([5])))
        flag = v1.placeholder(tf.bool, [])
        chosen = tf.cond(flag, lambda: v1.assign(variable, variable[::-1]), lambda: variable)
        return before, session.run(chosen, {flag: True}), session.run(variable)

    @same_as_stock("Sin?")
    @old_control_flow
    @in_session
    def test_old_loops_and_their_gradients(session):
        x, word = v1.placeholder(tf.float32, [4, 2]), v1.placeholder(tf.string, [2])
        weight = v1.Variable(0.5, use_resource=False)
        y = tf.scan(lambda a, b: tf.cond(b[0] > 0, lambda: tf.sin(a) * weight, lambda: b), x)
        y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * y), (0, y), swap_memory=True)
        fetches = [y, tf.gradients(y[1], [x, weight]), tf.map_fn(tf.strings.upper, word)]
        session.run(weight.initializer)
        return session.run(fetches, {x: data(4, 2), word: ["a", "b"]})

    @same_as_stock("")
    @in_session
    def test_input_pipelines(session):
        scale = v1.Variable(2.0, use_resource=True)
        dataset = tf.data.Dataset.from_tensor_slices(data(4))
        once = v1.data.make_one_shot_iterator(dataset)
        again = v1.data.make_initializable_iterator(dataset.map(lambda x: x * scale))
        handle = v1.placeholder(tf.string, [])
        either = v1.data.Iterator.from_string_handle(handle, tf.float32).get_next()
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
        session.run([scale.initializer, v1.tables_initializer()])
        session.run(again.initializer)
        result = either * scale + table[tf.constant("a")]
        return [
            session.run(result, {handle: session.run(i.string_handle())}) for i in (once, again)
        ]

    @same_as_stock("")
    @in_session
    def test_queue_runners_and_readers(session):
        with open("lines", "w") as file:
            file.write("1\n2\n3\n4\n")
        _, line = v1.TextLineReader().read(v1.train.string_input_producer(["lines"]))
        batch = v1.train.batch([tf.strings.to_number(line) * 2, line], 3)
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
        result = session.run(batch)
        coordinator.request_stop()
        coordinator.join(threads)
        return result

    @same_as_stock("Sin?")
    @in_session
    def test_handles_partial_runs_and_callables(session):
        a, b = v1.placeholder(tf.float32), v1.placeholder(tf.float32)
        first = tf.sin(a)
        second = first + b
        run = session.partial_run_setup([first, second], [a, b])
        results = [
            session.partial_run(run, first, {a: 1}),
            session.partial_run(run, second, {b: 2}),
        ]
        stored = session.run(v1.get_session_handle(first), {a: 2})
        holder, value = v1.get_session_tensor(stored.handle, tf.float32)
        results += [session.run(value * 2, {holder: stored.handle}), stored.eval()]
        return results, session.make_callable(second, [a, b])(3.0, 4.0)

    @same_as_stock("")
    @in_session
    def test_metrics_summaries_and_accumulators(session):
        x = v1.placeholder(tf.float32, [4])
        area, update = v1.metrics.auc([True, False, True, False], tf.sigmoid(x))
        accumulator = v1.ConditionalAccumulator(tf.float32, [4])
        summary = v1.summary.histogram("x", x * 2)
        session.run(v1.local_variables_initializer())
        session.run([update, accumulator.apply_grad(x)], {x: data(4)})
        doubled = v1.py_func(lambda x: x * 2, [accumulator.take_grad(1)], tf.float32)
        return session.run([area, summary, doubled], {x: data(4)})

    @same_as_stock("AssignVariableOp")
    def test_sessions_keep_their_own_variables():
        with tf.Graph().as_default():
            variable = v1.Variable(1.0, use_resource=True)
            with v1.Session() as first, v1.Session() as second:
                first.run(variable.initializer)
                return first.run(variable), outcome(second.run, variable)

    @same_as_stock("Sin?")
    def test_imported_frozen_graph():
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x = v1.placeholder(tf.float32, [2, 3], "x")
            tf.sin(x @ v1.get_variable("w", initializer=data(3, 3), use_resource=True), "y")
            session.run(v1.global_variables_initializer())
            frozen = v1.graph_util.convert_variables_to_constants(
                session, graph.as_graph_def(), ["y"]
            )
        imported = v1.wrap_function(lambda: v1.import_graph_def(frozen, name=""), [])
        function = imported.prune("x:0", "y:0")
        return function(tf.constant(data(2, 3))), [(n.op, n.device) for n in frozen.node]
