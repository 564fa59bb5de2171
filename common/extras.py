"""Libraries that only some nodes need, and how to install one without breaking ComfyUI."""

from importlib import import_module
from importlib.metadata import distributions
from typing import Any

# pip upgrades a dependency without regard for its other users, and then transformers won't import.
_PINNED = ("huggingface-hub", "transformers")


def install_command(package: str) -> str:
    """Returns a pip command that gets the newest release to fit the libraries already installed."""
    installed = (next(iter(distributions(name=name)), None) for name in _PINNED)
    pins = [f"{found.name}=={found.version}" for found in installed if found]
    return " ".join(["python -m pip install", package, *pins])


def missing_package(package: str, feature: str, cause: Exception | None = None) -> RuntimeError:
    """Returns the error that tells the user how to get the package."""
    return RuntimeError(
        f"{feature} needs the '{package}' package{f' ({cause})' if cause else ''}. Run "
        f"`{install_command(package)}` with the Python that runs it, then restart."
    )


def require(package: str, feature: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise missing_package(package, feature, error) from None
