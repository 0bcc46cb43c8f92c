"""What keeps a command's start short. It concerns the whole process, so the packages do none of it."""

import atexit
import gc
import importlib
import sys

ALLOCATIONS_PER_COLLECTION = 10_000
"""With Python's own 700, the imports alone are interrupted for half a second."""


def collect_garbage_rarely() -> None:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # spares a last collection, a sixth of a short command's time


def import_python_can() -> None:
    """Import it without its own MDF support, which we do not use: with asammdf that takes a second."""
    if "asammdf" in sys.modules:
        return
    sys.modules["asammdf"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("can")
    finally:
        del sys.modules["asammdf"]
