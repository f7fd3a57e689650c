"""MultiWorkerStrategy, with two worker processes on the loopback interface."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest

from tests.support import processes

EXAMPLE = Path(__file__).parents[2] / "examples/multi_worker/train.py"
PATIENCE = 180  # Seconds after which a worker counts as hung.


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def saved_values(folder):
    reader = tf.train.load_checkpoint(tf.train.latest_checkpoint(folder))
    names = sorted(reader.get_variable_to_shape_map())
    return {name: reader.get_tensor(name) for name in names if name.startswith(("wei", "opt"))}


class WorkersTest(absltest.TestCase):
    def start(self, *arguments, **variables):
        """Starts two workers, each with its standard error in the file `log`."""
        cluster, workers = {"worker": free_addresses(2)}, []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            log = Path(self.enter_context(tempfile.TemporaryDirectory()), "log")
            worker = subprocess.Popen(
                [sys.executable, *arguments],
                # gRPC would otherwise send even loopback traffic to the machine's proxy.
                env=os.environ | variables | {"TF_CONFIG": config, "no_grpc_proxy": "127.0.0.1"},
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
        example = [EXAMPLE, "--save_every=5", "--timeout=30", f"--checkpoints={shared}"]

        survivor, victim = self.start(*example, "--steps=1000000")
        self.assertEqual(survivor.stdout.readline(), "2 replicas start after step 0\n")
        self.assertStartsWith(survivor.stdout.readline(), "step 5:")
        victim.kill()
        self.finish(survivor, status=1)
        self.assertRegex(survivor.log.read_text(), r"training stopped with \w+Error")

        saved = int(tf.train.latest_checkpoint(shared).rpartition("-")[2])
        steps = f"--steps={saved + 10}"
        for worker in self.start("-m", "tensorflow_tenon._cli", "profile", *example, steps):
            self.assertStartsWith(self.finish(worker), f"2 replicas start after step {saved}\n")
            on_device = worker.log.read_text().partition("on the CPU")[0]
            self.assertEqual(
                re.findall(r"Conv2DBackpropFilter +(\w+) +(\d+)", on_device), [("tuned", "10")]
            )
            self.assertIn("CollectiveReduceV2", on_device)

        subprocess.run([sys.executable, EXAMPLE, f"--checkpoints={alone}", steps], check=True)
        found, expected = saved_values(shared), saved_values(alone)
        self.assertEqual(found.keys(), expected.keys())
        self.assertLen(found, 10)  # Four weights, their momenta, the rate and the step.
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, atol=1e-5, err_msg=name)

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
