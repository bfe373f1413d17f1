import ast
from functools import cache

import pytest
from support import ROOT

MAY_IMPORT = {
    "utils": [],
    "models": ["utils"],
    "data": ["utils"],
    "inference": ["utils", "models", "data"],
    "training": ["utils", "models", "data", "inference"],
}
SCRIPTS = {path.stem for path in ROOT.glob("*.py")}


@cache
def imported_by(package):
    """The top-level modules that a package imports, by a statement or by `import_module`."""
    modules = []
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.ImportFrom(module=module):
                    modules.append(module)
                case ast.Import(names=aliases):
                    modules += [alias.name for alias in aliases]
                case ast.Call(func=function, args=[ast.Constant(value=str(module)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        modules.append(module)
    return {module.split(".")[0] for module in modules}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    assert imported_by(package) & MAY_IMPORT.keys() == {package, *MAY_IMPORT[package]}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_no_package_imports_a_script(package):
    """Users copy, rename and edit the scripts."""
    assert not imported_by(package) & SCRIPTS
