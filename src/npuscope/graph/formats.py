"""Says what a file is when it is not a TFLite model, and what to do about it."""

import re

from npuscope.graph.schema import FILE_IDENTIFIER

_ONNX = rb"\A\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]"
_SAVED_MODEL = rb"(?s)\A\x08[\x01\x02]\x12.*(tensorflow|serve|VarHandleOp)"
HEAD_BYTES = 8192
_WRITE = '\nExport it with: open("model.tflite", "wb").write(tf.lite.TFLiteConverter.{}.convert())'
_FROM_KERAS = _WRITE.format("from_keras_model(model)")
_FROM_SAVED_MODEL = _WRITE.format("from_saved_model(folder)")
_FROM_PYTORCH = '\nExport it with: torch.onnx.export(model.eval(), (example_input,), "model.onnx")'
_UNPACK = "Unpack it and give the .tflite file inside."
_AS_TEXT = "Copy or download it again in binary mode."

_SIGNS = [
    (rb"\Aversion https://git-lfs", "a Git LFS pointer, not the model itself", "Run 'git lfs pull' to fetch it."),
    (
        rb"(?is)\A(\xef\xbb\xbf)?\s*<.{0,1000}?(doctype html|html|head|body)\b",
        "an HTML page, not a model",
        "Download the raw file rather than the page that shows it.",
    ),
    (rb"\A\x89HDF", "a Keras (HDF5) model", _FROM_KERAS),
    (rb"(?s)\APK\x03\x04.*(metadata\.json|config\.json|\.weights\.h5)", "a Keras model in a zip file", _FROM_KERAS),
    (rb"(?s)\APK\x03\x04.*data\.pkl|\A\x80[\x02-\x05]", "a PyTorch model or another Python pickle", _FROM_PYTORCH),
    (rb"\A.{0,4}PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\A\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"(?s)\A(.{257}ustar|BZh\d|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd)", "an archive", _UNPACK),
    (rb'(?s)\A.{2}\0{6}\{"', "a safetensors file, with weights and no graph", _FROM_PYTORCH),
    (_SAVED_MODEL, "a TensorFlow SavedModel", _FROM_SAVED_MODEL),
    (_ONNX, "an ONNX model", "Give the .tflite file that optimising it makes."),
    (rb"\A.{4}ORTM", "in ONNX Runtime's own format", "Give the .onnx file that it was made from."),
    (rb"(?s)\A.{4}ET\d\d", "an ExecuTorch program", "Export the model to a .tflite file instead."),
    (
        rb"(?i)0x54\s*,\s*0x46\s*,\s*0x4c\s*,\s*0x33|(char|int8_t)[^;=\n]{1,80}\[\w*\][^;=]{0,80}=\s*[{\"]",
        "C source with the model as an array",
        "Give the .tflite file that it was made from.",
    ),
    (rb"(?s)\A\xff\xfe.{0,16}T\0F\0L\0003\0", "a model that was saved as UTF-16 text", _AS_TEXT),
    (rb"\A(\x89PNG|\xff\xd8\xff|GIF8)", "an image, not a model", "Give a .tflite file."),
]  # fmt: skip


def has_identifier(data: bytes) -> bool:
    return data[4:8] == FILE_IDENTIFIER


def is_onnx(data: bytes) -> bool:
    head = data[:HEAD_BYTES]
    return not has_identifier(head) and bool(re.search(_ONNX, head)) and not re.search(_SAVED_MODEL, head)


def describe_foreign(data: bytes, name: str) -> str:
    """The error for a file that lacks the TFLite identifier."""
    if not data:
        return f"{name} is empty. Export or download the model again."
    head = data[:HEAD_BYTES]
    for pattern, what, remedy in _SIGNS:
        if re.search(pattern, head):
            return f"{name} is {what}. {remedy}".replace(" \n", "\n")
    if len(data) < 8:
        return f"{name} is truncated: it has only {len(data)} bytes. Export or download the model again."
    return f"{name} is not a TFLite model: it lacks the TFL3 identifier. Give a .tflite file."


def describe_damage(data: bytes, name: str, cause: str, *, overrun: bool) -> str:
    """The error for a TFLite file that breaks the format."""
    if data.count(b"\n") == data.count(b"\r\n") > 0:
        return f"{name} is damaged: its line endings were changed to CRLF, as if it were text.\n{_AS_TEXT}"
    state = "truncated or damaged" if overrun else "damaged"
    return f"{name} is {state}: {cause}.\nExport or download the model again."
