"""Names the files of TensorFlow and Keras, which no runtime reads, and says how to convert them."""

import re
import zipfile
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.proto_fields import LENGTH

# Schema version 1, then a graph with its description. An ONNX file has its producer's name there.
SAVED_MODEL = re.compile(rb"\x08\x01\x12" + LENGTH + rb"[\x0a\x12]|saved_model_schema_version")
SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_WEIGHTS = ("model.weights.h5", "model.weights.npz")
HDF5 = b"\x89HDF"
THEN = "Write the result to a .tflite file, and name that."


def refuse_tensorflow(path: Path, head: bytes) -> None:
    """Raise InputError if the file, which starts with `head`, is a SavedModel or a Keras model."""
    if SAVED_MODEL.match(head):
        raise _saved_model(path, path.parent)
    if head.startswith(HDF5) and path.name.endswith(".weights.h5"):
        raise InputError(
            f"{path} is a Keras file of weights, without the graph. Build the model, call its "
            f"load_weights(), and convert it: tf.lite.TFLiteConverter.from_keras_model(model)"
            f".convert(). {THEN}"
        )
    if head.startswith(HDF5):
        raise _keras(path, "a Keras HDF5 file")
    if head.startswith(b"PK") and {*KERAS_WEIGHTS} & {*_names_in_zip(path)}:
        raise _keras(path, "a Keras model")


def refuse_tensorflow_folder(folder: Path) -> None:
    """Raise InputError if it is a SavedModel or a Keras model with no conversion in it."""
    if any(folder.glob("*.tflite")) or any(folder.glob("*.onnx")):
        return
    if any((folder / name).is_file() for name in SAVED_MODEL_NAMES):
        raise _saved_model(folder, folder)
    if any((folder / name).is_file() for name in KERAS_WEIGHTS):
        raise _keras(folder, "a Keras model")


def _saved_model(path: Path, folder: Path) -> InputError:
    return InputError(
        f"{path} is a TensorFlow SavedModel, which none of the runtimes reads. Convert it to .onnx "
        "with tf2onnx, or to .tflite with "
        f'tf.lite.TFLiteConverter.from_saved_model("{folder}").convert(), and name the result.'
    )


def _keras(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} is {kind}, which none of the runtimes reads. Convert it: "
        f'tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model("{path}")).convert(). '
        f"{THEN}"
    )


def _names_in_zip(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return []
