"""How the ops reach a fresh process, and what the wheel's libraries hold."""

import re
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from elftools.elf.elffile import ELFFile

import tensorflow_tenon
from tensorflow_tenon import _core, sphere
from tests.support import processes

PACKAGE = Path(tensorflow_tenon.__file__).parent


class Model(tf.Module):
    def __init__(self):
        self.fields = tensorflow_tenon.ArrayContainer(tf.float64)
        # Degree 1, on a grid that fills no whole vector.
        self.fields.append(np.cos(sphere.grid(36)[0])[:, None] * np.ones(74))

    @tf.function(input_signature=[tf.TensorSpec([], tf.float64)])
    def decay(self, time):
        field = self.fields.get(0)
        return tf.reduce_mean(sphere.diffuse(field, time)[0] / field[0])


_USE_MODEL = """
import math, sys
{imports}
assert "tensorflow_tenon.sphere" not in sys.modules
model, time = tf.saved_model.load(sys.argv[1]), tf.constant(0.5, tf.float64)
with tf.GradientTape() as tape:
    tape.watch(time)
    decay = model.decay(time)
assert math.isclose(decay, 1 / math.e), decay
assert math.isclose(tape.gradient(decay, time), -2 / math.e)
print(tf.config.list_logical_devices()[-1].name)
"""


class LoadingTest(parameterized.TestCase):
    @parameterized.parameters(
        ("import tensorflow_tenon, tensorflow as tf", "off", "CPU", 0),
        ("import tensorflow as tf, tensorflow_tenon", "on", "TENON", 1),
    )
    def test_a_fresh_process_loads_a_saved_model(self, imports, mode, device, rung):
        # Each process also covers an instruction set below the one that the other tests run on.
        best = _core.text(_core.library(), "tenon_isa")
        below = {"avx512": ["sse2", "avx2"], "avx2": ["sse2"] * 2, "sve": ["neon"] * 2}
        isa = below.get(best, [best] * 2)[rung]
        folder = self.enter_context(tempfile.TemporaryDirectory())
        tf.saved_model.save(Model(), folder)
        code = _USE_MODEL.format(imports=imports)
        result = processes.run_python(code, folder, TENON=mode, TENON_ISA=isa)
        self.assertIn(f"device:{device}:0", result.stdout)
        self.assertEmpty(processes.tenon_lines(result))

    def test_an_unsupported_tensorflow_fails_only_on_use(self):
        result = processes.run_python(
            """
            import _tensorflow_tenon_imports, sys
            sys.meta_path.remove(_tensorflow_tenon_imports._Finder)
            import tensorflow as tf
            tf.__version__ = "2.99.0"
            from tensorflow_tenon import ArrayContainer, sphere
            for use in (lambda: ArrayContainer(tf.float32), lambda: sphere.laplacian([[1.0, 2.0]])):
                try:
                    use()
                except RuntimeError as error:
                    print(error)
            """,
            TENON="off",
        )
        release = re.escape(".".join(tf.__version__.split(".")[:2]))
        self.assertLen(
            re.findall(f"TensorFlow 2.99.0 is not supported.*{release}", result.stdout), 2
        )


def holds_protobuf(path):
    """Looks for messages of protobuf's runtime, which survive stripping and hidden symbols."""
    with open(path, "rb") as file:
        constants = ELFFile(file).get_section_by_name(".rodata").data()
    return (
        b"exceeded maximum protobuf size" in constants or b"google/protobuf/arena.cc" in constants
    )


class LibrariesTest(parameterized.TestCase):
    def test_none_holds_a_second_protobuf(self):
        self.assertTrue(holds_protobuf(Path(tf.__file__).with_name("libtensorflow_framework.so.2")))
        ours = [*PACKAGE.rglob("*.so"), *PACKAGE.parent.glob("tensorflow-plugins/libtenon*.so")]
        names = {"libtenon_core.so", "libtenon_loader.so", "libtenon_ops.so"}
        self.assertContainsSubset(names, {path.name for path in ours})
        for path in ours:
            self.assertFalse(holds_protobuf(path), path)
            with open(path, "rb") as file:
                needed = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
                self.assertNotRegex(" ".join(tag.needed for tag in needed), "proto|absl")

    def test_the_ops_export_nothing(self):
        for path in PACKAGE.glob("lib/*/libtenon_ops.so"):
            with open(path, "rb") as file:
                symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
                self.assertEmpty([s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF"])
