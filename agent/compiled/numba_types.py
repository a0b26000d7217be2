# mypy: disable-error-code="misc, untyped-decorator, import-untyped"
"""Annotations as numba's types, and what numba has to know about `Pinned`. Only compiling imports this."""

from collections.abc import Callable
from typing import Any, get_args, get_origin

from llvmlite import ir
from numba import extending, types
from numba.core.typing import templates
from numba.np.arrayobj import populate_array

from agent.compiled.pinned import Pinned, array_kind, word_count

_WORD = ir.IntType(64)


class _Table(types.Type):
    """A pointer to a pinned tuple's words. It stands for both the `Pinned` and its `value`."""

    def __init__(self, fields: type) -> None:
        self.fields = fields
        super().__init__(f"Pinned[{fields.__module__}.{fields.__name__}]")

    def field_type(self, name: str) -> Any:
        annotation = self.fields.__annotations__[name]
        return _Table(annotation) if hasattr(annotation, "_fields") else numba_type(annotation)


def numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Pinned:
        return _Table(*get_args(annotation))
    if kind := array_kind(annotation):
        return types.Array(getattr(types, kind[0]), kind[1], "C")
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types([numba_type(a) for a in annotation.__annotations__.values()], annotation)
    return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[annotation]


def signature(function: Callable[..., Any]) -> Any:
    *arguments, result = (numba_type(annotation) for annotation in function.__annotations__.values())
    return result(*arguments)


@extending.register_model(_Table)
class _TableModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, table: _Table) -> None:
        super().__init__(manager, table, _WORD.as_pointer())


@extending.typeof_impl.register(Pinned)
def _type_of(pinned: Pinned[Any], _: Any) -> _Table:
    return _Table(type(pinned.value))


@extending.unbox(_Table)
def _unbox(_: _Table, pinned: Any, call: Any) -> Any:
    return extending.NativeValue(call.builder.bitcast(call.pyapi.long_as_voidptr(pinned), _WORD.as_pointer()))


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _Table

    def generic_resolve(self, table: _Table, name: str) -> Any:
        return table if name == "value" else table.field_type(name)


@extending.lower_getattr_generic(_Table)
def _field(context: Any, builder: Any, table: _Table, words: Any, name: str) -> Any:
    if name == "value":
        return words
    names, annotations = zip(*table.fields.__annotations__.items(), strict=True)
    first = sum(map(word_count, annotations[: names.index(name)]))

    def word(index: int) -> Any:
        loaded = builder.load(builder.gep(words, [_WORD(first + index)]))
        # Or every store to an array might change the table, and no loop would vectorise.
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    kind = table.field_type(name)
    if isinstance(kind, _Table):
        return builder.gep(words, [_WORD(first)])
    if kind == types.float64:
        return builder.bitcast(word(0), ir.DoubleType())
    if not isinstance(kind, types.Array):
        return context.cast(builder, word(0), types.int64, kind)
    array = context.make_array(kind)(context, builder)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(word(0), array.data.type)
    return populate_array(array, data, shape, strides, strides[-1], meminfo=None)._getvalue()
