"""Whole models: 20 steps of training stay as close to stock as rounding alone allows."""

import numpy as np
from absl.testing import parameterized

from tests.graph import graph_runs
from tests.support import processes

_STEPS = 20


def _encoder_decoder(nn):
    def unit(layer):
        return [layer, nn.BatchNormalization(), nn.Activation("swish")]

    return (12, 12, 3), [
        *unit(nn.Conv2D(33, 3, padding="same", use_bias=False)),
        *unit(nn.Conv2D(40, 3, padding="same", use_bias=False)),
        nn.AveragePooling2D(2),
        *unit(nn.DepthwiseConv2D(3, 2, "same", use_bias=False)),
        nn.Conv2DTranspose(7, 3, 2, activation="tanh"),
        nn.GlobalAveragePooling2D(),
    ]


def _recurrent(nn):
    return (9, 5), [nn.LSTM(19, return_sequences=True), nn.GRU(11), nn.Dropout(0.2)]


def _transformer(nn):
    import keras

    x = keras.Input((7, 12))
    y = nn.LayerNormalization()(x + nn.MultiHeadAttention(3, 4, use_bias=False)(x, x))
    return (7, 12), [keras.Model(x, nn.Dense(21, "gelu")(y)), nn.GlobalAveragePooling1D()]


def losses(architecture, optimizer, nudge=None):
    """Returns the loss at each step, and the ops that ran. `nudge` seeds a change of one unit."""
    import keras

    import tensorflow_tenon

    keras.utils.set_random_seed(0)
    shape, layers = architecture(keras.layers)
    model = keras.Sequential([keras.Input(shape), *layers, keras.layers.Dense(3)])
    if nudge is not None:
        rng = np.random.default_rng(nudge)
        for weight in model.trainable_weights:
            weight.assign(
                np.nextafter(weight.numpy(), rng.choice(np.float32([-9, 9]), weight.shape))
            )
    model.compile(optimizer, "mse")
    x, y = graph_runs.normals((_STEPS, 16, *shape), (_STEPS, 16, 3))
    with tensorflow_tenon.trace() as trace:
        values = [model.train_on_batch(*batch) for batch in zip(x, y, strict=True)]
    return np.float64(values), {record.op for record in trace.ops if record.route == "tuned"}


class TrainingTest(parameterized.TestCase):
    @parameterized.parameters(
        (_encoder_decoder, "adam", ["Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropInput"]),
        (_recurrent, "rmsprop", ["_TenonMatMul"]),
        (_transformer, "nadam", ["_TenonAttention"]),
    )
    def test_the_loss_strays_no_further_than_a_nudge_takes_it(self, architecture, optimizer, ops):
        tenon, tuned = graph_runs.on_tenon(losses, architecture, optimizer)
        stock, nudged = (
            processes.on_stock(losses, architecture, optimizer, n)[0] for n in (None, 1)
        )
        self.assertContainsSubset([*ops, "_TenonUpdate"], tuned)
        # The loss is itself a float32, so it cannot show less than its own last place.
        nudge = max(np.abs(nudged - stock).max(), np.spacing(np.float32(stock.min())))
        self.assertLessEqual(np.abs(tenon - stock).max(), 10 * nudge)
