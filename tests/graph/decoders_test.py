"""What decoders and 3-D networks need: few features, strides, volumes, mirrors and shuffles."""

import functools
import platform

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon, run, with_gradients
from tests.support import processes


def convolved(padding, tf, x, w):
    convolve = tf.nn.conv2d if isinstance(padding, list) else tf.nn.convolution
    return with_gradients(tf, convolve(x, w, 1, padding), x, w)


def strided(stride, padding, tf, x, w):
    return with_gradients(tf, tf.nn.convolution(x, w, stride, padding), x, w)


def transposed(stride, padding, tf, x, w):
    sides = zip(x.shape[1:-1], w.shape, strict=False)
    sides = [side * stride + (taps - stride) * (padding == "VALID") for side, taps in sides]
    y = tf.nn.conv_transpose(x, w, [x.shape[0], *sides, w.shape[-2]], stride, padding)
    return with_gradients(tf, y, x, w)


def with_steady_weights(program, w, tf, x):
    return program(tf, x, tf.constant(w, x.dtype))[0]


def concatenated(tf, x, w):
    parts = [tf.nn.relu(tf.nn.convolution(x, f, padding="SAME") + 0.1) for f in (w, -w)]
    return tf.concat(parts, -1)


def mirrored(pads, mode, tf, x):
    return with_gradients(tf, tf.pad(x, tf.constant(pads), mode), x)


def unmirrored(pads, tf, x):
    return tf.raw_ops.MirrorPadGrad(input=x + 1, paddings=pads, mode="REFLECT")


def shuffled(op, side, tf, x):
    return with_gradients(tf, getattr(tf.nn, op)(x + 1, side), x)


def repeated(tf, x):
    return with_gradients(tf, tf.repeat(tf.repeat(x, 2, 1), 3, 2), x)


def _inputs(shape, filter_shape):
    x, w = normals(shape, filter_shape)
    return x, w / np.float32(np.sqrt(np.prod(filter_shape[:-1])))


class ConvolutionsTest(parameterized.TestCase):
    def assertTuned(self, program, *inputs, **tolerance):
        check(program, *inputs, **tolerance)
        host_ops = on_tenon(run, program, inputs).host_ops
        self.assertEmpty([op for op in host_ops if "Conv" in op])

    @parameterized.parameters(
        ((1, 90, 70, 17), (5, 4, 17, 3), "SAME"),
        ((5, 9, 8, 32), (3, 3, 32, 1), [[0, 0], [2, 0], [1, 2], [0, 0]]),
        ((2, 500, 16), (7, 16, 1), "VALID"),
        ((2, 5, 9, 8, 16), (3, 3, 2, 16, 2), "SAME"),
    )
    def test_few_features(self, shape, filter_shape, padding):
        program = functools.partial(convolved, padding)
        self.assertTuned(program, *_inputs(shape, filter_shape), scale=30)

    @parameterized.product(operand=[0, 1], value=[np.inf, np.nan])
    def test_few_features_of_what_is_not_finite(self, operand, value):
        inputs = _inputs((3, 9, 8, 16), (3, 3, 16, 2))
        inputs[operand][0, 0, 0, 1] = value
        check(functools.partial(convolved, "SAME"), *inputs, scale=30)

    @parameterized.parameters(
        ((2, 9, 8, 16), (3, 3, 16, 3)), ((1, 6, 20, 20, 16), (3,) * 3 + (16, 32))
    )
    def test_an_epilogue_and_a_concatenation(self, shape, filter_shape):
        calls = check(concatenated, *_inputs(shape, filter_shape), times=16, scale=4)
        self.assertNotIn("ConcatV2", calls)

    @parameterized.parameters("SAME", "VALID")
    def test_volumes_by_winograd_s_algorithm(self, padding):
        inputs = _inputs((2, 7, 22, 20, 24), (3, 3, 3, 24, 40))
        program = functools.partial(convolved, padding)
        self.assertTuned(program, *inputs, times=16, scale=30)
        direct = processes.worker(TENON="on", TENON_WINOGRAD="off", TF_NUM_INTRAOP_THREADS="3")
        results = direct.submit(run, program, inputs).result(), on_tenon(run, program, inputs)
        self.assertFalse(np.array_equal(*(result.values[0] for result in results)))

    def test_a_nan_in_a_late_plane_spreads_as_on_stock(self):
        x, w = _inputs((2, 7, 22, 20, 24), (3, 3, 3, 24, 40))
        x[1, 5, 7, 9, 3] = np.nan
        check(functools.partial(convolved, "SAME"), x, w, times=16, scale=30)


_STRIDED = {
    "4 by 4": (strided, 2, (8, 32, 31, 32), (4, 4, 32, 128)),
    "6 by 6 of stride 3": (strided, 3, (4, 50, 48, 32), (6, 6, 32, 192)),
    "a signal": (strided, 2, (4, 1500, 96), (6, 96, 256)),
    "a volume": (strided, 2, (2, 9, 30, 30, 16), (3, 6, 6, 16, 64)),
    "transposed 3 by 3": (transposed, 2, (8, 16, 15, 96), (3, 3, 80, 96)),
    "transposed 4 by 4": (transposed, 2, (8, 16, 15, 96), (4, 4, 80, 96)),
    "transposed 5 by 5": (transposed, 2, (8, 16, 15, 64), (5, 5, 50, 64)),
    "transposed 6 by 6": (transposed, 2, (8, 16, 15, 64), (6, 6, 50, 64)),
    "a transposed signal": (transposed, 2, (4, 700, 192), (6, 160, 192)),
    "a transposed volume": (transposed, 2, (2, 4, 16, 14, 48), (4, 6, 6, 64, 48)),
}


class WinogradWithStridesTest(parameterized.TestCase):
    def assertByWinograd(self, program, *inputs):
        check(program, *inputs, times=16, scale=30)
        # On one instruction set, which has no inner product that the setting would turn off too.
        isa = "sse2" if platform.machine() == "x86_64" else "neon"
        on, off = (
            processes.worker(TENON="on", TENON_ISA=isa, TENON_WINOGRAD=setting)
            .submit(run, program, inputs)
            .result()
            for setting in ("on", "off")
        )
        self.assertEmpty([op for op in on.host_ops if "Conv" in op])
        self.assertFalse(np.array_equal(on.values[0], off.values[0]))
        np.testing.assert_allclose(on.values[0], off.values[0], atol=1e-4)

    @parameterized.product(name=list(_STRIDED), padding=["SAME", "VALID"])
    def test_with_both_gradients(self, name, padding):
        convolve, stride, *shapes = _STRIDED[name]
        self.assertByWinograd(functools.partial(convolve, stride, padding), *_inputs(*shapes))

    @parameterized.parameters(*_STRIDED)
    def test_in_inference(self, name):
        convolve, stride, *shapes = _STRIDED[name]
        x, w = _inputs(*shapes)
        x[-1, 3:] = 0  # Tiles of 4 leave windows of zeros to their guard.
        program = functools.partial(convolve, stride, "SAME")
        self.assertByWinograd(functools.partial(with_steady_weights, program, w), x)

    @parameterized.product(name=["4 by 4", "transposed 5 by 5"], value=[np.inf, np.nan])
    def test_what_is_not_finite_spreads_as_on_stock(self, name, value):
        convolve, stride, *shapes = _STRIDED[name]
        x, w = _inputs(*shapes)
        x[-1, 7, 9, 3] = value
        program = functools.partial(convolve, stride, "SAME")
        check(functools.partial(with_steady_weights, program, w), x, times=16, scale=30)


class RearrangingTest(parameterized.TestCase):
    def assertOwn(self, program, shape, ops):
        check(program, *normals(shape), scale=4)
        self.assertNoCommonElements(on_tenon(run, program, normals(shape)).host_ops, ops)

    @parameterized.product(
        mode=["REFLECT", "SYMMETRIC"],
        pads=[
            [[0, 0], [1, 1], [1, 1], [0, 0]],
            [[0, 0], [4, 3], [0, 2], [0, 0]],
            [[1, 0], [0, 0], [0, 0], [2, 2]],
            [[0, 0]] * 4,
        ],
    )
    def test_mirrors(self, mode, pads):
        program = functools.partial(mirrored, pads, mode)
        self.assertOwn(program, (2, 5, 6, 3), ["MirrorPad", "MirrorPadGrad"])

    @parameterized.parameters(
        (functools.partial(mirrored, [[0, 0], [5, 0]], "REFLECT"),),
        (functools.partial(mirrored, [[0, 0], [5, 5]], "SYMMETRIC"),),
        (functools.partial(unmirrored, [[0, 0], [2, 1]]),),
        (functools.partial(unmirrored, [[0, 0], [3, 3]]),),
    )
    def test_mirrors_at_their_limits_go_as_on_stock(self, program):
        check(program, *normals((2, 5)), static=False, scale=4)

    @parameterized.product(op=["depth_to_space", "space_to_depth"], side=[2, 3])
    def test_pixel_shuffles(self, op, side):
        program = functools.partial(shuffled, op, side)
        self.assertOwn(program, (2, 6, 24, 36), ["DepthToSpace", "SpaceToDepth"])

    @parameterized.parameters("depth_to_space", "space_to_depth")
    def test_a_shuffle_that_does_not_divide_fails_as_on_stock(self, op):
        program, inputs = functools.partial(shuffled, op, 2), normals((1, 3, 4, 6))
        self.assertEqual(
            on_tenon(run, program, inputs, "float32", False).values, "InvalidArgumentError"
        )

    @parameterized.parameters(1, 8, 33)
    def test_repeated_pixels(self, channels):
        check(repeated, *normals((3, 14, 15, channels)), scale=4)
