"""What TFLite's metadata tools record of a model's inputs and outputs."""

from contextlib import suppress

from npuscope.graph.flat import DamageError, Flat
from npuscope.graph.model import Graph

INTERFACE_METADATA = "TFLITE_METADATA"

# Slots of metadata_schema.fbs.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_OPTIONS_TYPE, _OPTIONS, _MEANS, _DEVIATIONS = 0, 1, 0, 1
_NORMALISATION = 1


def recorded_normalisation(graph: Graph, position: int) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """The means and deviations that turn pixels into the values of an input."""
    with suppress(DamageError, IndexError):
        root = Flat(bytes(graph.metadata.get(INTERFACE_METADATA, b""))).root()
        for unit in root.tables(_SUBGRAPHS)[0].tables(_INPUTS)[position].tables(_PROCESS_UNITS):
            if unit.integer(_OPTIONS_TYPE, "B") == _NORMALISATION and (options := unit.table(_OPTIONS)):
                return options.numbers(_MEANS, "f"), options.numbers(_DEVIATIONS, "f")
    return None
