"""The questions that come before a measurement. Each gives options for the run, or `None` on Esc."""

from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from npuscope.reports.terminal.parts import text
from npuscope.results.devices import DeviceInfo
from npuscope.tui.page import typed_path

# In the order of preference.
DELEGATES = {
    "neutron": ("Neutron", "NPU of i.MX 95, 943, 952"),
    "vx": ("VX", "NPU or GPU of i.MX 8M"),
    "ethos-u": ("Ethos-U", "NPU of i.MX 93"),
    "xnnpack": ("XNNPACK", "CPU, optimised kernels"),
    "none": ("No delegate", "CPU, TFLite's own kernels"),
}


def preferred_delegate(device: DeviceInfo) -> str | None:
    return next((name for name in DELEGATES if name in device.delegates), None)


class _Dialog(ModalScreen[dict[str, Any] | None]):
    BINDINGS = [Binding("escape", "dismiss", "Back")]


class DelegateDialog(_Dialog):
    def __init__(self, device: DeviceInfo) -> None:
        super().__init__()
        self._device = device

    def compose(self) -> ComposeResult:
        options = []
        for name, (title, use) in DELEGATES.items():
            installed = name in self._device.delegates
            line = f"{title:<13}{use:<27}{'' if installed else 'not installed'}"
            options.append(Option(text(line), id=name, disabled=not installed))
        with Vertical(classes="dialog"):
            yield Label(text(f"Delegate on {self._device.name}", "bold"))
            yield OptionList(*options, compact=True)
            yield Label("Enter starts the run. Esc goes back.", classes="hint")

    @on(OptionList.OptionSelected)
    def _choose(self, selected: OptionList.OptionSelected) -> None:
        self.dismiss({"delegate": selected.option_id})


class NeutronDialog(_Dialog):
    def __init__(self, device: DeviceInfo) -> None:
        super().__init__()
        self._device = device
        self._modes = OptionList(
            "Zero-copy  tensors lie in the NPU's buffers, if possible",
            "Staging    the CPU copies tensors in and out",
            compact=True,
        )
        self._statistics = Input(placeholder="optional", compact=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Label(text("This model is compiled for Neutron", "bold"))
            if "neutron" not in self._device.delegates:
                yield Label(text(f"The Neutron delegate is not installed on {self._device.name}.", "yellow"))
            yield self._modes
            yield Label("The converter's statistics file, which names the ticks:")
            yield self._statistics
            yield Label("Tab moves. Enter starts the run. Esc goes back.", classes="hint")

    @on(OptionList.OptionSelected)
    @on(Input.Submitted)
    def _choose(self) -> None:
        statistics = typed_path(self._statistics.value)
        self.dismiss({"zero_copy": self._modes.highlighted == 0, "neutron_statistics": statistics})
