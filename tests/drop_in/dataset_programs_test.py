"""tf.data stays on the CPU, but uses the device's tensors and variables."""

import tensorflow as tf
from absl.testing import absltest

from tests.drop_in.comparison import data, outcome, same_as_stock

Dataset = tf.data.Dataset


def rows():
    return Dataset.from_tensor_slices(tf.sin(data(6, 2)))


class DatasetsTest(absltest.TestCase):
    @same_as_stock("Sin")
    def test_transformations():
        return [
            list(dataset)
            for dataset in [
                rows().shuffle(6).cache().repeat(2).batch(4).prefetch(2),
                rows().cache("file").filter(lambda x: x[0] > 0).enumerate(),
                rows().window(2).flat_map(lambda window: window.batch(2)),
                rows().interleave(Dataset.from_tensor_slices, 2, num_parallel_calls=2),
                rows().scan(tf.sin(1.0), lambda total, x: (total + x[0], total)),
                Dataset.range(4).map(tf.range).ragged_batch(2),
                Dataset.range(4).map(tf.range).padded_batch(2).unbatch(),
                Dataset.range(6).group_by_window(lambda i: i % 2, lambda _, d: d.batch(3), 3),
                Dataset.zip(rows(), Dataset.random(1)),
                Dataset.sample_from_datasets([rows(), rows()], seed=1),
                Dataset.from_generator(lambda: [tf.sin(1.0)], output_signature=tf.TensorSpec([])),
            ]
        ]

    @same_as_stock("AssignVariableOp", [None, 2])
    def test_map_uses_variables(parallel):
        scale, count, table = tf.Variable(2.0), tf.Variable(0.0), tf.Variable(data(6, 2))
        generator = tf.random.Generator.from_seed(1)

        def transform(i):
            count.assign_add(1.0)
            row = tf.cond(i > 2, lambda: tf.gather(table, i) * scale, lambda: table[0])
            row = tf.while_loop(lambda j, _: j < 2, lambda j, x: (j + 1, x * scale), (0, row))[1]
            return row if parallel else row + generator.normal([2])

        return list(Dataset.range(6).map(transform, parallel)), count

    @same_as_stock("AssignVariableOp")
    def test_other_transformations_use_variables():
        limit = tf.Variable(0.25)
        compiled = tf.function(lambda x: x * limit, jit_compile=True)
        return [
            list(rows().filter(lambda x: x[0] > limit)),
            list(rows().take_while(lambda x: x[0] > limit - 2)),
            list(rows().flat_map(lambda x: Dataset.from_tensors(x * limit))),
            list(rows().interleave(lambda x: Dataset.from_tensors(x * limit), 2, 1, 2)),
            list(rows().scan(0.0, lambda total, x: (total + x[0] * limit, total))),
            list(rows().map(lambda x: x * limit).batch(2)),
            list(rows().map(compiled)),
            list(rows().map(lambda x: tf.py_function(lambda x: x * limit, [x], tf.float32))),
            list(
                rows().group_by_window(lambda x: tf.cast(x[0] > limit, "int64"), lambda _, d: d, 2)
            ),
            rows().reduce(0.0, lambda total, x: total + x[0] * limit),
        ]

    @same_as_stock("AssignAddVariableOp?")
    def test_iteration_inside_functions():
        total = tf.Variable([0.0, 0.0])

        @tf.function
        def run(dataset, iterator):
            for x in dataset.map(lambda x: x + 1):
                total.assign_add(x)
            for x in iterator:
                total.assign_add(x)
            made = iter(Dataset.from_tensor_slices(tf.sin(total)).shuffle(2, seed=1))
            return next(made), iterator.get_next_as_optional().has_value()

        return run(rows(), iter(rows())), total

    @same_as_stock("")
    def test_datasets_through_functions_and_branches():
        @tf.function
        def choose(flag, dataset):
            return dataset.take(1) if flag else dataset.skip(4)

        return [list(choose(tf.constant(flag), rows())) for flag in (True, False)]

    @same_as_stock("")
    def test_saved_iterators_and_datasets():
        iterator = iter(rows().shuffle(6))
        next(iterator)
        checkpoint = tf.train.Checkpoint(iterator=iterator)
        path = checkpoint.save("state")
        first = list(iterator)
        checkpoint.restore(path)
        rows().save("rows")
        return first, list(iterator), list(Dataset.load("rows")), outcome(next, iterator)

    @same_as_stock("")
    def test_records():
        with tf.io.TFRecordWriter("records") as writer:
            for row in rows():
                example = tf.train.Example()
                example.features.feature["x"].float_list.value.extend(row)
                writer.write(example.SerializeToString())
        features = {"x": tf.io.VarLenFeature(tf.float32)}
        records = tf.data.TFRecordDataset("records").batch(3)
        return list(records.map(lambda batch: tf.io.parse_example(batch, features)))

    @same_as_stock("Sin")
    def test_prefetch_to_the_default_device():
        device = tf.sin(1.0).device
        moves = tf.data.experimental.prefetch_to_device, tf.data.experimental.copy_to_device
        return [list(rows().apply(move(device))) for move in moves]
