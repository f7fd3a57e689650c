"""Has a call of a function from eager code use the executor of plugin/tensorflow/executor.h.

The choice is made at the call, and not in the context's options, which graphs carry into files.
"""

from typing import Any

from tensorflow.python.eager import cancellation, context, execute

from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    original = context.Context.call_function

    @replaces(context.Context, "call_function")
    def call_function(self: Any, name: bytes, tensor_inputs: list[Any], num_outputs: int) -> Any:
        options = self.function_call_options.as_attrs()
        # Another process, which a cluster may send the call to, may have no such executor.
        if options["executor_type"] or self._server_def or cancellation.context() is not None:
            return original(self, name, tensor_inputs, num_outputs)
        attributes = ("executor_type", "TENON", "config_proto", options["config_proto"])
        return execute.execute(name.decode(), num_outputs, tensor_inputs, attributes, self) or None
