"""The script under test: `planted_runs.py LIBRARY MISTAKE:SIZE[:WAY]...`. It catches errors."""

import faulthandler
import functools
import json
import resource
import sys

import tensorflow as tf


def call(library, mistake, way, x):
    options = {"mistake": mistake, "name": "culprit"}
    if way == "stateful":
        return library.planted_with_state(x, **options)
    if way == "strings":
        return library.planted_with_text(x, "text", **options)
    if way == "folded":
        return library.planted(tf.range(float(x.shape[0])), **options) + 0 * x
    if way == "slice":
        return library.planted(tf.concat([x, x], 0)[: x.shape[0]], **options)
    if way == "dataset":
        planted = functools.partial(library.planted, **options)
        return tf.data.Dataset.from_tensors(x).map(planted).get_single_element()
    with tf.device("CPU:0" if way == "cpu" else None):
        return library.planted(x, **options)


def main(path, *cases):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()  # As absl and pytest do, after checked mode has taken the signals.
    library = tf.load_op_library(path)
    errors = {}
    for case in cases:
        mistake, size, way = f"{case}:".split(":")[:3]
        run = tf.function(functools.partial(call, library, mistake, way), autograph=False)
        x = tf.range(float(size))
        try:
            for _ in range(2):
                assert (run(x).numpy() == x.numpy())[mistake == "never_repeats" :].all()
            errors[case] = None
        except tf.errors.InternalError as error:
            errors[case] = error.message
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
