from absl.testing import absltest

import tensorflow_tenon
from examples import digits


class DigitsTest(absltest.TestCase):
    def test_reaches_97_percent_on_the_tuned_route(self):
        with tensorflow_tenon.trace() as trace:
            for _ in range(6):
                digits.train_epoch()
        accuracy, device = digits.evaluate()
        self.assertGreaterEqual(accuracy, 0.97)
        self.assertEqual(device, "TENON:0")
        self.assertEqual(trace.routes("Conv2DBackpropFilter"), {"tuned"})
