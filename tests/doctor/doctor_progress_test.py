"""What is slow is not taken for a hang."""

import os
from unittest import mock

from absl.testing import parameterized

from tensorflow_tenon._doctor import children, progress
from tests.doctor import doctor_runs


class ProgressTest(doctor_runs.DoctorTest):
    @parameterized.named_parameters(
        ("asleep", {}, 5.5),
        ("spinning", {"is_runnable": True, "cpu_time": 0.5}, 5.5),
        ("waiting_for_a_cpu", {"is_runnable": True}, 5),
        ("reading_a_slow_disk", {"pages_read": 1}, 0),
        ("at_its_next_step", {"log_size": 1}, 0),
        ("suspended_with_the_doctor", {"time": 600}, 6),
    )
    def test_half_a_second_more(self, change, expected):
        before = progress.Reading(time=0, cpu_time=0, is_runnable=False, pages_read=0, log_size=0)
        now = before._replace(**{"time": 0.5} | change)
        self.assertEqual(progress.stalled_for(5, before, now), expected)

    def import_stand_in(self, tensorflow, modules):
        self.write({"tensorflow/__init__.py": tensorflow} | modules)
        with mock.patch.dict(os.environ, PYTHONPATH=str(self.folder)):
            return children.run("plugins", seconds=2).failure

    def test_import_that_takes_twice_the_timeout(self):
        modules = {f"part{number}.py": "import time; time.sleep(0.2)" for number in range(20)}
        imports = "\n".join(f"import {name.removesuffix('.py')}" for name in modules)
        self.assertIsNone(self.import_stand_in(imports, modules))

    @parameterized.parameters(
        "import signal, stuck; signal.pause()",
        # An import that is tried again and again is no progress.
        "while True:\n try: import stuck.absent\n except ImportError: pass",
    )
    def test_import_that_hangs(self, source):
        failure = self.import_stand_in(source, {"stuck.py": ""})
        self.assertEqual(failure.code, "hang")
        self.assertIn("after it began to import stuck", failure.evidence[0])
