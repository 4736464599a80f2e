"""The model runner's serial console."""

import contextlib
import errno
import re
import time
from collections.abc import Iterator

import serial

from npuscope.errors import InputError, ToolError
from npuscope.graph.model import Tensor
from npuscope.measure.address import Address
from npuscope.measure.locks import Watcher
from npuscope.measure.mcu.link import BLOCK_BYTES, REPLY_TIMEOUT_S, flash_refusal
from npuscope.options import TIMEOUT

_BAUD_RATE = 115_200
_GREETING_TIMEOUT_S = 5
_RESET_TIMEOUT_S = 10
_EARLY_END_TIMEOUT_S = 1
_WRITE_BYTES = 1024
_LINE_LIMIT = 300
_TEXT_LIMIT = 16 << 20
_END_OF_DATA = b"%" * 7
_PROMPT = r"=> \Z"


class SerialLink:
    def __init__(self, port: serial.Serial, name: str, watcher: Watcher) -> None:
        self._port, self._name, self._watcher = port, name, watcher
        self._unread = ""
        self.transcript: list[str] = []

    def greet(self) -> None:
        try:
            self._command("", _PROMPT, _GREETING_TIMEOUT_S)
        except _SilenceError:
            raise ToolError(
                f"{self._name} shows no model runner prompt. Press its reset button, and check that it runs "
                "tflm_modelrunner built for serial."
            ) from None

    def upload(self, model: bytes, *, allow_flash_write: bool) -> str:
        self.greet()
        # The firmware keeps the last model's state, so a failed upload would otherwise report that one.
        banner = self._command("reset", _PROMPT, _RESET_TIMEOUT_S)
        ready = self._command(f"model_loadb {len(model)}", rf"download +(MEM|Flash)\r?\n|{_PROMPT}")
        if "download" not in ready:
            raise ToolError(
                f"{self._name} did not accept model_loadb. Check that it runs NXP's tflm_modelrunner."
            )
        to_flash = ready.rstrip().endswith("Flash")
        # The i.MX RT700's build calls its PSRAM flash, and says at each start that it has enabled that.
        if to_flash and not allow_flash_write and "psram enabled" not in banner.lower():
            raise flash_refusal(len(model), next_step="Nothing was written; press its reset button. ")
        for start in range(0, len(model), BLOCK_BYTES):
            self._write(model[start : start + BLOCK_BYTES])
            if to_flash:  # the board reads nothing while it programs a block
                self._expect(r"==\r?\n", REPLY_TIMEOUT_S)
        self._write(_END_OF_DATA)
        return self._confirm(len(model))

    def run(self, count: int, inputs: dict[Tensor, bytes], timeout_s: float) -> str:
        text = ""
        for tensor, content in inputs.items():
            name = tensor.name
            if not (
                name.isascii() and name.isprintable() and " " not in name and 0 < len(name) < _LINE_LIMIT
            ):
                raise InputError(f"The firmware's console cannot take the name {name!r}. Leave out --input.")
            ready = self._command(f"tensor_loadb {name}", rf"download +MEM\r?\n|{_PROMPT}")
            if "download" not in ready:
                raise ToolError(f"{self._name} does not know the input {name!r}. Leave out --input.")
            text += self._send_input(tensor, content)
        return text + self._command(f"run run={count}", _PROMPT, timeout_s)

    def profile(self) -> str:
        return self._command("model", _PROMPT)

    def _send_input(self, tensor: Tensor, content: bytes) -> str:
        """Older firmware reads one byte an element, and would take the rest of a wider input for commands."""
        stream, first = content + _END_OF_DATA, tensor.elements + len(_END_OF_DATA)
        self._write(stream[:first])
        if first < len(stream):
            self._port.flush()
            with contextlib.suppress(_SilenceError):
                self._expect(_PROMPT, _EARLY_END_TIMEOUT_S)
                raise ToolError(
                    f"The firmware of {self._name} reads only 8-bit inputs over serial, and this one is "
                    f"{tensor.dtype}. Leave out --input, or use SDK 26.06 or later."
                )
            self._write(stream[first:])
        return self._confirm(len(content))

    def _write(self, content: bytes) -> None:
        for at in range(0, len(content), _WRITE_BYTES):
            self._watcher.check()
            self._port.write(content[at : at + _WRITE_BYTES])

    def _confirm(self, size_bytes: int) -> str:
        text = self._expect(_PROMPT, REPLY_TIMEOUT_S)
        # There is no checksum. A lost or added byte shows only in the end marker, or in the count.
        if re.search(r"^(EOF\s*)+", text, re.MULTILINE) or f" {size_bytes} bytes received" not in text:
            raise ToolError(
                f"The upload to {self._name} was damaged on the way. Check the cable, and run again."
            )
        return text

    def _command(self, line: str, until: str, timeout_s: float = REPLY_TIMEOUT_S) -> str:
        # A spare prompt, such as the one after a boot, would be taken for the end of the reply.
        while self._read():
            pass
        self._unread = ""
        # A line feed would become the first character of the next command.
        self._port.write(line.encode() + b"\r")
        return self._expect(until, timeout_s)

    def _expect(self, pattern: str, timeout_s: float) -> str:
        deadline = time.monotonic() + timeout_s
        while not (found := re.search(pattern, self._unread)):
            if not self._read() and time.monotonic() > deadline:
                raise _SilenceError(
                    f"{self._name} gave no answer within {timeout_s:g} s. "
                    f"Press its reset button. If the model is only slow, raise {TIMEOUT}."
                )
            if time.monotonic() > deadline + REPLY_TIMEOUT_S:
                raise _SilenceError(
                    f"{self._name} prints, but not as the model runner does. Check its firmware."
                )
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return text

    def _read(self) -> bool:
        self._watcher.check()
        text = self._port.read(self._port.in_waiting or 1).decode("latin-1")
        self._unread += text
        if text:
            self.transcript.append(text)
        if len(self._unread) > _TEXT_LIMIT:
            raise ToolError(f"{self._name} prints without end. Check its firmware.")
        return bool(text)


class _SilenceError(ToolError):
    """The firmware did not say what it should have."""


@contextlib.contextmanager
def open_serial(address: Address, name: str, watcher: Watcher) -> Iterator[SerialLink]:
    port = serial.Serial(
        baudrate=address.port or _BAUD_RATE, timeout=0.05, write_timeout=REPLY_TIMEOUT_S, exclusive=True
    )
    port.port = address.path

    def acquire() -> bool:
        try:
            port.open()
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) == errno.EAGAIN:
                return False
            cause = getattr(error.__context__, "strerror", None) or error
            raise ToolError(
                f"Cannot open {address.path}: {cause}. Check the cable, the port's name and your right to use it."
            ) from None
        return True

    watcher.wait_for(acquire, name)
    try:
        yield SerialLink(port, name, watcher)
    except OSError as error:
        raise ToolError(
            f"The connection to {name} was lost: {error}. Check the cable, and run again."
        ) from None
    finally:
        port.close()
