"""Seeded calls of every tuned op. Each generator yields (op, arguments) for the tuned route."""

import numpy as np

# Around the vector widths, the panel widths and the tile heights.
_SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80, 97, 130]


def _size(rng, least=1, most=1000):
    return int(rng.choice([size for size in _SIZES if least <= size <= most]))


def _normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def _matrix(rng, batch, rows, columns, transposed):
    return _normal(rng, *batch, *((columns, rows) if transposed else (rows, columns)))


def matmul(rng):
    large = [(400, 600, 500), (5, 2000, 700), (40, 9000, 24), (3, 20000, 5), (700, 20, 1100)]
    large += [(300, 2000, 1), (1, 9000, 1), (9, 40, 1)]
    for m, k, n in [(_size(rng), _size(rng), _size(rng, 2)) for _ in range(25)] + large:
        for ta, tb in np.ndindex(2, 2):
            a, b = _matrix(rng, [], m, k, ta), _matrix(rng, [], k, n, tb)
            yield "MatMul", {"a": a, "b": b, "transpose_a": bool(ta), "transpose_b": bool(tb)}


def batch_matmul(rng):
    for _ in range(60):
        batch = rng.integers(1, 5, rng.integers(4))
        left, right = (
            np.where(rng.random(len(batch)) < 0.3, 1, batch)[rng.integers(2) :] for _ in "ab"
        )
        m, k, n, (tx, ty) = _size(rng), _size(rng), _size(rng, 2), rng.integers(2, size=2)
        n = 1 if rng.random() < 0.2 else n
        x, y = _matrix(rng, left, m, k, tx), _matrix(rng, right, k, n, ty)
        yield "BatchMatMulV2", {"x": x, "y": y, "adj_x": bool(tx), "adj_y": bool(ty)}
    yield "BatchMatMulV3", {"x": x, "y": y, "Tout": "float32", "adj_x": bool(tx), "adj_y": bool(ty)}


def einsum(rng):
    equations = """abc,cde->abde aecd,abcd->acbe acbe,aecd->abcd abcd,cde->abe abde,abc->cde
        ab,cb->ca a,b->ab ab,bc->ca zyb,bc->zyc zab,zbc->zac ab,cbd->cad"""
    for equation in equations.split() * 4:
        sizes = {label: _size(rng, 2, 17) for label in "abcdeyz"}
        inputs = [
            _normal(rng, *map(sizes.get, side)) for side in equation.split("->")[0].split(",")
        ]
        yield (
            "Einsum",
            {"inputs": inputs, "equation": equation.replace("zy", "z").replace("z", "...")},
        )


def _window(rng, *, dilate, square_stride=False, paddings=("SAME", "VALID", "EXPLICIT")):
    """Returns (input height and width, taps, output height and width, attributes)."""
    taps, strides = rng.integers(1, 6, 2), rng.integers(1, 4, 2)
    strides[1] = strides[0] if square_stride else strides[1]
    dilations = rng.integers(1, 4, 2) if dilate and rng.random() < 0.3 else np.ones(2, int)
    span = (taps - 1) * dilations + 1
    padding = str(rng.choice(paddings))
    size = rng.integers(1, 14, 2) + (0 if padding == "SAME" else span - 1)
    attributes = {"strides": [1, *strides.tolist(), 1], "padding": padding}
    pads = rng.integers(0, 4, (2, 2)) * (padding == "EXPLICIT")
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *pads.ravel().tolist(), 0, 0]
    if dilate:
        attributes["dilations"] = [1, *dilations.tolist(), 1]
    room = size if padding == "SAME" else size + pads.sum(1) - span + 1
    return size, taps, -(-room // strides), attributes


def _convolution(op, x, filters, gradient, attributes):
    yield op, {"input": x, "filter": filters, **attributes}
    sizes = {"out_backprop": gradient, **attributes}
    if max(attributes.get("dilations", [1])) == 1:  # Dilated gradients are in compute_test.
        yield op + "BackpropInput", {"input_sizes": np.int32(x.shape), "filter": filters, **sizes}
        yield op + "BackpropFilter", {"input": x, "filter_sizes": np.int32(filters.shape), **sizes}


def conv2d(rng):
    same = {"strides": [1] * 4, "padding": "SAME"}
    shapes = [
        (rng.integers(1, 4), _size(rng, most=65), _size(rng), *_window(rng, dilate=True))
        for _ in range(50)
    ]
    # Enough images to be padded in groups, and enough channels for several slices of depth.
    shapes += [
        (5, 3, 20, (21, 20), (3, 3), (21, 20), same),
        (70, 5, 17, (9, 8), (3, 3), (9, 8), same),
        (1, 130, 80, (6, 7), (3, 3), (6, 7), same),
    ]
    for batch, channels, features, size, taps, output, attributes in shapes:
        x, filters = _normal(rng, batch, *size, channels), _normal(rng, *taps, channels, features)
        yield from _convolution(
            "Conv2D", x, filters, _normal(rng, batch, *output, features), attributes
        )


def winograd(rng):
    for size, taps, channels, features, padding in [
        ((28, 28), (3, 3), 64, 64, "SAME"),
        ((35, 30), (3, 3), 48, 97, "VALID"),
        ((23, 41), (3, 3), 65, 33, "SAME"),
        ((21, 24), (5, 5), 33, 40, "VALID"),
        ((17, 17), (7, 1), 64, 70, "SAME"),
        ((1, 701), (1, 5), 48, 65, "SAME"),
        ((1, 800), (1, 3), 96, 96, "VALID"),
    ]:
        x, filters = _normal(rng, 2, *size, channels), _normal(rng, *taps, channels, features)
        output = np.array(size) - (np.array(taps) - 1) * (padding == "VALID")
        gradient = _normal(rng, 2, *output, features)
        yield from _convolution(
            "Conv2D", np.maximum(x, 0), filters, gradient, {"strides": [1] * 4, "padding": padding}
        )


def depthwise(rng):
    for _ in range(50):
        size, taps, output, attributes = _window(rng, dilate=False, square_stride=True)
        batch, channels = rng.integers(1, 9), _size(rng)
        times = rng.choice([1, 1, 1, 2, 3])
        x, filters = _normal(rng, batch, *size, channels), _normal(rng, *taps, channels, times)
        gradient = _normal(rng, batch, *output, channels * times)
        yield from _convolution("DepthwiseConv2dNative", x, filters, gradient, attributes)


def pools(rng):
    for _ in range(30):
        size, taps, output, attributes = _window(rng, dilate=False, paddings=("SAME", "VALID"))
        attributes["ksize"] = [1, *taps.tolist(), 1]
        batch, channels = rng.integers(1, 5), _size(rng)
        x = np.round(2 * _normal(rng, batch, *size, channels))  # With many ties.
        gradient = _normal(rng, batch, *output, channels)
        yield "MaxPool", {"input": x, **attributes}
        yield (
            "MaxPoolGrad",
            {"orig_input": x, "orig_output": gradient, "grad": gradient, **attributes},
        )
        yield "AvgPool", {"value": x, **attributes}
        yield "AvgPoolGrad", {"orig_input_shape": np.int32(x.shape), "grad": gradient, **attributes}


def groups(rng):
    """Stock has no gradients to compare with. They are in compute_test and tests/graph."""
    for _ in range(30):
        size, taps, _, attributes = _window(rng, dilate=True)
        count, channels, features = rng.integers(2, 9), rng.choice([1, 2, 8]), _size(rng, most=17)
        x = _normal(rng, rng.integers(1, 4), *size, count * channels)
        filters = _normal(rng, *taps, channels, count * features)
        yield "Conv2D", {"input": x, "filter": filters, **attributes}


def volumes(rng):
    for _ in range(12):
        taps, strides = rng.integers(1, 4, (2, 3))
        padding = str(rng.choice(["SAME", "VALID"]))
        room = rng.integers(1, 8, 3)
        size, output = room + (taps - 1) * (padding == "VALID"), -(-room // strides)
        window = {"strides": [1, *strides.tolist(), 1], "padding": padding}
        batch, channels, features = rng.integers(1, 4), _size(rng, most=17), _size(rng, most=33)
        x, filters = _normal(rng, batch, *size, channels), _normal(rng, *taps, channels, features)
        back = {"out_backprop": _normal(rng, batch, *output, features), **window}
        yield "Conv3D", {"input": x, "filter": filters, **window}
        yield "Conv3DBackpropInputV2", {"input_sizes": x.shape, "filter": filters, **back}
        yield "Conv3DBackpropFilterV2", {"input": x, "filter_sizes": filters.shape, **back}

        window["ksize"] = [1, *taps.tolist(), 1]
        x, gradient = np.round(x), _normal(rng, batch, *output, channels)  # With many ties.
        largest = {"orig_input": x, "orig_output": np.round(_normal(rng, *gradient.shape))}
        yield "MaxPool3D", {"input": x, **window}
        yield "MaxPool3DGrad", {**largest, "grad": gradient, **window}
        yield "AvgPool3D", {"input": x, **window}
        yield "AvgPool3DGrad", {"orig_input_shape": x.shape, "grad": gradient, **window}


def blocks(rng):
    for _ in range(20):
        sizes = rng.integers(1, 4, rng.integers(1, 4))
        margins = rng.integers(0, 2, (len(sizes), 2))
        counts, rest = rng.integers(3, 6, len(sizes)), rng.integers(2, 9, rng.integers(3))
        x = _normal(rng, 2, *(counts * sizes - margins.sum(1)), *rest)
        yield "SpaceToBatchND", {"input": x, "block_shape": sizes, "paddings": margins}
        x = _normal(rng, 2 * sizes.prod(), *counts, *rest)
        yield "BatchToSpaceND", {"input": x, "block_shape": sizes, "crops": margins}


def resizes(rng):
    for _ in range(25):
        before, after = rng.permutation(24)[:4].reshape(2, 2) + 1
        batch, channels = rng.integers(1, 4), _size(rng, most=33)
        x, gradient = (_normal(rng, batch, *size, channels) for size in (before, after))
        mode = [{}, {"align_corners": True}, {"half_pixel_centers": True}][rng.integers(3)]
        yield "ResizeBilinear", {"images": x, "size": np.int32(after), **mode}
        yield "ResizeBilinearGrad", {"grads": gradient, "original_image": x, **mode}
        yield "ResizeNearestNeighbor", {"images": x, "size": np.int32(after), **mode}
        yield "ResizeNearestNeighborGrad", {"grads": gradient, "size": np.int32(before), **mode}


def warps(rng):
    for i in range(48):
        x = _normal(rng, 3, *rng.integers(1, 30, 2), rng.integers(1, 5))
        transforms = _normal(rng, rng.choice([1, 3]), 8) * np.float32([2, 2, 9] * 2 + [0.003] * 2)
        if i % 3 == 0:  # These land on the pixels, and halfway between them.
            transforms = np.round(2 * transforms) / 2
        yield (
            "ImageProjectiveTransformV3",
            {
                "images": x,
                "transforms": transforms,
                "output_shape": np.int32(rng.integers(1, 40, 2)),
                "fill_value": 0.5,
                "interpolation": ["NEAREST", "BILINEAR"][i % 2],
                "fill_mode": ["CONSTANT", "NEAREST", "REFLECT", "WRAP"][i // 2 % 4],
            },
        )


def softmax(rng):
    for columns in [*_SIZES, 1000, 30000]:
        scale = np.float32(rng.choice([0.1, 3, 40]))
        yield (
            "Softmax",
            {"logits": scale * _normal(rng, *rng.integers(1, 5, rng.integers(3)), columns)},
        )


def losses_and_ranks(rng):
    for columns in 2, 7, 16, 65, 3000:
        x, labels = 3 * _normal(rng, 5, columns), rng.integers(0, columns, 5)
        yield "SparseSoftmaxCrossEntropyWithLogits", {"features": x, "labels": labels}
        shares = rng.dirichlet(np.ones(columns), 5).astype(np.float32)
        yield "SoftmaxCrossEntropyWithLogits", {"features": x, "labels": shares}
        yield "ArgMax", {"input": np.round(x), "dimension": -1}
        yield "TopKV2", {"input": x, "k": int(rng.integers(1, min(columns, 50) + 1))}


def rearrangements(rng):
    for _ in range(40):
        rank = rng.integers(2, 6)
        shape = np.array([_size(rng, 2, {2: 130, 3: 33}.get(rank, 9)) for _ in range(rank)])
        x, axis = _normal(rng, *shape), rng.integers(-rank, rank)
        order = rng.permutation(rank)
        yield "Transpose", {"x": x, "perm": order[::-1] if (np.diff(order) > 0).all() else order}
        parts = [np.take(x, rng.integers(0, 2, _size(rng, most=17)), axis) for _ in range(3)]
        yield "ConcatV2", {"values": parts, "axis": np.int32(axis)}
        yield (
            "Pad",
            {"input": x, "paddings": rng.integers(0, 3, (rank, 2)) + np.eye(rank, 2, dtype=int)},
        )
        begin = rng.integers(1, shape)
        size = np.where(rng.random(rank) < 0.3, -1, rng.integers(1, shape - begin + 1))
        yield "Slice", {"input": x, "begin": begin, "size": size}


def strided_slices(rng):
    for _ in range(60):
        shape = rng.integers(2, 20, rng.integers(2, 5))
        x, parts, axis = _normal(rng, *shape), rng.integers(2, 5), rng.integers(1, len(shape))
        arguments = {"axis": np.int32(axis - len(shape) * rng.integers(2)), "num_split": parts}
        yield "Split", {"value": np.repeat(x, parts, axis), **arguments}

        # The last index always cuts; each before it may be a range, open or too long, or a number.
        index = []
        for size in shape[:-1]:
            first = rng.integers(size)
            starts, stops = [None, first, first - size, -99], [None, first + 1, 99]
            ranged = slice(starts[rng.integers(4)], stops[rng.integers(3)])
            index.append(ranged if rng.random() < 0.7 else first - size * rng.integers(2))
        index.append([slice(1, None), slice(None, -1), -1][rng.integers(3)])
        if rng.random() < 0.3:
            index[: rng.integers(1, len(shape))] = [...]
        ranges = [
            i if isinstance(i, slice) else slice(0, 0) if i is ... else slice(i, i + 1)
            for i in index
        ]
        dtype = rng.choice([np.int32, np.int64])
        arguments = {
            "begin": dtype([i.start or 0 for i in ranges]),
            "end": dtype([i.stop or 0 for i in ranges]),
            "strides": dtype([1] * len(index)),
            "begin_mask": _mask(i.start is None for i in ranges),
            "end_mask": _mask(i.stop is None for i in ranges),
            "ellipsis_mask": _mask(i is ... for i in index),
            "shrink_axis_mask": _mask(not isinstance(i, slice) and i is not ... for i in index),
        }
        yield "StridedSlice", {"input": x, **arguments}
        yield "StridedSliceGrad", {"shape": dtype(shape), "dy": x[tuple(index)], **arguments}


def _mask(bits):
    return sum(bit << i for i, bit in enumerate(bits))


def segment_sums(rng):
    for rows in 1, 9, 5000:
        for width in 8, 17, 64:
            data, ids = _normal(rng, rows, 2, width), rng.integers(-1, 30, (rows, 2))
            yield "UnsortedSegmentSum", {"data": data, "segment_ids": ids, "num_segments": 30}


_UNARY = """Abs Ceil Cos Elu Erf Erfc Exp Expm1 Floor IsFinite IsNan LeakyRelu Log Log1p LogSoftmax
    Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Softplus Softsign Sqrt Square
    Tanh"""
_BROADCASTING = """Add AddV2 Div DivNoNan Equal Greater GreaterEqual Less LessEqual Maximum Minimum
    Mul MulNoNan NotEqual Pow RealDiv SquaredDifference Sub Xdivy Xlogy"""
_GRADIENTS = """EluGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad
    SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad"""


def _in_order(*values):
    """Arguments that are passed by their position."""
    return dict(enumerate(values))


def unary(rng):
    for shape in (3, 37), (1,), (70, 1100):
        for op in _UNARY.split():
            yield op, _in_order(3 * _normal(rng, *shape))


def binary(rng):
    for left, right in ((5, 37), (5, 37)), ((4, 1, 3), (9, 1)), ((300, 260), (260,)), ((9,), (1,)):
        for op in _BROADCASTING.split() + _GRADIENTS.split() * (left == right):
            x = np.round(4 * _normal(rng, *left)) / 4  # With zeros.
            yield op, _in_order(x, np.round(4 * _normal(rng, *right)) / 4)
        mask, other, x = rng.random(left) < 0.5, rng.random(right) < 0.5, _normal(rng, *left)
        yield "LogicalAnd", _in_order(mask, other)
        yield "LogicalOr", _in_order(mask, other)
        yield "LogicalNot", _in_order(mask)
        yield "SelectV2", _in_order(other, x, _normal(rng, *right))
        for condition in mask, rng.random(len(x)) < 0.5, np.array(True):
            yield "Select", _in_order(condition, x, -x)
        yield "AddN", {"inputs": [x, _normal(rng, *left), x]}


def casts(rng):
    x = 100 * _normal(rng, 7, 91)
    for dtype in "float64", "float16", "bool":
        yield "Cast", {"x": np.where(x > 0, x, 0), "DstT": dtype}
    for dtype in "float64", "float16", "bool", "int8", "uint8", "int16", "int32", "int64":
        yield "Cast", {"x": np.clip(x, 0, 99).astype(dtype), "DstT": "float32"}


def reductions(rng):
    for _ in range(12):
        shape = [_size(rng, 2, 65) for _ in range(rng.integers(2, 4))]
        x, axes = _normal(rng, *shape), rng.permutation(len(shape))[: rng.integers(1, 4)]
        for op in "Max", "Mean", "Min", "Sum":
            yield op, {"input": x, "axis": axes, "keep_dims": bool(rng.integers(2))}
        yield "BiasAdd", {"value": x, "bias": _normal(rng, shape[-1])}
        yield "BiasAddGrad", {"out_backprop": x}
        yield "BiasAdd", {"value": x, "bias": _normal(rng, shape[1]), "data_format": "NCHW"}
        yield "BiasAddGrad", {"out_backprop": x, "data_format": "NCHW"}
        yield "L2Loss", {"t": x}


def random_uniform(rng):
    for shape in [], [1], [3, 21], [64], [65], [300, 7, 101]:
        key, counter = (rng.integers(0, 2**64, size, np.uint64) for size in (1, 2))
        arguments = {"shape": np.int32(shape), "key": key, "counter": counter}
        yield "StatelessRandomUniformV2", {**arguments, "alg": int(rng.choice([1, 3]))}


FAMILIES = {
    f.__name__: f
    for f in (
        matmul,
        batch_matmul,
        einsum,
        conv2d,
        winograd,
        depthwise,
        pools,
        groups,
        volumes,
        blocks,
        resizes,
        warps,
        softmax,
        losses_and_ranks,
        rearrangements,
        strided_slices,
        segment_sums,
        unary,
        binary,
        casts,
        reductions,
        random_uniform,
    )
}
