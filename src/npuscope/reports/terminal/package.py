"""A package in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from npuscope.reports.package import package_facts
from npuscope.reports.terminal.parts import facts, text
from npuscope.results.package import Package
from npuscope.units import count_text


def package_view(package: Package) -> RenderableType:
    title = text(f"{package.model.name} for {package.target}", "bold")
    last_line = text(f"Wrote {count_text(len(package.files), 'file')}. Start with {package.files[0]}")
    return Group(title, facts(package_facts(package)), Text(), last_line)
