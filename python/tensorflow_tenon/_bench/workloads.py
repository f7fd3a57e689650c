"""The ten models that Tenon's speed is stated on. Keras is imported only to build one."""

from collections.abc import Callable
from typing import Any, NamedTuple

VOCABULARY, CLASSES = 1000, 10


class Workload(NamedTuple):
    build: Callable[[Any], Any]  # Takes the keras module.
    batch: int


def _application(name: str, **options: Any) -> Callable[[Any], Any]:
    options |= {"weights": None, "classifier_activation": None}
    return lambda keras: getattr(keras.applications, name)(**options)


def _encoder(blocks: int, width: int, heads: int) -> Callable[[Any], Any]:
    def build(keras: Any) -> Any:
        nn = keras.layers
        ids = keras.Input([128], dtype="int32")
        state = nn.LayerNormalization()(nn.Embedding(VOCABULARY, width)(ids))
        for _ in range(blocks):
            mixed = nn.MultiHeadAttention(heads, width // heads)(state, state)
            state = nn.LayerNormalization()(state + mixed)
            wide = nn.Dense(4 * width, "gelu")(state)
            state = nn.LayerNormalization()(state + nn.Dense(width)(wide))
        return keras.Model(ids, nn.Dense(CLASSES)(nn.GlobalAveragePooling1D()(state)))

    return build


def _resnet20(keras: Any) -> Any:
    nn = keras.layers

    def unit(x: Any, width: int, taps: int, stride: int) -> Any:
        return nn.BatchNormalization()(nn.Conv2D(width, taps, stride, "same", use_bias=False)(x))

    images = keras.Input([32, 32, 3])
    x = nn.ReLU()(unit(images, 16, 3, 1))
    for width in [16] * 3 + [32] * 3 + [64] * 3:
        stride = width // x.shape[-1]
        branch = unit(nn.ReLU()(unit(x, width, 3, stride)), width, 3, 1)
        x = nn.ReLU()(branch + (x if stride == 1 else unit(x, width, 1, stride)))
    return keras.Model(images, nn.Dense(CLASSES)(nn.GlobalAveragePooling2D()(x)))


def _convnet(keras: Any) -> Any:
    nn = keras.layers
    stack = [keras.Input([28, 28, 1])]
    for width in 32, 64:
        stack += [nn.Conv2D(width, 3, activation="relu"), nn.MaxPooling2D()]
    return keras.Sequential([*stack, nn.Flatten(), nn.Dropout(0.5), nn.Dense(CLASSES)])


def _lstm(keras: Any) -> Any:
    nn, ids = keras.layers, keras.Input([100], dtype="int32")
    return keras.Sequential([ids, nn.Embedding(VOCABULARY, 64), nn.LSTM(128), nn.Dense(CLASSES)])


def _mlp(keras: Any) -> Any:
    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input([32]), *hidden, keras.layers.Dense(CLASSES)])


# One whose name starts with "train" is timed in `fit`, and the others in `predict_on_batch`.
WORKLOADS = {
    "infer-resnet50": Workload(_application("ResNet50"), 1),
    "infer-mobilenetv2": Workload(_application("MobileNetV2"), 8),
    "infer-inceptionv3": Workload(_application("InceptionV3"), 1),
    "infer-bert": Workload(_encoder(12, 768, 12), 1),
    "train-convnet": Workload(_convnet, 128),
    "train-resnet20": Workload(_resnet20, 64),
    "train-mobilenetv2": Workload(
        _application("MobileNetV2", input_shape=(96, 96, 3), classes=CLASSES), 16
    ),
    "train-transformer": Workload(_encoder(2, 128, 4), 32),
    "train-lstm": Workload(_lstm, 64),
    "train-mlp": Workload(_mlp, 32),
}
