import ast

import pytest
from support import ROOT

MAY_IMPORT = {
    "utils": [],
    "models": ["utils"],
    "data": ["utils"],
    "inference": ["utils", "models", "data"],
    "training": ["utils", "models", "data", "inference"],
}
OURS = {*MAY_IMPORT, *(path.stem for path in ROOT.glob("*.py"))}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
            elif isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
    assert imported & OURS == {package, *MAY_IMPORT[package]}
