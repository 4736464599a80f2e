"""Top-1 and top-5 accuracy of a classifier."""

from npuscope.errors import InputError
from npuscope.measure.pipeline.folder import ImageFolder
from npuscope.measure.pipeline.label_list import Label
from npuscope.measure.pipeline.labels import ClassNames
from npuscope.measure.pipeline.scores import Prediction, Scores
from npuscope.profile import Notice

_IMAGENET_WITH_BACKGROUND = 1001


class ClassTruth:
    def __init__(
        self,
        labels: list[Label],
        folder: ImageFolder,
        class_count: int,
        names: ClassNames | None,
        offset: int | None,
    ) -> None:
        self._numbered = any(isinstance(label.value, int) for label in labels)
        self._by_order = any(label.by_order for label in labels)
        self._offset_given = offset is not None
        self._offset = _work_out_offset(labels, class_count) if offset is None else offset
        self._class_count = class_count
        self._classes: dict[int, int] = {}
        self.absent: list[str] = []
        for label in labels:
            item = folder.find_one(label.image, label.where)
            if item is None:
                self.absent.append(label.image)
                continue
            number = self._class_of(label, names)
            if self._classes.setdefault(item, number) != number:
                raise InputError(f"{label.where}: {folder.names[item]} already has another class. Keep one.")

    @property
    def items(self) -> set[int]:
        return set(self._classes)

    def score(self, predictions: dict[int, Prediction]) -> Scores:
        def share(best: int, shift: int = 0) -> float | None:
            hits = [self._classes[item] + shift in found[:best] for item, (_, found) in predictions.items()]
            return sum(hits) / len(hits) if hits else None

        scores = Scores({"top1": share(1), "top5": share(5)}, len(predictions))
        if self._by_order:
            message = "The ground truth names no image, so its classes went to the images in order of name."
            scores.warnings.append(Notice(code="labels_by_order", message=message))
        if self._offset and not self._offset_given:
            message = (
                f"The ground truth's class numbers were shifted by {self._offset:+d} to suit the model's "
                f"{self._class_count} classes. --label-offset overrides this."
            )
            scores.warnings.append(Notice(code="labels_shifted", message=message))
        for shift in (-1, 1):
            if self._numbered and (share(1, shift) or 0) > (share(1) or 0) + 0.25:
                message = (
                    f"Top-1 would be {share(1, shift):.0%} if the class numbers were off by one. "
                    f"If they are, add --label-offset {self._offset + shift}."
                )
                scores.warnings.append(Notice(code="labels_may_be_shifted", message=message))
        return scores

    def _class_of(self, label: Label, names: ClassNames | None) -> int:
        if isinstance(label.value, int):
            if 0 <= label.value + self._offset < self._class_count:
                return label.value + self._offset
            shifted = f", shifted by {self._offset:+d}," if self._offset else ""
            raise InputError(
                f"{label.where}: class {label.value}{shifted} is not among the model's 0 to "
                f"{self._class_count - 1}. Correct it, or use --label-offset."
            )
        if names is None:
            raise InputError(
                f"{label.where}: {label.value!r} is not a class number, and the model does not name its "
                "classes. Write the number, or add --labels FILE."
            )
        number = names.find(label.value, label.where)
        if number is None:
            raise InputError(f"{label.where}: the model has no class {label.value!r}. Check the spelling.")
        return number


def _work_out_offset(labels: list[Label], class_count: int) -> int:
    """Numbers are the model's own, unless the first or last class shows that they count differently."""
    numbered = [label for label in labels if isinstance(label.value, int)]
    numbers = {label.value for label in numbered}
    if class_count != _IMAGENET_WITH_BACKGROUND:
        return -1 if class_count in numbers and 0 not in numbers else 0
    if not numbers or class_count - 1 in numbers:
        return 0
    # No photograph is of the background.
    if 0 in numbers:
        return 1
    raise InputError(
        f"{numbered[0].where}: class {numbered[0].value} is ambiguous, since the model has a background "
        "class before ImageNet's 1000.\n"
        "Add --label-offset 0 if the file uses the model's numbers (tench is 1), or 1 if not (tench is 0)."
    )
