"""Raw feature data to sparse tensors, for any ML framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsefeed.errors import ParseError as ParseError
    from sparsefeed.sparse.container import Sparse as Sparse

# Names load on first use, so that importing the package costs neither Numba nor PyArrow.
_HOMES = {
    "ParseError": "errors",
    "Sparse": "sparse.container",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparsefeed' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"sparsefeed.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
