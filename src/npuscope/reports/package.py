"""A package in words, for the terminal, its README and the hub."""

from npuscope.reports.wording import Facts, engine_text, total_text
from npuscope.results.package import Package
from npuscope.units import format_bytes


def package_facts(package: Package) -> Facts:
    engine = engine_text(package.engine, package.accelerator)
    facts = [
        ("Runs on", f"{engine}, compiled by {package.compiler}" if package.compiler else engine),
        ("Time", total_text(package)),
    ]
    flash, model = format_bytes(package.flash_bytes), format_bytes(package.model_bytes)
    if package.ram_bytes is None or package.arena_bytes is None:
        facts += [("RAM", f"{format_bytes(package.arena_bytes)} of tensors, and the model"), ("Flash", flash)]
    else:
        ram = f"an arena of {package.arena_bytes:,} bytes"
        if weights_bytes := package.ram_bytes - package.arena_bytes:
            ram += f", and {format_bytes(weights_bytes)} for weights"
        kernels = (
            f"{op} ({end.lower()})" if (end := package.variants.get(op)) else op for op in package.operators
        )
        facts += [
            ("RAM", f"{format_bytes(package.ram_bytes)}: {ram}"),
            ("Flash", f"{flash}: {model} of model, and {format_bytes(package.code_bytes)} of code"),
            ("Kernels", ", ".join(kernels)),
        ]
    return [*facts, ("Self-test", _self_test_text(package.tolerances))]


def _self_test_text(tolerances: list[float] | None) -> str:
    if tolerances is None:
        return "checks only that the model runs"
    if not any(tolerances):
        return "compares the outputs exactly"
    return f"allows the outputs to be off by up to {max(tolerances):.3g}, since kernels round differently"
