"""Imports run one way, those inside functions included."""

import ast
import graphlib
from collections import defaultdict

from support import ROOT

PACKAGE = ROOT / "python" / "tunefleet"


def executed(node):
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from executed(child)


def imports(path):
    for node in executed(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def graph():
    """What each folder or top-level module imports of the others."""
    found = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        found[own] |= {name[1] for name in imports(path) if name[0] == "tunefleet" and name[1:]}
        found[own].discard(own)
    return found


def test_no_folder_imports_one_that_imports_it():
    order = list(graphlib.TopologicalSorter(graph()).static_order())
    assert order.index("rpc") < order.index("measure") < order.index("tuning") < order.index("cli")


def test_tuners_reach_no_device_and_the_tracker_no_tuning():
    found = graph()
    assert not found["search"] & {"build", "measure", "rpc", "tracker"}
    assert not found["tracker"] & {"search", "build", "measure", "tuning", "records", "space"}
