"""The names of a model's classes: from the user's file, from the model itself, or COCO's."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import yaml

from npuscope.errors import InputError
from npuscope.files import decode_text, read_limited
from npuscope.graph.model import Graph

LIMIT_BYTES = 16 << 20

# The categories of the COCO data set (cocodataset.org), from id 1 to 90. Ten ids were never used.
_COCO_TEXT = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,"
    "laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,"
    "scissors,teddy bear,hair drier,toothbrush"
)
COCO_90 = _COCO_TEXT.split(",")
COCO_NAMES = {80: [name for name in COCO_90 if name], 90: COCO_90, 91: ["", *COCO_90]}
"""By the number of classes that a model has."""

# Darknet's lists use Pascal VOC's words for some of COCO's classes.
_SAME_CLASS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}
_BACKGROUND = ("background", "???", "dummy", "unlabeled")
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,;]\s*|\s+)(\S.*)")
_YAML_NAMES = re.compile(r"""^\s*["']?names["']?\s*:""", re.MULTILINE)
_SYNSET = re.compile(r"(n\d{8})\s+(.*)")


class ClassNames:
    def __init__(self, names: Sequence[str]) -> None:
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._synonyms: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(names):
            self._whole[_key(name)].append(number)
            # ImageNet's lists read "n01440764 tench, Tinca tinca".
            for synonym in {_key(part) for part in _SYNSET.sub(r"\1,\2", name).split(",")}:
                self._synonyms[synonym].append(number)

    def find(self, name: str, where: str) -> int | None:
        key = _key(name)
        numbers = (self._whole.get(key) or self._synonyms.get(key, [])) if key else []
        if len(numbers) > 1:
            raise InputError(
                f"{where}: {name!r} names both class {numbers[0]} and class {numbers[1]} of the model. "
                "Write its number."
            )
        return numbers[0] if numbers else None


def class_names(graph: Graph, class_count: int | None, path: Path | None) -> ClassNames | None:
    if path is None:
        lists = (_line_up(_parse(text), class_count) for text in _embedded_texts(graph))
        return next((ClassNames(names) for names in lists if names), None)
    text = decode_text(read_limited(path, LIMIT_BYTES, "a list of class names"))
    is_yaml = path.suffix.lower() in (".yaml", ".yml", ".json") or _YAML_NAMES.search(text)
    names = _parse_yaml(text, path) if is_yaml else _parse(text)
    if lined_up := _line_up(names, class_count):
        return ClassNames(lined_up)
    has = "" if class_count is None else f", but the model has {class_count} classes"
    raise InputError(f"{path} names {len(names)} classes{has}. Give one name a line, in the model's order.")


def _parse(text: str) -> list[str]:
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = [_NUMBERED.fullmatch(line) for line in lines if line]
    if numbered and all(numbered):
        by_number = {int(match[1]): match[2] for match in numbered if match}
        if len(by_number) == len(numbered):
            return _in_order(by_number)
    return lines


def _parse_yaml(text: str, path: Path) -> list[str]:
    """Ultralytics' data.yaml or metadata.yaml, whose `names` is a list or is keyed by number. JSON is YAML too."""
    try:
        # This loader makes only strings, so classes such as "no", "on" and "007" keep their names.
        document = yaml.load(text.expandtabs(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise InputError(f"{where}: not valid YAML ({cause}). Correct it.") from None
    names = document.get("names", document) if isinstance(document, dict) else document
    if isinstance(names, dict) and names and all(re.fullmatch("[0-9]{1,6}", key) for key in names):
        names = _in_order({int(number): name for number, name in names.items()})
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path} has no list of class names. Write 'names: [cat, dog]', or one name a line.")
    return names


def _in_order(by_number: dict[int, str]) -> list[str]:
    return [by_number.get(number, "") for number in range(min(by_number), max(by_number) + 1)]


def _line_up(names: list[str], class_count: int | None) -> list[str] | None:
    """One name for each class. Lists and models differ in whether they count the background."""
    for reading in (names, [name for name in names if name]):
        has_background = bool(reading) and _key(reading[0]) in _BACKGROUND
        if len(reading) == class_count:
            return reading
        if has_background and class_count in (None, len(reading) - 1):
            return reading[1:]
        if class_count is None:
            return reading
        if not has_background and (len(reading), class_count) == (1000, 1001):
            return ["background", *reading]
        if list(map(_key, reading)) == list(map(_key, COCO_NAMES[80])):
            return COCO_NAMES.get(class_count)
    return None


def _embedded_texts(graph: Graph) -> list[str]:
    """TFLite's metadata tools append a zip archive with the labels to the model."""
    try:
        with zipfile.ZipFile(io.BytesIO(graph.data)) as archive:
            return [
                decode_text(archive.read(entry))
                for entry in archive.infolist()[:16]
                if entry.filename.endswith(".txt") and entry.file_size <= LIMIT_BYTES
            ]
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, OSError):
        return []


def _key(name: str) -> str:
    key = re.sub(r"[\s_'\"-]", "", name.casefold())
    return _SAME_CLASS.get(key, key)
