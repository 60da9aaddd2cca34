"""Renders a stranger's chat template as transformers does, in Jinja's sandbox, with limits on time and size.

The sandbox only keeps a template away from Python's insides. So every loop, call, filter, operator and output here also
reports to a meter, and what could grow a value enormously in a single step is checked before it runs.
"""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes, pass_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from dspark_calc.core.errors import InputError, quoted

MAX_TEMPLATE_CHARACTERS = 200_000
MAX_RENDER_SECONDS = 3
SPARE_CHARACTERS = 1_000_000
"""A value may be this much longer than `MAX_GROWTH` times its conversation."""
MAX_GROWTH = 4
_VALUES_IN_ALL = 200
"""All the values of one rendering may add up to so many of the largest."""
_MAX_INTEGER = 2**64
_MAX_INDENT = 64
_UNBOUNDED_FILTERS = ("batch", "center", "pprint", "round", "slice", "sum", "urlize", "wordwrap")
_UNBOUNDED_METHODS = {"center", "ljust", "rjust", "zfill", "expandtabs", "translate", "to_bytes", "format_map"}
_WIDE_FIELD = re.compile(r"%(\(.*?\))?[-+ #0.\d]{0,9}(\*|\d{4})|\{[^{}]*:[^{}]*(\{|\d{4})")


class TemplateRefusal(Exception):
    """The template cannot render this conversation, though it may render others."""


class ChatTemplate:
    def __init__(self, source: str) -> None:
        """Raises InputError."""
        if len(source) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(f"The chat template is longer than the limit of {MAX_TEMPLATE_CHARACTERS:,} characters.")
        self._sandbox = _Sandbox()
        try:
            tree = _Metered().visit(self._sandbox.parse(source))
            self._template = self._sandbox.from_string(tree.set_lineno(1).set_environment(self._sandbox))
        except (TemplateError, SyntaxError, RecursionError, ValueError) as error:
            raise InputError(f"The chat template is not valid: {quoted(error)}.") from None

    def render(self, variables: Mapping[str, object], characters: int) -> str:
        """`characters` is the conversation's size. Raises TemplateRefusal, or InputError past a limit."""
        self._sandbox.start(characters)
        try:
            text: str = self._sandbox.metered(self._template.render(variables))
        except InputError:
            raise
        except Exception as error:
            # A template is a program, and can fail in any way that one can.
            raise TemplateRefusal(str(error)) from None
        return text


class _GenerationTag(Extension):
    """transformers' mark around an answer, which prints nothing itself."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it so)

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Metered(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _filtered(node.iter, "metered_items")
        elif isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = [_filtered(child, "metered") for child in node.nodes]
        is_value = isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load"
        is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        return _filtered(node, "metered") if is_value or is_slice else node


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None)


class _QuietNamespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols], optimized=False
        )
        del self.globals["lipsum"]
        self.globals.update(raise_exception=_raise_exception, strftime_now=time.strftime, namespace=_QuietNamespace)
        filters: dict[str, Callable[..., Any]] = self.filters | {"tojson": _to_json}
        self.filters = {
            name: self._watched(name, run) for name, run in filters.items() if name not in _UNBOUNDED_FILTERS
        }
        # Taking the context keeps Jinja from running these once, as it compiles.
        self.filters["metered"] = pass_context(lambda _, value: self.metered(value))
        self.filters["metered_items"] = pass_context(lambda _, items: self._metered_items(items))
        self.start(0)

    def start(self, characters: int) -> None:
        self._largest = SPARE_CHARACTERS + MAX_GROWTH * characters
        self._left = _VALUES_IN_ALL * self._largest
        self._deadline = time.process_time() + MAX_RENDER_SECONDS * self._largest / SPARE_CHARACTERS

    def metered(self, value: Any) -> Any:
        self._allow(len(value) if type(value) is str else self._size(value))
        return value

    def _metered_items(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._check_time()
            yield item

    def _check_time(self) -> None:
        if time.process_time() > self._deadline:
            raise InputError("The chat template runs past its time limit. Use another tokenizer, or none.")

    def _allow(self, size: int) -> None:
        self._left -= size
        if size > self._largest or self._left < 0:
            raise InputError("The chat template writes past its size limit. Use another tokenizer, or none.")

    def _size(self, value: object) -> int:
        """About its length when printed, found no further than the limit."""
        size, waiting = 0, [value]
        while waiting and size <= self._largest:
            item = waiting.pop()
            size += len(item) if isinstance(item, str | bytes) else 2
            if isinstance(item, dict):
                waiting += [*item, *item.values()]
            elif isinstance(item, list | tuple):
                waiting += item
        self._check_time()
        return size

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _UNBOUNDED_METHODS and super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        run = super().wrap_str_format(value)
        return run and self._watched("format", run, value.__self__)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._check_time()
        if isinstance(text := getattr(function, "__self__", None), str | bytes):
            args = self._checked(function.__name__, (text, *args), kwargs)[1:]
        return self.metered(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            self._checked("format", (left, right), {})
        elif operator == "**" and max(abs(left), abs(right)) > _MAX_INDENT:
            raise OverflowError("the power is too large")
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            self._allow(max(times, 0) * self._size(repeated) if hasattr(repeated, "__len__") else 0)
        result = super().call_binop(context, operator, left, right)
        if isinstance(result, int) and abs(result) > _MAX_INTEGER:
            raise OverflowError("the number is too large")
        return self.metered(result)

    def _watched(self, name: str, run: Callable[..., Any], *owner: str) -> Callable[..., Any]:
        passed = int(hasattr(run, "jinja_pass_arg"))

        @wraps(run)
        def watched(*args: Any, **kwargs: Any) -> Any:
            own = self._checked(name, (*owner, *args[passed:]), kwargs)[len(owner) :]
            return self.metered(run(*args[:passed], *own, **kwargs))

        return watched

    def _checked(self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """Refuses a filter or a method of text whose result would be too large. Gives its arguments back."""
        if name not in ("join", "replace", "indent", "tojson", "format"):
            return args
        args = tuple(list(map(self.metered, value)) if isinstance(value, Iterator) else value for value in args)
        subject, *options = (*args, *kwargs.values())
        sizes = [self._size(option) for option in options]
        if name == "join":
            lengths = [len(value) for value in (subject, *options) if hasattr(value, "__len__")] + [0, 0]
            self._allow(lengths[0] * lengths[1])
        elif name == "replace" and len(options) > 1:
            text: Any
            text, old = (subject, options[0]) if isinstance(subject, bytes) else (str(subject), str(options[0]))
            self._allow(len(text) * max(sizes) if kwargs else text.count(old) * sizes[1])
        elif name == "format":
            if _WIDE_FIELD.search(str(subject)):
                raise OverflowError("the field is too wide")
            self._allow((str(subject).count("%") + str(subject).count("{")) * max(sizes, default=0))
        elif any(size > _MAX_INDENT for size in sizes + [option for option in options if isinstance(option, int)]):
            raise OverflowError("the indent is too wide")
        return args


def _to_json(
    value: object, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """transformers' own filter of this name, which unlike Jinja's escapes no HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
