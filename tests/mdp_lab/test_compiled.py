import ast
from pathlib import Path

import mdp_lab

INLINED = ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.Lambda, ast.FunctionDef


def test_no_kernel_holds_what_makes_numba_drop_a_write():
    kernels = [
        node
        for path in Path(mdp_lab.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef) and "kernel" in map(ast.unparse, node.decorator_list)
    ]
    assert "unroll" in [kernel.name for kernel in kernels]
    for kernel in kernels:
        assert not [node for node in ast.walk(kernel) if isinstance(node, INLINED) and node is not kernel], (
            kernel.name
        )
