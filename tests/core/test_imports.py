import ast
from graphlib import TopologicalSorter

from support import ROOT


def test_core_has_no_import_cycle_even_for_type_checking():
    imports = {}
    for path in (ROOT / "src/nofluke/core").glob("*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        modules = {node.module for node in nodes}
        modules |= {f"{node.module}.{name.name}" for node in nodes for name in node.names}
        imports[f"nofluke.core.{path.stem}"] = modules

    order = list(TopologicalSorter(imports).static_order())  # It raises CycleError, which lists the cycle.

    assert order.index("nofluke.core.parts") < order.index("nofluke.core.protocols")
