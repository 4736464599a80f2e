"""Stands in for NXP's model runner firmware, on a pty and on a loopback port, with its quirks and failures."""

import contextlib
import json
import os
import re
import select
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from npuscope.graph.reader import read_graph

COLD_EXTRA_US = 50
ARENA_BYTES = 23_456


class Firmware:
    """Operator n takes 100 * (n + 1) microseconds.

    `fault` is invoke, set_up, heap, keeps_old_model, loses_byte, reboots or silent. `old` gives SDK 24.12's
    layout and its faults. With `psram`, that takes the place of flash, as on the i.MX RT700.
    """

    def __init__(self, *, fault=None, old=False, ram_buffer_bytes=100 << 10, psram=False):
        self.fault, self.old, self.ram_buffer_bytes = fault, old, ram_buffer_bytes
        self.graph, self.size_bytes, self.cold = None, 0, False
        self.commands, self.inputs, self.flash, self.psram = [], {}, b"", psram

    def store(self, block):
        self.flash += b"" if self.psram else block

    def load(self, model):
        if self.fault not in ("set_up", "heap", "keeps_old_model"):
            self.graph, self.size_bytes, self.cold = read_graph(model, "model"), len(model), True

    def run(self):
        self.cold = False
        return json.dumps({"timing": self._times()[1]})

    def profile(self):
        if self.graph is None:
            return '{"error": "Model Not Uploaded"}'
        times, total = self._times()
        layers = []
        for operator, time in zip(self.graph.main.operators, times, strict=True):
            unit = "NPU" if operator.op == "NeutronGraph" else "CPU"
            new = {"timing": time, "process_unit": unit, "shape": list(operator.inputs[0].shape)}
            layers.append(
                {"name": operator.name, "type": operator.op} | ({"avg_timing": time} if self.old else new)
            )
        head = {"timing": total} | ({} if self.old else {"model_size": self.size_bytes})
        inputs = [{"name": tensor.name, "shape": list(tensor.shape)} for tensor in self.graph.main.inputs]
        tail = {"inputs": inputs, "outputs": [], "layer_count": len(layers), "layers": layers}
        return json.dumps(head | {"ktensor_arena_size": ARENA_BYTES} | tail)

    def _times(self):
        scale = 1000 if self.old else 1
        times = [
            (100 * (op.index + 1) + COLD_EXTRA_US * self.cold) * scale for op in self.graph.main.operators
        ]
        return times, sum(times)


class _Console:
    def __init__(self, firmware, descriptor, stop):
        self.firmware, self.descriptor, self.stop = firmware, descriptor, stop

    def say(self, text):
        os.write(self.descriptor, text.encode())

    def take(self, count):
        data = b""
        while len(data) < count:
            if self.stop.is_set():
                raise EOFError
            if select.select([self.descriptor], [], [], 0.05)[0]:
                data += os.read(self.descriptor, count - len(data))
        return data

    def serve(self):
        with contextlib.suppress(EOFError, OSError):
            while True:
                line = b""
                while not line.endswith(b"\r"):
                    line += self.take(1)
                self.firmware.commands.append(command := line[:-1].decode())
                self.say(command)
                self.obey(*command.split(" "))
                self.say("\r\n=> ")

    def obey(self, verb, *arguments):
        firmware = self.firmware
        if verb == "reset" or (verb == "run" and firmware.fault == "reboots"):
            firmware.graph = firmware.graph if firmware.fault == "keeps_old_model" else None
            self.say(
                "\r\n*****\r\n TFLite Modelrunner\r\n*****\r\n" + "XSPI Psram Enabled!\r\n" * firmware.psram
            )
        elif verb == "model_loadb":
            size = int(arguments[0])
            firmware.load(
                self.receive("TFLite model download", size, to_flash=size > firmware.ram_buffer_bytes)
            )
            self.say("tensor_arena alloc failed." * (firmware.fault == "heap"))
        elif verb == "tensor_loadb":
            tensor = next(each for each in firmware.graph.main.inputs if each.name == arguments[0])
            size = tensor.elements if firmware.old else tensor.size_bytes
            firmware.inputs[tensor.name] = self.receive(f"{tensor.name} tensor download ", size)
        elif verb == "run":
            if firmware.fault == "silent":
                self.stop.wait()
            self.say("\r\nInvoke failed" * (firmware.fault == "invoke") + self.results(firmware.run()))
        elif verb == "model":
            self.say(self.results(firmware.profile()))

    def results(self, text):
        return f"\r\n\r\nResults:\r\n{text}\r\n" if self.firmware.old else f"\r\nResults:{text}"

    def receive(self, what, size, to_flash=False):
        self.say(f"\r\n######### Ready for {what} {'Flash' if to_flash else 'MEM'}\r\n")
        data = b""
        while len(data) < size:
            data += (block := self.take(min(16_384, size - len(data))))
            if to_flash:
                # The real board reads nothing while it programs, so bytes that come early are lost.
                while select.select([self.descriptor], [], [], 0.01)[0]:
                    os.read(self.descriptor, 4096)
                self.firmware.store(block)
                self.say(f"FLASH 0x100000 Erased, Program at 100000: {len(block)} bytes  ==\r\n")
        wrong = 7 - self.take(7).count(b"%") + (self.firmware.fault == "loses_byte")
        self.say("EOF" * wrong + f"\r\n######### {size} bytes received #########\r\n")
        return data


@contextlib.contextmanager
def serial_board(firmware):
    """Gives the device's address."""
    tty = pytest.importorskip("tty")
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    stop = threading.Event()
    thread = threading.Thread(target=_Console(firmware, ours, stop).serve)
    thread.start()
    try:
        yield f"serial:{os.ttyname(theirs)}"
    finally:
        stop.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


@contextlib.contextmanager
def http_board(firmware):
    """Gives the device's address."""
    stop = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            firmware.commands.append(f"{self.command} {self.path}")
            url, parts = urlsplit(self.path), self.parts()
            if url.path.endswith("/v1/model"):
                self.reply(firmware.profile())
            elif self.command == "GET":
                self.reply('{"model_limits": {"block_size": 10000000}}')
            elif self.command == "PUT":
                if model := parts.get("block_content"):
                    if int(self.headers["Content-Length"]) > firmware.ram_buffer_bytes:
                        firmware.store(model)
                    # Its parser skips the last byte of each block, and so misses a form's end that lies there.
                    end = f"\r\n--{self.headers['Content-Type'].partition('=')[2]}--\r\n"
                    if not 0 < -len(model) % 16_384 <= len(end):
                        firmware.load(model)
                self.reply('{"reply": "success"}')
            elif firmware.fault == "silent":
                stop.wait()
            elif firmware.fault != "reboots" and parse_qs(url.query)["run"] != ["0"]:
                firmware.inputs |= parts
                self.reply(
                    '"error": "model inference failed"' if firmware.fault == "invoke" else firmware.run()
                )

        do_GET = do_PUT = do_POST = answer

        def parts(self):
            headers = dict(self.headers.items())  # the board matches their capitals exactly
            body = self.rfile.read(int(headers.get("Content-Length", 0)))
            boundary = re.fullmatch(r"multipart/form-data; boundary=(\w+)", headers.get("Content-Type", ""))
            pattern = rb'name="([^"]*)"; filename="[^"]{1,19}".*?\r\n\r\n(.*?)\r\n--'
            found = re.findall(pattern + boundary[1].encode(), body, re.DOTALL) if boundary else []
            return {name.decode(): content for name, content in found}

        def reply(self, text):
            self.send_response(200)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            stop.set()
            server.shutdown()
            thread.join()
