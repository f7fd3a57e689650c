"""The sphere's operators against SciPy, ducc0 and mathematics."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tensorflow_tenon import _ops, sphere

Invalid = tf.errors.InvalidArgumentError


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def random_coefficients(lmax, *batch):
    shape = (*batch, lmax + 1, lmax + 1)
    return np.tril(noise(*shape) + 1j * noise(*shape, seed=1) * (np.arange(lmax + 1) > 0))


def rates(lmax):
    degrees = np.arange(lmax + 1.0)[:, None]
    return -degrees * (degrees + 1)


def assert_close(actual, expected, tolerance=1e-9):
    assert tuple(actual.shape) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


class Ducc:
    """ducc0's transforms of one field, with coefficients as [l, m]."""

    def __init__(self, lmax):
        self.sht = pytest.importorskip("ducc0").sht
        self.n = lmax + 1
        self.orders, self.degrees = np.triu_indices(self.n)
        self.grid = {"spin": 0, "lmax": lmax, "geometry": "GL"}

    def analyze(self, field):
        result = np.zeros((self.n, self.n), complex)
        result[self.degrees, self.orders] = self.sht.analysis_2d(map=field[None], **self.grid)[0]
        return result

    def synthesize(self, coefficients):
        packed = coefficients[None, self.degrees, self.orders]
        return self.sht.synthesis_2d(alm=packed, ntheta=self.n, nphi=2 * self.n, **self.grid)[0]


class ValuesTest(parameterized.TestCase):
    def test_grid(self):
        colatitudes, longitudes = sphere.grid(2)
        assert_close(colatitudes, np.arccos([0.6**0.5, 0, -(0.6**0.5)]), 1e-15)
        assert_close(longitudes, np.arange(6) * np.pi / 3, 1e-15)

    @parameterized.parameters(0, 1, 2, 5, 32, 255)
    def test_scipys_harmonics(self, lmax):
        special = pytest.importorskip("scipy.special")
        colatitudes, longitudes = sphere.grid(lmax)
        for degree, order in {(0, 0), (lmax, 0), (lmax, lmax), (lmax, lmax // 3), (lmax // 2,) * 2}:
            meridian = special.sph_harm_y(degree, order, colatitudes, 0.0)
            harmonic = meridian[:, None] * np.exp(1j * order * longitudes)
            coefficients = np.zeros((lmax + 1, lmax + 1), complex)
            coefficients[degree, order] = value = 1 - 2j if order else 1
            field = (2 if order else 1) * (value * harmonic).real
            assert_close(sphere.synthesize(coefficients), field)
            assert_close(sphere.analyze(field), coefficients)
            if degree:
                assert_close(sphere.laplacian(field), -degree * (degree + 1) * field)

    @parameterized.parameters(0, 1, 2, 3, 4, 15, 30, 31, 32, 33, 96, 127, 255, sphere.MAX_LMAX)
    def test_ducc0(self, lmax):
        ducc, field = Ducc(lmax), noise(lmax + 1, 2 * lmax + 2)
        coefficients, time = ducc.analyze(field), 1 / (lmax + 1) ** 2
        with tensorflow_tenon.trace() as trace:
            assert_close(sphere.analyze(field), coefficients)
            assert_close(sphere.synthesize(coefficients), ducc.synthesize(coefficients))
            assert_close(sphere.laplacian(field), ducc.synthesize(rates(lmax) * coefficients))
            diffused = ducc.synthesize(np.exp(rates(lmax) * time) * coefficients)
            assert_close(sphere.diffuse(field, time), diffused)
        for op in ("TenonSphereAnalyze", "TenonSphereSynthesize", "TenonSphereDiffuse"):
            self.assertEqual(trace.routes(op), {"host"})

    @parameterized.product(
        device=["/device:CPU:0", "/device:TENON:0"], dtype=[np.complex64, np.complex128]
    )
    def test_batches_with_a_time_for_each_field(self, device, dtype):
        lmax, times = 50, np.linspace(-1e-4, 1e-2, 7)
        coefficients = random_coefficients(lmax, 3, 7)
        tolerance = 1e-6 if dtype == np.complex64 else 1e-12
        with tf.device(device):
            fields = sphere.synthesize(coefficients.astype(dtype))
            diffused = sphere.analyze(tf.function(sphere.diffuse)(fields, tf.constant(times)))
        self.assertIn(device, diffused.device)
        self.assertEqual(diffused.dtype, dtype)
        assert_close(fields[2, 6], sphere.synthesize(coefficients[2, 6]).numpy(), tolerance)
        assert_close(diffused, np.exp(rates(lmax) * times[:, None, None]) * coefficients, tolerance)

    def test_synthesis_ignores_what_a_real_field_cannot_hold(self):
        clean = random_coefficients(4)
        dirty = clean + np.triu(np.full((5, 5), np.nan), 1)
        dirty.imag[:, 0] = np.nan
        np.testing.assert_array_equal(sphere.synthesize(dirty), sphere.synthesize(clean))

    def test_a_nan_stays_in_its_field(self):
        fields = noise(3, 5, 10)
        fields[1, 0, 0] = np.nan
        np.testing.assert_array_equal(sphere.laplacian(fields)[::2], sphere.laplacian(fields[::2]))

    def test_empty_batch(self):
        self.assertEqual(sphere.analyze(np.zeros((0, 3, 4, 8))).shape, (0, 3, 4, 4))

    def test_concurrent_calls_of_one_kernel(self):
        diffuse = tf.function(sphere.diffuse).get_concrete_function(
            tf.TensorSpec(None, "float64"), 0.01
        )
        # More sizes than there are kept plans.
        fields = [tf.constant(noise(5, n, 2 * n)) for n in range(40, 52)]
        expected = [diffuse(field) for field in fields]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for actual, wanted in zip(pool.map(diffuse, fields * 5), expected * 5, strict=True):
                np.testing.assert_array_equal(actual, wanted)

    def test_session(self):
        colatitudes, _ = sphere.grid(3)
        height = np.cos(colatitudes)[:, None] * np.ones(8)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            field, time = (tf.compat.v1.placeholder(tf.float64) for _ in range(2))
            diffused = sphere.diffuse(field, time)
            fetches = [diffused, *tf.gradients(diffused, time, height)]
            value, slope = session.run(fetches, {field: height, time: 0.5})
        assert_close(value, height / np.e)
        assert_close(slope, -2 / np.e * np.sum(height**2))


def first_gradients(function):
    """Returns the gradients of a nonlinear loss, as one vector that can be differentiated again."""

    def gradients(*arguments):
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            result = function(*arguments)
            loss = tf.reduce_sum(tf.sin(tf.math.real(result) + 2 * tf.math.imag(result)))
        parts = [tf.reshape(part, [-1]) for part in tape.gradient(loss, arguments)]
        return tf.concat(parts, 0)

    return gradients


class GradientsTest(parameterized.TestCase):
    @parameterized.product(
        [
            {"function": sphere.analyze, "arguments": [noise(3, 6)]},
            {"function": sphere.synthesize, "arguments": [noise(3, 3) + 1j * noise(3, 3, seed=1)]},
            {"function": sphere.laplacian, "arguments": [noise(3, 6) / 10]},
            {"function": sphere.diffuse, "arguments": [noise(4, 8), np.array(0.1)]},
            {"function": sphere.diffuse, "arguments": [noise(2, 3, 6), np.array([0.0, 0.2])]},
        ],
        order=[1, 2],
    )
    def test_against_finite_differences(self, function, arguments, order):
        function = (
            function if order == 1 else tf.function(first_gradients(function), autograph=False)
        )
        derived, measured = tf.test.compute_gradient(function, arguments, delta=1e-6)
        for actual, expected in zip(derived, measured, strict=True):
            assert_close(actual, expected, 1e-7)

    def test_gradient_is_the_adjoint_and_not_the_op(self):
        x, y = tf.constant(noise(64, 128)), noise(64, 128, seed=1)
        with tf.GradientTape() as tape:
            tape.watch(x)
            product = tf.reduce_sum(y * sphere.laplacian(x))
        gradient = tape.gradient(product, x).numpy()
        assert_close(np.sum(gradient * x), product.numpy())
        self.assertGreater(
            np.abs(gradient - sphere.laplacian(y)).max(), np.abs(gradient).max() / 10
        )

    def test_forward_mode(self):
        field, time = tf.constant(noise(4, 8)), tf.constant(0.1, tf.float64)
        with tf.autodiff.ForwardAccumulator(time, tf.ones_like(time)) as accumulator:
            diffused = sphere.diffuse(field, time)
        assert_close(accumulator.jvp(diffused), sphere.laplacian(diffused).numpy())


class RefusalsTest(parameterized.TestCase):
    @parameterized.parameters(
        ([8], r"field must have shape .* but has \[8\]"),
        ([4, 9], r"but has \[4,9\]"),
        ([0, 0], r"but has \[0,0\]"),
        ([0, 1025, 2050], "lmax is 1024, and the largest is 1023"),
        ([0, 10**6, 2 * 10**6], "lmax is 999999"),
    )
    def test_shapes(self, shape, message):
        for function in (sphere.analyze, sphere.laplacian):
            self.assertRaisesRegex(Invalid, message, function, tf.zeros(shape))
            with tf.Graph().as_default():
                self.assertRaisesRegex(ValueError, message, function, tf.zeros(shape))

    def test_arguments(self):
        field = tf.zeros([2, 4, 8])
        for error, message, function, *arguments in [
            (ValueError, "lmax is 1024, .* 1023", sphere.grid, sphere.MAX_LMAX + 1),
            (ValueError, "lmax is -1", sphere.grid, -1),
            (TypeError, "float32 or float64, but is int32", sphere.laplacian, [[1, 2]]),
            (TypeError, "complex128, but is float32", sphere.synthesize, [[1.0]]),
            (TypeError, "time must be real", sphere.diffuse, field, np.complex64(1j)),
            (Invalid, r"coefficients must .* \[1,2\]", sphere.synthesize, [[1j, 2j]]),
            (Invalid, "finite, but is nan", sphere.diffuse, field, [0.0, np.nan]),
            (Invalid, "time -10 .* degree 3 overflows", sphere.diffuse, field, -10),
            (Invalid, r"\[3\].*\[2\]", sphere.diffuse, field, [0.0] * 3),
            (
                Invalid,
                r"shape \[2\], but has \[0\]",
                _ops.library().tenon_sphere_diffuse,
                field,
                [],
            ),
        ]:
            self.assertRaisesRegex(error, message, function, *arguments)

    def test_shape_functions(self):
        with tf.Graph().as_default():
            for given, rings in [([None, 4, None], 4), ([None, None, 8], 4), ([None] * 3, None)]:
                coefficients = sphere.analyze(tf.compat.v1.placeholder(tf.float32, given))
                self.assertEqual(coefficients.shape.as_list(), [None, rings, rings])
                field = sphere.diffuse(sphere.synthesize(coefficients), 1)
                self.assertEqual(field.shape.as_list(), [None, rings, rings and 2 * rings])
