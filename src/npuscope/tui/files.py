"""F3: choosing a model, images, samples or ground truth."""

import os
from dataclasses import dataclass
from pathlib import Path

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.widgets import OptionList, Static

from npuscope.api.models import SAMPLE_NAMES
from npuscope.reports.terminal.parts import text
from npuscope.tui.page import Page

_FIELDS = {
    **dict.fromkeys((".tflite", ".onnx"), "model"),
    **dict.fromkeys((".json", ".csv", ".txt"), "ground_truth"),
    **dict.fromkeys((".npy", ".npz"), "samples"),
}
_NOTE = "Enter opens a folder, or puts a model, samples or ground truth into the form."


def _field_for(file_name: str) -> str | None:
    return _FIELDS.get(Path(file_name).suffix.lower())


class FilesPage(Page):
    BINDINGS = [
        Binding("i", "use_images", "Use folder as images"),
        Binding("backspace,left", "up", "Up", show=False),
    ]

    @dataclass
    class Chosen(Message):
        field: str
        value: str

    def __init__(self) -> None:
        super().__init__(id="files")
        self._folder = Path.cwd()
        self._entries: list[Path | str] = []
        self._place = Static(classes="place")
        self._list = OptionList(classes="first", compact=True, markup=False)
        self._note = Static(classes="note")

    def compose(self) -> ComposeResult:
        yield self._place
        yield self._list
        yield self._note

    def enter(self) -> None:
        super().enter()
        self._show(self._folder)

    def action_up(self) -> None:
        self._show(self._folder.parent)

    def action_use_images(self) -> None:
        """The highlighted folder, or else the open one."""
        entry = self._entries[self._list.highlighted or 0] if self._entries else None
        below = isinstance(entry, Path) and entry != self._folder.parent and os.path.isdir(entry)
        self.post_message(self.Chosen("images", str(entry if below else self._folder)))

    @on(OptionList.OptionSelected)
    def _choose(self, selected: OptionList.OptionSelected) -> None:
        entry = self._entries[selected.option_index]
        if isinstance(entry, str):
            self.post_message(self.Chosen("model", entry))
        elif os.path.isdir(entry):
            self._show(entry)
        else:
            self.post_message(self.Chosen(_field_for(entry.name) or "model", str(entry)))

    def _show(self, folder: Path) -> None:
        try:
            with os.scandir(folder) as scan:
                found = sorted((entry.name.casefold(), entry.name, entry.is_dir()) for entry in scan)
        except OSError as error:
            self._note.update(text(f"Cannot open {folder}: {error.strerror}.", "bold red"))
            return
        visible = [(name, is_folder) for _, name, is_folder in found if not name.startswith(".")]
        folders = [name for name, is_folder in visible if is_folder]
        files = [name for name, is_folder in visible if not is_folder and _field_for(name)]
        self._folder = folder
        self._entries = [folder.parent, *(folder / name for name in folders + files), *SAMPLE_NAMES]
        lines = [text(f"{name}/", "bold") for name in ("..", *folders)]
        lines += [text(name, "green" if _field_for(name) == "model" else "") for name in files]
        self._list.set_options([*lines, *(text(name, "cyan") for name in SAMPLE_NAMES)])
        self._list.highlighted = 0
        self._place.update(text(str(folder)))
        self._note.update(text(_NOTE))
