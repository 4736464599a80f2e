"""The probe's own command line, for running it by hand on a board."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from .board import this_board
from .chips import packed_chips
from .delegates import BACKENDS, choose, fallback_reason
from .errors import ProbeError
from .request import Request
from .serve import clean_up_on_signals
from .supervisor import Supervisor


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    log: list[str] = []
    try:
        _refuse_to_replace_an_input(options)
        text = json.dumps(_measure(options, log.append)) + "\n"
        if options.output:
            _save(text, options.output)
        else:
            sys.stdout.write(text)
    except ProbeError as error:
        print(*log, f"error: {error}", sep="", file=sys.stderr)
        return 2 if error.bad_input else 3
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("error: Cancelled.", file=sys.stderr)
        return 3
    return 0


def _refuse_to_replace_an_input(options: argparse.Namespace) -> None:
    """The probe cannot import npuscope's guard."""
    if options.output and os.path.isfile(options.output):
        for path in (options.model, options.delegate, sys.argv[0], *options.input):
            if os.path.exists(path) and os.path.samefile(path, options.output):
                message = f"{options.output} is an input too, and would be lost. Write to another file."
                raise ProbeError(message, bad_input=True)


def _save(text: str, path: str) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError:
        sys.stdout.write(text)
        raise


def _measure(options: argparse.Namespace, on_log: Callable[[str], None]) -> dict[str, Any]:
    with open(options.model, "rb") as file:
        content = file.read()
    if content[4:8] != b"TFL3":
        raise ProbeError(f"{options.model} is not a .tflite model.", bad_input=True)
    # A custom operator's name is stored as a string with its length in front.
    compilers = {"neutron": b"\x0c\0\0\0NeutronGraph\0", "vela": b"\x07\0\0\0ethos-u\0"}
    board = this_board(packed_chips())
    delegate = choose(
        board,
        backend=options.backend,
        delegate=os.path.abspath(options.delegate) if os.path.isfile(options.delegate) else options.delegate,
        options=dict(options.delegate_option),
        compiler=next((name for name, operator in compilers.items() if operator in content), None),
    )
    model = os.path.abspath(options.model)
    for path in options.input:
        os.stat(path)
    with tempfile.TemporaryDirectory(prefix="npuscope-") as folder:
        request = Request(
            job="measure",
            params={},
            files={},
            board=board._asdict(),
            folder=folder,
            model=model,
            identity={
                "name": os.path.basename(model),
                "sha256": hashlib.sha256(content).hexdigest(),
                "size_bytes": len(content),
            },
            delegate=delegate._asdict(),
            threads=options.threads,
            runs=options.runs,
            warmup=options.warmup,
            seed=options.seed,
            inputs=[os.path.abspath(path) for path in options.input],
            layers=not options.no_layers,
            timeout_s=options.timeout,
            ticks_model=model if options.ticks else None,
            environment={},
        )
        supervisor = Supervisor(request, on_event=lambda _event: None, on_log=on_log)
        clean_up_on_signals(supervisor, folder)
        report = supervisor.run()
    return {**report, "fallback": fallback_reason(board, backend=options.backend, delegate=options.delegate)}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Measure a .tflite model on this board, and print the raw figures as JSON.",
        epilog="On a PC, read the output with: npuscope import FILE --model MODEL",
    )
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("-o", "--output", metavar="FILE", help="write here, not to stdout")
    add("--backend", choices=BACKENDS)
    add("--delegate", default="auto", metavar="auto|xnnpack|none|PATH")
    add("--delegate-option", type=_pair, action="append", default=[], metavar="KEY=VALUE")
    add("--threads", type=_at_least(1), default=1, metavar="N")
    add("--runs", type=_at_least(1), metavar="N")
    add("--warmup", type=_at_least(0), metavar="N")
    add("--input", action="append", default=[], metavar="FILE", help="raw bytes; repeat it for each input")
    add("--seed", type=int, default=0, metavar="N")
    add("--no-layers", action="store_true", help="skip the layer pass")
    add("--ticks", action="store_true", help="read Neutron's ticks, from a model compiled with profiling")
    add("--timeout", type=_at_least(1), metavar="SECONDS", help="the limit for loading, or for one inference")
    return parser


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")
    return key, value


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"the least is {least}")
        return int(text)

    return number
