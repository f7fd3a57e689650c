"""Keras 2, which lives on as the tf_keras package, against stock."""

import importlib.util
import unittest

from absl.testing import absltest

from tests.drop_in.comparison import data, same_as_stock


@unittest.skipUnless(importlib.util.find_spec("tf_keras"), "tf_keras is not installed")
class TfKerasTest(absltest.TestCase):
    @same_as_stock("AssignVariableOp", [False, True])
    def test_training_with_defaults(legacy):
        import tf_keras

        tf_keras.utils.set_random_seed(0)
        layers = tf_keras.layers
        stack = [layers.Conv2D(4, 3, use_bias=False), layers.BatchNormalization()]
        stack += [layers.Reshape((4, 4)), layers.LSTM(3), layers.Dropout(0.3), layers.Dense(2)]
        model = tf_keras.Sequential(stack)
        optimizers = tf_keras.optimizers.legacy if legacy else tf_keras.optimizers
        model.compile(optimizers.SGD(momentum=0.9), "mse")
        fitted = model.fit(data(4, 4, 4, 2), data(4, 2), batch_size=2, verbose=0, shuffle=False)
        return fitted.history, model.get_weights()
