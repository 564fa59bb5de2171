"""Libraries that only some nodes need."""

import importlib
from typing import Any


def require(package: str, user: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise RuntimeError(
            f"{user} needs the '{package}' package ({error}). Run `python -m pip install "
            f"{package}` with the Python that runs it, then restart."
        ) from None
