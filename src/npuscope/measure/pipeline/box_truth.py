"""COCO's mean average precision of a detector, through faster-coco-eval."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from npuscope.errors import InputError
from npuscope.measure.pipeline.folder import ImageFolder, listed
from npuscope.measure.pipeline.labels import COCO_90, COCO_NAMES, ClassNames
from npuscope.measure.pipeline.scores import Prediction, Scores
from npuscope.profile import Notice

# Places in COCO's summary of twelve figures.
_METRICS = {"map": 0, "map50": 1, "map75": 2, "map_small": 3, "map_medium": 4, "map_large": 5, "mar": 8}


def _as_whole_number(value: Any) -> Any:
    """A table with gaps turns the id 7 into 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


_ImageId = Annotated[str, BeforeValidator(_as_whole_number)]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


class _Image(_Entry):
    id: _ImageId
    file_name: str
    width: float | None = Field(None, ge=0)
    height: float | None = Field(None, ge=0)


class _Annotation(_Entry):
    image_id: _ImageId
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None


class _Category(_Entry):
    id: int
    name: str | None = None
    supercategory: str | None = None


class _Coco(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


class BoxTruth:
    def __init__(
        self,
        document: Any,
        source: str,
        folder: ImageFolder,
        class_count: int | None,
        names: ClassNames | None,
        offset: int | None,
    ) -> None:
        coco = _validate(document, source)
        self._folder = folder
        self._images: dict[int, _Image] = {}
        self.absent: list[str] = []
        for image in coco.images:
            item = folder.find_one(image.file_name, source)
            if item is None:
                self.absent.append(image.file_name)
            elif self._images.setdefault(item, image) != image:
                raise InputError(f"{source} lists {folder.names[item]} twice. Keep one.")
        item_of = {image.id: item for item, image in self._images.items()}
        self._boxes = [(item_of[box.image_id], box) for box in coco.annotations if box.image_id in item_of]
        self._warnings: list[Notice] = []
        self._categories = _categories(coco)
        class_of = self._match_classes(source, class_count, names, offset)
        self._category_of = {number: category for category, number in class_of.items()}
        if len(self._category_of) < len(class_of):
            raise InputError(f"Two categories of {source} are the same class of the model. Merge them.")
        used = {box.category_id for _, box in self._boxes}
        if foreign := [
            each.name or str(each.id) for each in self._categories if each.id in used - set(class_of)
        ]:
            message = (
                f"The model has no class for these categories, which count as missed: {listed(foreign)}."
            )
            self._warnings.append(Notice(code="categories_unknown", message=message))

    @property
    def items(self) -> set[int]:
        return set(self._images)

    def score(self, predictions: dict[int, Prediction]) -> Scores:
        warnings = list(self._warnings)
        sizes = {item: self._labelled_size(item, size) for item, (size, _) in predictions.items()}
        if unlike := [self._folder.names[item] for item, size in sizes.items() if size is None]:
            message = (
                "These images have another shape than the ground truth gives, perhaps through EXIF rotation, "
                f"and were not scored: {listed(unlike)}."
            )
            warnings.append(Notice(code="image_size_differs", message=message))
        scored = {item: size for item, size in sizes.items() if size}
        detections = [
            {
                "image_id": item + 1,
                "category_id": self._category_of[round(number)],
                "score": score,
                "bbox": [left * width, top * height, (right - left) * width, (bottom - top) * height],
            }
            for item, (width, height) in scored.items()
            for number, score, left, top, right, bottom in predictions[item].found
            if round(number) in self._category_of
        ]
        return Scores(self._evaluate(set(scored), detections), len(scored), warnings)

    def _labelled_size(self, item: int, size: tuple[int, int]) -> tuple[float, float] | None:
        """The size that the boxes were drawn at. A scaled copy of the image is as good as the original."""
        image = self._images[item]
        if not image.width or not image.height:
            return size
        same_shape = abs(image.width * size[1] / (image.height * size[0]) - 1) < 0.02
        return (image.width, image.height) if same_shape else None

    def _evaluate(self, items: set[int], detections: list[dict[str, Any]]) -> dict[str, float | None]:
        from faster_coco_eval import COCO, COCOeval_faster

        # Everything is numbered afresh from 1, since the matcher takes an id of 0 for "no match".
        boxes = [
            {
                "id": number,
                "image_id": item + 1,
                "category_id": box.category_id,
                "bbox": list(box.bbox),
                "area": box.area or box.bbox[2] * box.bbox[3],
                "iscrowd": int(bool(box.iscrowd)),
            }
            for number, (item, box) in enumerate(self._boxes, 1)
            if item in items
        ]
        if not boxes:
            return dict.fromkeys(_METRICS)
        frame = {
            "images": [{"id": item + 1} for item in sorted(items)],
            "categories": [{"id": each.id, "name": str(each.id)} for each in self._categories],
        }
        truth = COCO({**frame, "annotations": boxes})
        found = truth.loadRes(detections) if detections else COCO({**frame, "annotations": []})
        evaluation = COCOeval_faster(truth, found, "bbox")
        evaluation.run()
        figures = {name: float(evaluation.stats[place]) for name, place in _METRICS.items()}
        # -1 stands for a size of object that the ground truth does not have.
        return {name: round(figure, 6) if figure >= 0 else None for name, figure in figures.items()}

    def _match_classes(
        self, source: str, class_count: int | None, names: ClassNames | None, offset: int | None
    ) -> dict[int, int]:
        """The model's class for each category id."""
        ids = [category.id for category in self._categories]
        if offset is not None:
            shifted = {id_: id_ + offset for id_ in ids}
            return {
                id_: number for id_, number in shifted.items() if 0 <= number < (class_count or number + 1)
            }
        if names and (matched := self._by_name(names, source)):
            return matched
        if not names and (coco_names := COCO_NAMES.get(class_count or len(COCO_90))):
            matched = self._by_name(ClassNames(coco_names), source)
            if 2 * len(matched) > len(ids):
                if class_count is None:
                    self._assume("COCO's 90")
                return matched
        if class_count is None or class_count == len(ids):
            if class_count is None or names:
                self._assume("the categories in order of id")
            return {id_: number for number, id_ in enumerate(ids)}
        raise InputError(
            f"Cannot tell which of the model's {class_count} classes the categories of {source} are.\n"
            "Add --labels FILE with the same names, or --label-offset N if a class is its id plus N."
        )

    def _by_name(self, names: ClassNames, source: str) -> dict[int, int]:
        numbers = {category.id: names.find(category.name or "", source) for category in self._categories}
        return {id_: number for id_, number in numbers.items() if number is not None}

    def _assume(self, what: str) -> None:
        message = f"The model's classes were taken to be {what}. If they are not, add --labels FILE."
        self._warnings.append(Notice(code="classes_assumed", message=message))


def _categories(coco: _Coco) -> list[_Category]:
    used = {box.category_id for box in coco.annotations}
    by_id = {id_: _Category(id=id_) for id_ in used} | {category.id: category for category in coco.categories}
    # Roboflow adds a category that only heads the others.
    heads = {category.supercategory for category in coco.categories if category.id != 0}
    if 0 in by_id and 0 not in used and by_id[0].name and heads == {by_id[0].name}:
        del by_id[0]
    return [by_id[id_] for id_ in sorted(by_id)]


def _validate(document: Any, source: str) -> _Coco:
    try:
        coco = _Coco.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        cause = f"{place}: {fault['msg'].lower()}" if place else "it is not a JSON object"
        raise InputError(
            f"{source} is not a COCO annotation file ({cause}).\n"
            "A detector needs images, annotations with a bbox each, and categories."
        ) from None
    images = {image.id: image for image in coco.images}
    if len({(image.id, image.file_name) for image in coco.images}) > len(images):
        raise InputError(f"Two images of {source} have the same id. Give each its own.")
    if stray := next((box.image_id for box in coco.annotations if box.image_id not in images), None):
        raise InputError(
            f"{source} has a box for the image id {stray}, which it does not list. Add the image."
        )
    boxes = [(box.bbox, images[box.image_id]) for box in coco.annotations]
    overhanging = sum(
        x + width > 1.1 * image.width or y + height > 1.1 * image.height
        for (x, y, width, height), image in boxes
        if image.width and image.height
    )
    as_shares = boxes and all(max(bbox) <= 1 for bbox, _ in boxes)
    as_corners = overhanging and all(x < right and y < bottom for (x, y, right, bottom), _ in boxes)
    if as_shares or as_corners:
        given = "shares of the image" if as_shares else "two corners"
        raise InputError(
            f"The boxes of {source} look like {given}. Write [left, top, width, height] in pixels."
        )
    return coco
