"""What an importer found in a file."""

from dataclasses import dataclass, field

from npuscope.compilers.neutron_report import Conversion
from npuscope.importers.delegation import Delegation
from npuscope.profile import Profile


@dataclass
class Reading:
    """A profile, with the evidence that later steps need and a profile has no place for."""

    profile: Profile
    input_shapes: list[list[int]] = field(default_factory=list)
    input_types: list[str] = field(default_factory=list)
    by_type: bool = False
    """Whether a node holds all the operators of one type."""
    merged_rows: bool = False
    """Whether a node holds several kernels that share a name."""
    delegation: Delegation | None = None
    conversion: Conversion | None = None
    threads: int = 1
