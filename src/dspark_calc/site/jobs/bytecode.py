"""Turns source files into the bytecode that the page ships in their place."""

import ast
import marshal
from importlib.util import MAGIC_NUMBER
from pathlib import Path

# Flags, time and size of the source, which Python does not look at when there is no source.
BLANK_HEADER = bytes(12)
_BLIND_TO_ANNOTATIONS = {"abstractmethod", "cache", "cached_property", "classmethod", "property", "staticmethod"}


def replace_with_bytecode(source: Path, root: Path, optimize: int) -> None:
    module = ast.parse(source.read_bytes())
    _document_dataclasses(module)
    if optimize:
        _WithoutTypingCode().visit(module)
        _drop_signature_annotations(module)
    code = compile(module, str(source.relative_to(root)), "exec", dont_inherit=True, optimize=optimize)
    source.with_suffix(".pyc").write_bytes(MAGIC_NUMBER + BLANK_HEADER + marshal.dumps(code))
    source.unlink()


def _document_dataclasses(module: ast.Module) -> None:
    """A dataclass without a docstring makes one from its signature as it loads, which is slow."""
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef) and any("dataclass" in ast.unparse(each) for each in node.decorator_list):
            node.body += ast.parse(f"__doc__ = {node.name!r}").body


def _drop_signature_annotations(module: ast.Module) -> None:
    """Each annotated function brings a second one that evaluates its annotations, which the page never calls."""
    for function in ast.walk(module):
        # Another decorator may read them, as singledispatch does.
        if isinstance(function, ast.FunctionDef) and _decorators(function) <= _BLIND_TO_ANNOTATIONS:
            function.returns = None
            for node in ast.walk(function.args):
                if isinstance(node, ast.arg):
                    node.annotation = None


class _WithoutTypingCode(ast.NodeTransformer):
    """What only a type checker reads would still be downloaded, and an overload's stub defined."""

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING", "t.TYPE_CHECKING"):
            return node.orelse or ast.copy_location(ast.Pass(), node)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return ast.copy_location(ast.Pass(), node) if "overload" in _decorators(node) else self.generic_visit(node)


def _decorators(function: ast.FunctionDef) -> set[str]:
    return {ast.unparse(each).rpartition(".")[2] for each in function.decorator_list}
