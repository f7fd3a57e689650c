"""Answers `experimental_get_compiler_ir` for the device with the CPU's IR, which is what runs."""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import resource_variable_ops

from tensorflow_tenon import _core
from tensorflow_tenon.hooks._patching import replaces

_ON_DEVICE = f":{_core.DEVICE_TYPE}:"


def _for_cpu(value: Any) -> Any:
    """XLA refuses another device's variable, so it gets one on the CPU with the same value."""
    if value.dtype != tf.resource or _ON_DEVICE not in getattr(value, "device", ""):
        return value
    dtype = resource_variable_ops.get_eager_safe_handle_data(value).shape_and_type[0].dtype
    content = tf.raw_ops.ReadVariableOp(resource=value, dtype=dtype)
    with tf.device("CPU:0"):
        return tf.Variable(content).handle


def install() -> None:
    get = context.Context.get_compiler_ir

    @replaces(context.Context, "get_compiler_ir")
    def get_for_cpu(
        self: Any,
        device_name: str,
        platform_name: str | None,
        function_name: str,
        flat_args: list[Any],
        captured_inputs: list[Any],
        stage: str = "hlo",
    ) -> Any:
        if _ON_DEVICE in device_name:
            device_name = device_name.partition(_ON_DEVICE)[0] + ":CPU:0"
        if ":CPU:" in device_name:
            flat_args = [_for_cpu(value) for value in flat_args]
            captured_inputs = [_for_cpu(value) for value in captured_inputs]
        return get(
            self, device_name, platform_name, function_name, flat_args, captured_inputs, stage
        )
