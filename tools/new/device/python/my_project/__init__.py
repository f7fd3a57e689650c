"""TensorFlow finds the device by itself. This package holds its libraries."""

DEVICE_TYPE = "MY_PROJECT"
