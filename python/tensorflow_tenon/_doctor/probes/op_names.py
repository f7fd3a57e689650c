"""Opens op libraries so that an op whose name is taken aborts the process.

tf.load_op_library hides that clash: it keeps the first definition and drops the library's.
"""

import ctypes
import os

from tensorflow_tenon._doctor.probes import channel


def main(tensorflow: str, *paths: str) -> None:
    # Until the registry is first read, it only queues what it is given.
    channel.load_native_tensorflow(tensorflow)[1].TF_GetAllOpList()
    for path in paths:
        channel.step(f"load {os.path.basename(path)}", "Look at its static initializers.")
        ctypes.CDLL(path)
