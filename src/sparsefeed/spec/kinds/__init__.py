"""The kinds of feature, one to a module. A module added here is found by its name, which is its `kind`."""

import pkgutil
from importlib import import_module

from sparsefeed.spec.kinds.base import Feature


def kind_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "base")


def kind_named(name: str) -> type[Feature]:
    return getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
