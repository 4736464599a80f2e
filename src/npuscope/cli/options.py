"""The arguments and flags that several commands share."""

from typing import Annotated

import typer

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .tflite or .onnx file, or sample:NAME.")]
Run = Annotated[
    str,
    typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, its name, or a saved profile."),
]
Target = Annotated[
    str, typer.Option("--target", "-t", metavar="CHIP", help="A chip from 'npuscope targets'.")
]
Engine = Annotated[
    str | None, typer.Option(metavar="npu|cpu|gpu", help="The NPU by default, where the chip has one.")
]
Threads = Annotated[int, typer.Option(min=1, metavar="N", help="CPU threads.")]
Budget = Annotated[
    str | None, typer.Option(metavar="TIME", help="The latency to meet, such as 10ms or 30fps.")
]
Reserve = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="RAM that the rest of the application needs, such as 64KiB."),
]
Clock = Annotated[str | None, typer.Option(metavar="RATE", help="The engine's clock, such as 800MHz.")]
Sram = Annotated[str | None, typer.Option(metavar="SIZE", help="The NPU's own memory, such as 96KiB.")]
Weights = Annotated[
    str,
    typer.Option(
        metavar="auto|ram|flash", help="Where the RT700's Neutron, or a Cortex-M7, reads its weights."
    ),
]
Arena = Annotated[str, typer.Option(metavar="auto|tcm|ram|sdram", help="Where a Cortex-M7's arena lies.")]
InputShapes = Annotated[
    list[str] | None,
    typer.Option(
        "--input-shape", metavar="[NAME=]1x224x224x3", help="The size of an input. Repeat it for several."
    ),
]
Name = Annotated[str | None, typer.Option("--name", metavar="TEXT", help="A label for the run.")]
NoSave = Annotated[bool, typer.Option("--no-save", help="Keep the run out of the history.")]
Hub = Annotated[bool, typer.Option("--hub", help="Do the work on the hub of 'npuscope login'.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Converted = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Your own Neutron conversion of the model, for its placement and sizes."
    ),
]
CompilerFlags = Annotated[
    str | None,
    typer.Option(metavar="FLAGS", help="Further flags for NXP's Neutron compiler, as one quoted string."),
]
NoVendorTools = Annotated[
    bool,
    typer.Option("--no-vendor-tools", help="Do not run NXP's Neutron compiler, even if it is installed."),
]
