"""The script under test: `planted_runs.py LIBRARY DEVICE MISTAKE:SIZE...`. It catches errors."""

import faulthandler
import json
import resource
import sys

import tensorflow as tf


def main(library, device, *cases):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()  # As absl and pytest do, after checked mode has taken the signals.
    planted = tf.load_op_library(library).planted
    errors = {}
    for case in cases:
        mistake, size = case.split(":")

        @tf.function(autograph=False)
        def run(x, mistake=mistake):
            with tf.device(device or None):
                return planted(x, mistake, name="culprit")

        x = tf.constant([1.0]) if size == "1" else tf.range(float(size))
        try:
            for _ in range(2):
                assert (run(x).numpy() == x.numpy()).all()
            errors[case] = None
        except tf.errors.InternalError as error:
            errors[case] = error.message
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
