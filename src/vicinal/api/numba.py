"""The functions of `vicinal.api` for use inside `numba.njit`. They can be called from Python too.

Pass the `Handle` as an argument. The functions' addresses are read from it at each call, so code
that uses them may be cached, and may run under `nogil` and `prange`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, extending, njit, types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from vicinal.api import API_VERSION, Handle, address_of

__all__ = ["count", "nearest", "within"]

# The fields of the struct `Searcher` and the values of `Error`, as in __init__.pxd.
N_FEATURES, STATE, NEAREST, WITHIN, COUNT = range(5)
BAD_QUERY, BAD_ARGUMENT, NO_MEMORY = -1, -2, -3

# Callers leave out the first argument of an intrinsic, which its annotations do not show.
intrinsic: Any = extending.intrinsic


class HandleType(types.Type):
    pass


# numba's cache goes by this name, so it never reuses code that was compiled for another version.
HANDLE = HandleType(f"vicinal.api.Handle.{API_VERSION}")
typeof_impl.register(Handle)(lambda handle, context: HANDLE)


@register_model(HandleType)
class HandleModel(models.StructModel):
    def __init__(self, manager: Any, kind: HandleType) -> None:
        # The owner is a counted reference to the Python object.
        fields = [
            ("owner", types.MemInfoPointer(types.voidptr)),
            ("table", types.CPointer(types.intp)),
        ]
        super().__init__(manager, kind, fields)


def _table_of(handle: Handle) -> int:
    return address_of(handle, API_VERSION)


@unbox(HandleType)
def _unbox(kind: HandleType, given: Any, c: Any) -> NativeValue:
    function = c.pyapi.unserialize(c.pyapi.serialize_object(_table_of))
    address = c.pyapi.call_function_objargs(function, [given])
    handle = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    failed = cgutils.is_null(c.builder, address)
    c.pyapi.decref(function)
    with c.builder.if_then(c.builder.not_(failed)):
        table = c.pyapi.long_as_voidptr(address)
        c.pyapi.decref(address)
        handle.table = c.builder.bitcast(table, handle.table.type)
        handle.owner = c.pyapi.nrt_meminfo_new_from_pyobject(table, given)
    return NativeValue(handle._getvalue(), is_error=failed)


@intrinsic
def _table(typing_context: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.create_struct_proxy(HANDLE)(context, builder, value=arguments[0]).table

    return (types.CPointer(types.intp)(handle), generate) if handle == HANDLE else None


@intrinsic
def _call(typing_context: Any, handle: Any, address: Any, given: Any) -> Any:
    """Call a C function on a tuple, in which an array stands for its data.

    Taking the handle and the arrays as they are keeps them alive until the call returns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(given, cgutils.unpack_tuple(builder, arguments[2]), strict=True)
        ]
        function = ir.FunctionType(cgutils.intp_t, [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[1], function.as_pointer()), values)

    return types.intp(handle, address, given), generate


@intrinsic
def _require_outputs(typing_context: Any, distances: Any, ids: Any) -> Any:
    if (distances, ids) != (types.float64[::1], types.int64[::1]):
        raise TypingError("distances and ids must be contiguous 1-D arrays of float64 and int64")
    return types.none(distances, ids), lambda context, *_: context.get_dummy_value()


@njit
def _as_query(handle: Handle, query: Any) -> np.ndarray:
    values = np.ascontiguousarray(np.asarray(query, np.float64))
    if values.ndim != 1 or len(values) != _table(handle)[N_FEATURES]:
        raise ValueError("query must be one point, with a value for each column of the index")
    return values


@njit
def _checked(result: int) -> int:
    if result == BAD_QUERY:
        raise ValueError("query has NaN, inf or a value that the metric refuses")
    if result == BAD_ARGUMENT:
        raise ValueError("the radius must be at least 0, and nearest needs room for a neighbour")
    if result == NO_MEMORY:
        raise MemoryError("cannot allocate the working memory of a search")
    return result


@njit
def _find(handle: Handle, field: int, query: Any, radius: float, distances: Any, ids: Any) -> int:
    _require_outputs(distances, ids)
    if len(distances) != len(ids):
        raise ValueError("distances and ids must be of one length")
    table, values = _table(handle), _as_query(handle, query)
    arguments = table[STATE], values, len(ids), np.float64(radius), distances, ids
    return _checked(_call(handle, table[field], arguments))


@njit(nogil=True)
def nearest(
    handle: Handle, query: Any, distances: Any, ids: Any, max_distance: float = math.inf
) -> int:
    """Fill `distances` and `ids` as `Index.query` does, and return how many are not missing."""
    return _find(handle, NEAREST, query, max_distance, distances, ids)


@njit(nogil=True)
def within(handle: Handle, query: Any, r: float, distances: Any, ids: Any) -> int:
    """Return how many points are within r, and write as many as fit, nearest first."""
    return _find(handle, WITHIN, query, r, distances, ids)


@njit(nogil=True)
def count(handle: Handle, query: Any, r: float) -> int:
    """Return how many points are within r."""
    table, values = _table(handle), _as_query(handle, query)
    return _checked(_call(handle, table[COUNT], (table[STATE], values, np.float64(r))))
