"""Libraries of custom ops."""

load(":tensorflow.bzl", "tf_cc_library", "tf_shared_library")

def op_library(name, srcs, deps = [], **kwargs):
    """A library for tf.load_op_library: RELEASE/libNAME.so for each TensorFlow release.

    NAME is the one that --tensorflow selects, for the target architecture. It takes protobuf and
    absl from TensorFlow, exports no symbol, and fails to link if a symbol is missing.

    Args:
      name: the name.
      srcs: the sources and headers that include TensorFlow's. They compile once for each release.
      deps: libraries that include nothing of TensorFlow, protobuf or absl. They compile once.
      **kwargs: the attributes of every rule, such as `visibility`.
    """
    tf_cc_library(
        name = name + "_kernels",
        srcs = srcs,
        deps = deps,
        # Ops register themselves, so nothing refers to them.
        alwayslink = True,
        testonly = kwargs.get("testonly", False),
    )
    tf_shared_library(name = name, tf_deps = [":%s_kernels" % name], **kwargs)
