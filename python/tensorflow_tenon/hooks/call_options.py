"""Leaves the device out of the configuration that function calls carry into saved files."""

from typing import Any

from tensorflow.core.protobuf import config_pb2
from tensorflow.python.eager import context

from tensorflow_tenon import _core


def _without_device(config: Any) -> Any:
    if not isinstance(config, config_pb2.ConfigProto):
        return config
    result = config_pb2.ConfigProto()
    result.CopyFrom(config)
    result.device_count.pop(_core.DEVICE_TYPE, None)
    if visible := result.pluggable_device_options.visible_device_list:
        others = (name for name in visible.split(",") if name.split(":")[0] != _core.DEVICE_TYPE)
        result.pluggable_device_options.visible_device_list = ",".join(others)
    return result


def install() -> None:
    options = context.FunctionCallOptions
    original = options.config_proto_serialized
    options.config_proto_serialized = original.setter(
        lambda self, config: original.fset(self, _without_device(config))
    )
