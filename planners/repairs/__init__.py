"""The ways to mend a picture, one in each file."""

import pkgutil
from functools import cache
from importlib import import_module

from .proposal import Repair


@cache
def every_repair() -> tuple[Repair, ...]:
    """Returns the `propose` function of each module in this package that has one."""
    modules = (import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
    return tuple(module.propose for module in modules if hasattr(module, "propose"))
