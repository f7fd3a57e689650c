"""Imports TensorFlow as a program would, and runs an op on Tenon's device."""

import importlib

import tensorflow_tenon
from tensorflow_tenon._doctor.probes import channel


def main() -> None:
    channel.step("import tensorflow", channel.REINSTALL)
    tf = importlib.import_module("tensorflow")
    devices = [d.name.removeprefix("/physical_device:") for d in tf.config.list_physical_devices()]
    channel.fact("devices", ", ".join(devices))
    if "TENON:0" not in devices:
        return

    fix = "Set TENON=off to go on without Tenon, and report this output as a bug."
    channel.step("run MatMul on TENON:0", fix)
    np = importlib.import_module("numpy")
    # Small integers, so that the product is exact in any order of summation.
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 96, 96)).astype(np.float32)
    tf.config.set_soft_device_placement(False)
    with tensorflow_tenon.trace() as trace, tf.device("TENON:0"):
        error = np.abs(tf.matmul(a, b).numpy() - a @ b).max()
    channel.fact("instruction set", str(trace.isa))
    if error == 0 and (routes := trace.routes("MatMul")):
        channel.fact("MatMul on TENON:0", f"correct, by the {' and '.join(routes)} route")
    else:
        evidence = [f"largest error {error}; routes {sorted(trace.routes('MatMul'))}"]
        channel.fault("wrong-result", "MatMul did not run correctly on TENON:0", evidence, fix)
