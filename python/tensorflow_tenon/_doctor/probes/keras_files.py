"""Finds why Keras does not load a .keras or .h5 file. These hold layers by name, and no ops."""

import json
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from tensorflow_tenon import _model_files
from tensorflow_tenon._doctor.probes import channel

# How each format stores a lambda: as bytecode, which loading the model would run.
_BYTECODE = re.compile(r'"__lambda__"|"\w+_type": "lambda"')
_UNKNOWN = re.compile(r"(?:Could not locate (?:class|function)|Unknown [\w ]+:) '([^']+)'")


def _read(path: Path, is_h5: bool) -> tuple[str, str | None]:
    """Returns the release of Keras that saved it, and its configuration unless it has none."""
    if is_h5:
        import h5py

        with h5py.File(path, "r") as file:
            version, config = (file.attrs.get(name) for name in ("keras_version", "model_config"))
        version = version.decode() if isinstance(version, bytes) else version
    else:
        folder: Any = path if path.is_dir() else zipfile.Path(path)
        version = json.loads((folder / "metadata.json").read_bytes()).get("keras_version")
        config = (folder / "config.json").read_bytes()
    return str(version or "of unknown version"), config and json.dumps(json.loads(config))


def _load(keras: Any, path: Path, is_h5: bool) -> None:
    # Keras goes by the suffix, whatever the file holds.
    with tempfile.TemporaryDirectory(prefix="tenon-doctor-") as folder:
        link = Path(folder, "model.h5" if is_h5 else "model.keras")
        link.symlink_to(path)
        keras.models.load_model(path if path.is_dir() else link, compile=False, safe_mode=True)


def _report(error: BaseException, version: str, saved_by: str) -> None:
    # Each layer around the one that fails repeats the error, with its whole configuration.
    while isinstance(error, TypeError) and error.__context__:
        error = error.__context__
    evidence = [f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]]
    other = f"use Keras {saved_by}, which saved it"
    if saved_by.startswith("2.") and not version.startswith("2."):
        other = "install tf_keras and set TF_USE_LEGACY_KERAS=1, since Keras 2 saved it"
    if unknown := _UNKNOWN.search(str(error)):
        fix = "Before loading the model, import the code that registers it, or pass custom_objects."
        fix += f" If it is Keras's own, {other}." * (saved_by != version)
        channel.fault(
            "unknown-object", f"Keras {version} does not know {unknown[1]}", evidence, fix
        )
    else:
        fix = "Save the model again" + f", or {other}" * (saved_by != version) + "."
        channel.fault("keras-load", f"Keras {version} cannot load the model", evidence, fix)


def _report_damage(reason: str) -> None:
    cause = f"is a damaged or truncated Keras model ({reason})"
    channel.fault("unreadable", cause, [], "Save or download the model again.")


def examine(tf: Any, path: Path, is_static: bool) -> None:
    channel.step("read the model", "Save the model again.")
    kind = _model_files.format_of(path)
    if kind == "damaged":
        return _report_damage("neither a Keras archive nor HDF5")
    is_h5 = kind == "h5"
    try:
        saved_by, config = _read(path, is_h5)
    except Exception as error:  # h5py, zipfile and json raise many kinds on damaged input.
        return _report_damage(str(error))
    if not config:
        cause = "is an HDF5 file with no model in it, such as one of weights alone"
        return channel.fault("unreadable", cause, [], "Save the whole model, with model.save.")
    channel.fact("saved by", f"Keras {saved_by}")
    if _BYTECODE.search(config):
        return channel.warning(
            "python-code",
            "the model holds Python bytecode, so the doctor did not load it",
            ["it has a lambda, as a Lambda layer does"],
            "If you trust it, load it with safe_mode=False, in the Python release that saved it.",
        )
    if is_static:
        return channel.fact("not loaded", "under --static")
    channel.step("load the model", "Save the model again.")
    version = tf.keras.version() if hasattr(tf.keras, "version") else tf.__version__
    try:
        _load(tf.keras, path, is_h5)
    except Exception as error:  # Whatever a layer's constructor raises.
        return _report(error, version, saved_by)
    channel.fact("loaded by", f"Keras {version}, with compile=False")
