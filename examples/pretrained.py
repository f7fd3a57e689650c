"""Classifies photographs with Microsoft's pretrained ResNet-50, on stock TensorFlow and on TENON.

Fails unless both give the same five classes in the same order. The weights (100 MB) come from
huggingface.co, and the photographs ship with scikit-learn and Matplotlib.
"""

import json
import os
import struct
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from tools.benchmarks import sides

_FOLDER = flags.DEFINE_string("folder", None, "Where the model is, or is to be kept.")
_MODEL = "https://huggingface.co/microsoft/resnet-50/resolve/main"


def _fetch(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        print(f"fetching {name}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            Path(urllib.request.urlretrieve(f"{_MODEL}/{name}", folder / f"{name}.part")[0]).rename(
                folder / name
            )
        except OSError as error:
            raise SystemExit(f"cannot fetch {_MODEL}/{name}: {error}") from error
    return folder / name


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    return {
        name: np.frombuffer(
            data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], "<f4"
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def _resnet(weights: dict[str, np.ndarray]) -> Any:
    import keras
    from keras import layers

    def unit(x: Any, name: str, stride: int = 1) -> Any:
        kernel = weights[f"{name}.convolution.weight"].transpose(2, 3, 1, 0)
        convolution = layers.Conv2D(kernel.shape[3], kernel.shape[0], stride, use_bias=False)
        normalization = layers.BatchNormalization(epsilon=1e-5)
        x = normalization(convolution(layers.ZeroPadding2D(kernel.shape[0] // 2)(x)))
        convolution.set_weights([kernel])
        parts = "weight", "bias", "running_mean", "running_var"
        normalization.set_weights([weights[f"{name}.normalization.{part}"] for part in parts])
        return x

    images = keras.Input([224, 224, 3])
    x = layers.ReLU()(unit(images, "resnet.embedder.embedder", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            stride = 2 if stage and not block else 1
            y = layers.ReLU()(unit(x, f"{name}.layer.0"))
            y = unit(layers.ReLU()(unit(y, f"{name}.layer.1", stride)), f"{name}.layer.2")
            x = layers.ReLU()(y + (x if block else unit(x, f"{name}.shortcut", stride)))
    classifier = layers.Dense(1000, "softmax")
    model = keras.Model(images, classifier(layers.GlobalAveragePooling2D()(x)))
    classifier.set_weights([weights["classifier.1.weight"].T, weights["classifier.1.bias"]])
    return model


def _photographs() -> dict[str, np.ndarray]:
    from matplotlib import cbook
    from PIL import Image, ImageOps
    from sklearn import datasets

    files = [
        *datasets.load_sample_images().filenames,
        cbook.get_sample_data("grace_hopper.jpg", asfileobj=False),
    ]
    pixels = {
        Path(str(f)).name: np.array(ImageOps.fit(Image.open(str(f)), (224, 224))) / 255
        for f in files
    }
    return {name: (x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] for name, x in pixels.items()}


def classify(weights: Path, images: np.ndarray) -> tuple[np.ndarray, str]:
    """Returns the probabilities, and the device of the weights."""
    model = _resnet(_read_safetensors(weights))
    return model.predict_on_batch(images), model.weights[0].value.device.split("device:")[-1]


def main(argv: list[str]) -> int:
    del argv
    photographs = _photographs()
    images = np.array(list(photographs.values()), "float32")
    with tempfile.TemporaryDirectory() as temporary, sides.start() as pools:
        folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), _FOLDER.value or temporary)
        labels = json.loads(_fetch(folder, "config.json").read_text())["id2label"]
        weights = _fetch(folder, "model.safetensors")
        (stock, _), (tenon, device) = (
            pools[side].submit(classify, weights, images).result()
            for side in ("oneDNN off", "Tenon")
        )
    stock_top, tenon_top = (np.argsort(-p)[:, :5] for p in (stock, tenon))
    for i, name in enumerate(photographs):
        print(f"\n{name:<24}{'stock':>10}{device:>10}")
        for label in stock_top[i]:
            title = labels[str(label)].split(",")[0]
            print(f"  {title:<22}{stock[i, label]:>10.6f}{tenon[i, label]:>10.6f}")
    same = np.array_equal(stock_top, tenon_top)
    print(f"\nThe top five {'match' if same else 'DIFFER'}.")
    print(f"The largest difference is {np.abs(stock - tenon).max():.1e}.")
    return 0 if same else 1


if __name__ == "__main__":
    app.run(main)
