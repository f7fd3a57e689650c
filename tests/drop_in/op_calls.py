"""Calls of the ops whose inputs no recipe of the registry's sweep can make."""

import numpy as np
import tensorflow as tf

from tests.drop_in.comparison import data

raw, image = tf.raw_ops, tf.image
BOXES = np.array([[0, 0, 0.5, 0.5], [0.1, 0, 0.6, 0.5], [0.5, 0.5, 1, 1]], "float32")


def with_gradients(function, *arrays):
    inputs = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(*inputs)
    return outputs, tape.gradient(outputs, inputs)


def images():
    x, scores, ones = data(1, 4, 4, 4), data(3), [1] * 4
    window = {"ksize": [1, 2, 2, 1], "strides": ones, "padding": "SAME"}
    padded = {"paddings": [[0, 0]] * 4, "mode": "REFLECT", "strides": ones, "padding": "SAME"}
    padded |= {"input": x, "filter": data(2, 2, 4, 2)}
    ratio = [1, 1.5, 1.5, 1]
    return [
        with_gradients(lambda x, b: image.crop_and_resize(x, b, [0] * 3, [2, 2]), x, BOXES),
        with_gradients(lambda x: raw.MaxPoolV2(input=x, **window), x),
        with_gradients(lambda x: tf.nn.fractional_max_pool(x, ratio, seed=1)[0], x),
        with_gradients(lambda x: tf.nn.fractional_avg_pool(x, ratio, seed=1)[0], x),
        with_gradients(
            lambda x, w: tf.nn.depthwise_conv2d(x, w, ones, "SAME"), x, data(2, 2, 4, 1)
        ),
        tf.nn.depth_to_space(x, 2),
        raw.FusedPadConv2D(**padded),
        raw.FusedResizeAndPadConv2D(size=[3, 3], **padded),
        image.non_max_suppression(BOXES, scores, 2),
        image.non_max_suppression_with_scores(BOXES, scores, 2),
        image.non_max_suppression_overlaps(data(3, 3), scores, 2),
        image.combined_non_max_suppression(BOXES[None, :, None], data(1, 3, 2), 2, 2),
        image.draw_bounding_boxes(x, BOXES[None], data(1, 4)),
        image.extract_glimpse(x, [2, 2], [[0.0, 0.0]], noise="zero"),
        image.sample_distorted_bounding_box([9, 9, 3], BOXES[None], seed=1),
        image.stateless_sample_distorted_bounding_box([9, 9, 3], BOXES[None], [1, 2]),
        raw.ImageProjectiveTransformV3(
            images=x,
            transforms=data(1, 8),
            output_shape=[4, 4],
            fill_value=0,
            interpolation="BILINEAR",
        ),
    ]


def sequences():
    logits, labels = data(4, 1, 3), tf.sparse.from_dense([[1]])
    state = {"cs_prev": data(1, 2), "h_prev": data(1, 2), "w": data(5, 8), "b": data(8)}
    state |= dict.fromkeys(["wci", "wcf", "wco"], data(2))
    gates = {"w_ru": data(5, 4), "w_c": data(5, 2), "b_ru": data(4), "b_c": data(2)}
    return [
        raw.LSTMBlockCell(x=logits[0], **state),
        with_gradients(lambda x: raw.BlockLSTM(seq_len_max=4, x=x, **state)[-1], logits),
        with_gradients(lambda x: raw.BlockLSTMV2(seq_len_max=4, x=x, **state)[-1], logits),
        raw.GRUBlockCell(x=logits[0], h_prev=data(1, 2), **gates),
        tf.compat.v1.nn.ctc_loss(labels, logits, [4]),
        tf.nn.ctc_greedy_decoder(logits, [4]),
        tf.nn.ctc_beam_search_decoder(logits, [4]),
        tf.edit_distance(labels, tf.sparse.from_dense([[2, 1]])),
    ]


def numbers():
    x, whole = tf.constant(data(4, 4, 4)), tf.constant([2, 0, 1])
    return [
        tf.signal.irfft(tf.signal.rfft(x)),
        tf.signal.irfft3d(tf.signal.rfft3d(x)),
        tf.linalg.tridiagonal_solve(x[0, :3], x[1]),
        tf.linalg.tridiagonal_matmul(x[0, :3], x[1]),
        tf.linalg.cholesky(tf.eye(3) + 0.5),
        tf.histogram_fixed_width(x, [0.0, 1.0]),
        tf.math.invert_permutation(whole),
        tf.math.sobol_sample(2, 3),
        tf.identity_n([x, whole]),
        tf.range(0.5, 4),
        tf.reverse(x, [1]),
        raw.Bincount(arr=whole, size=3, weights=data(3)),
        raw.DenseBincount(input=whole, size=3, weights=data(3)),
        raw.UniqueV2(x=x, axis=[0]),
        raw.UniqueWithCountsV2(x=x, axis=[0]),
    ]


def random_numbers():
    generator, classes = tf.random.Generator.from_seed(1), tf.constant([[1]], tf.int64)
    return [
        generator.binomial([3], 9.0, 0.5),
        generator.uniform([3], 0, 9, tf.int32),
        tf.random.uniform([3], 0, 9, tf.int32),
        raw.ParameterizedTruncatedNormal(
            shape=[1, 3], means=0.0, stdevs=1.0, minvals=-1.0, maxvals=1.0, seed=1
        ),
        tf.random.experimental.index_shuffle(3, [1, 2], 9),
        tf.random.all_candidate_sampler(classes, 1, 2, True),
        tf.random.uniform_candidate_sampler(classes, 1, 2, True, 9),
        tf.random.log_uniform_candidate_sampler(classes, 1, 2, True, 9),
        tf.random.learned_unigram_candidate_sampler(classes, 1, 2, True, 9),
        tf.random.fixed_unigram_candidate_sampler(classes, 1, 2, True, 2, unigrams=[1, 2]),
    ]


def sparse_and_ragged():
    ids, rows = tf.sparse.from_dense([[1, 0], [0, 2]]), tf.ragged.constant([[1, 2], []], tf.int64)

    def pipeline(values):
        x = ids.with_values(values)
        x = tf.sparse.slice(tf.sparse.add(x, x), [0, 0], [2, 2])
        x = tf.sparse.reshape(tf.sparse.fill_empty_rows(x, 1.0)[0], [2, 2])
        return tf.sparse.add(x, tf.sparse.sparse_dense_matmul(x, tf.sparse.to_dense(x)))

    return [
        with_gradients(pipeline, data(2)),
        tf.sparse.split(tf.sparse.concat(0, [ids, ids]), 2, 0),
        [tf.sets.size(ids), tf.sets.union([[1]], [[2]]), tf.sets.union([[1], [3]], ids)],
        [tf.sets.union(ids, ids), tf.math.bincount(ids), tf.math.bincount(rows)],
        [tf.gather(rows, [1, 0]), rows.to_tensor(), rows.to_sparse()],
        tf.ragged.cross_hashed([rows, rows], 7),
    ]


def lists():
    like = {"element_shape": [2], "element_dtype": tf.float32}
    x, one = data(3, 2), {"element_shape": [2], "tensor": data(3, 2)}
    empty = raw.EmptyTensorList(max_num_elements=-1, **like)
    items = raw.TensorListReserve(num_elements=3, **like)
    items = raw.TensorListScatterIntoExistingList(input_handle=items, tensor=x, indices=[2, 0, 1])
    items = raw.TensorListSetItem(input_handle=items, index=1, item=x[0])
    made = [
        raw.TensorListPushBack(input_handle=empty, tensor=x[0]),
        raw.TensorListPopBack(input_handle=items, **like)[0],
        raw.TensorListResize(input_handle=items, size=4),
        raw.TensorListFromTensor(**one),
        raw.TensorListScatterV2(indices=[2, 0, 1], num_elements=3, **one),
        raw.TensorListConcatLists(input_a=items, input_b=items, element_dtype=tf.float32),
    ]
    return [
        [raw.TensorListStack(input_handle=handle, **like) for handle in made],
        raw.TensorListGather(input_handle=items, indices=[2], **like),
        raw.TensorListGetItem(input_handle=items, index=2, **like),
        raw.TensorListLength(input_handle=items),
        raw.TensorListElementShape(input_handle=items, shape_type=tf.int32),
    ]


def call_all():
    return [
        group() for group in (images, sequences, numbers, random_numbers, sparse_and_ragged, lists)
    ]
