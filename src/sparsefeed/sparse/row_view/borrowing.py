"""Whether a user's compiled function may borrow the rows of a batch, without counting references to it.

Counting costs more than a short row's work, and Numba cannot remove it from a loop that branches. A
function's arguments outlive its call, so borrowing is safe if no row can outlive the call. That shows in
the function's types, since a row's array is read-only. Any doubt means counting.
"""

from numba import types

from sparsefeed.runtime.simd_type import NumbaObject

_SCALARS = (types.Number, types.Boolean, types.NoneType, types.Omitted, types.UnicodeType, types.Literal)


def may_borrow(function: NumbaObject, rows_type: type) -> bool:
    """`function` is Numba's description of it. `rows_type` is the class of the types of examples."""
    if function is None or _may_hold_rows(function.restype):
        return False
    return _only_lends(types.Tuple(function.argtypes), rows_type) and _stays_compiled(function, set())


def _only_lends(argument: types.Type, rows_type: type) -> bool:
    """Whether no row can be left in it."""
    if isinstance(argument, types.BaseTuple):
        return all(_only_lends(item, rows_type) for item in argument)
    return isinstance(argument, (rows_type, types.Array)) or not _may_hold_rows(argument)


def _may_hold_rows(kind: types.Type) -> bool:
    if isinstance(kind, types.Array):
        return not kind.mutable
    if isinstance(kind, types.BaseTuple):
        return any(map(_may_hold_rows, kind))
    if isinstance(kind, (types.List, types.ListType)):
        return _may_hold_rows(kind.dtype)
    return not isinstance(kind, _SCALARS)


def _stays_compiled(function: NumbaObject, seen: set[int]) -> bool:
    """Whether neither it nor its callees can hand a row to Python, by `objmode` or an exception."""
    if id(function) in seen:
        return True
    seen.add(id(function))
    if function.typemap is None:  # loaded from a cache, which keeps no types
        return False
    for kind in function.typemap.values():
        if isinstance(kind, (types.ObjModeDispatcher, types.FunctionType, types.ExceptionClass)):
            return False
        callees = kind.dispatcher.overloads.values() if isinstance(kind, types.Dispatcher) else ()
        if not all(_stays_compiled(callee.fndesc, seen) for callee in callees):
            return False
    return True
