"""MultiWorkerStrategy, with two worker processes on the loopback interface."""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest
from absl.testing import absltest

from tests.support import processes
from tools.benchmarks import cluster

EXAMPLE = Path(__file__).parents[2] / "examples/multi_worker/train.py"
PATIENCE = 180  # Seconds after which a worker counts as hung.


def saved_values(folder):
    model = keras.saving.load_model(Path(folder, "digits.keras"))
    return [variable.numpy() for variable in [*model.weights, *model.optimizer.variables]]


def scores(output):
    return [float(x) for x in re.search(r"test loss (\S+), accuracy (\S+)", output).groups()]


class WorkersTest(absltest.TestCase):
    def start(self, *arguments, **variables):
        """Starts two workers, each with its standard error in the file `log`."""
        workers = []
        for own in cluster.variables(2):
            log = Path(self.enter_context(tempfile.TemporaryDirectory()), "log")
            worker = subprocess.Popen(
                [sys.executable, *arguments],
                env=os.environ | variables | own,
                stdout=subprocess.PIPE,
                stderr=self.enter_context(log.open("w")),
                text=True,
            )
            self.enter_context(worker)
            self.addCleanup(worker.kill)
            worker.log = log
            workers.append(worker)
        return workers

    def finish(self, worker, status=0):
        output, _ = worker.communicate(timeout=PATIENCE)
        self.assertEqual(worker.returncode, status, worker.log.read_text())
        return output

    def test_the_example_outlives_a_worker_and_trains_as_one_process(self):
        pytest.importorskip("sklearn")
        shared, alone = (self.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        example = [EXAMPLE, "--timeout=30", f"--checkpoints={shared}"]

        survivor, victim = self.start("-u", *example, "--epochs=1000000")
        self.assertIn("Epoch 2/1000000\n", survivor.stdout)  # It reads up to that line.
        victim.kill()
        self.finish(survivor, status=1)
        self.assertRegex(survivor.log.read_text(), r"training stopped with \w+Error")

        saved = json.loads(Path(shared, "backup/training_metadata.json").read_text())["epoch"]
        epochs = f"--epochs={saved + 1}"
        outputs = []
        for worker in self.start("-m", "tensorflow_tenon._cli", "profile", *example, epochs):
            outputs.append(self.finish(worker))
            self.assertStartsWith(outputs[-1], f"Epoch {saved + 1}/{saved + 1}\n")
            on_device = worker.log.read_text().partition("on the CPU")[0]
            self.assertEqual(
                re.findall(r"Conv2DBackpropFilter +(\w+) +(\d+)", on_device), [("tuned", "13")]
            )
            self.assertIn("CollectiveReduceV2", on_device)
        self.assertEqual(os.listdir(shared), ["digits.keras"])

        command = [sys.executable, EXAMPLE, f"--checkpoints={alone}", epochs]
        expected = scores(subprocess.check_output(command, text=True))
        for output in outputs:
            np.testing.assert_allclose(scores(output), expected, atol=2e-4)
        found, expected = saved_values(shared), saved_values(alone)
        self.assertLen(found, 10)  # Four weights, their momenta, the rate and the step.
        for index, value in enumerate(expected):
            np.testing.assert_allclose(found[index], value, atol=1e-5, err_msg=str(index))

    def test_collectives_over_two_devices_on_each_worker(self):
        # The larger tensors are cut into chunks that the device would share rather than copy.
        code = """
            import numpy as np
            import tensorflow as tf
            import tensorflow_tenon

            strategy = tensorflow_tenon.MultiWorkerStrategy()
            with strategy.scope():  # The first worker's value is sent to the others.
                start = tf.Variable(tf.fill([5 << 20], strategy.cluster_resolver.task_id + 7.0))

            def replica(size):
                context = tf.distribute.get_replica_context()
                own = tf.cast(tf.range(size) % 999 + context.replica_id_in_sync_group, tf.float32)
                return context.all_reduce("SUM", own), context.all_gather(own[:2], axis=0)

            for size in (3, 17 << 20):
                results = tf.function(lambda: strategy.run(replica, (size,)))()
                for total, gathered in strategy.experimental_local_results(results):
                    np.testing.assert_array_equal(total, np.arange(size, dtype="i") % 999 * 4 + 6)
                    np.testing.assert_array_equal(gathered, [0, 1, 1, 2, 2, 3, 3, 4])
            for copy in start.values:
                np.testing.assert_array_equal(copy, 7)
                print(copy.device)
        """
        workers = self.start("-c", textwrap.dedent(code), TENON_DEVICES="2")
        for task, worker in enumerate(workers):
            devices = [f"/job:worker/replica:0/task:{task}/device:TENON:{i}" for i in range(2)]
            self.assertEqual(self.finish(worker).split(), devices)

    def test_without_the_device_it_says_so(self):
        code = "import tensorflow_tenon; tensorflow_tenon.MultiWorkerStrategy()"
        result = processes.run_python(code, check=False, TENON="off")
        self.assertIn("RuntimeError: MultiWorkerStrategy needs a visible TENON", result.stderr)
