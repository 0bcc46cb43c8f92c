"""The one way in which hot loops are compiled: cached on disk, and without the interpreter lock."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger(__name__)

# Sums may be reordered so that they vectorize, but NaN and infinity keep their meaning: they mark
# invalid cycles and diverged runs.
_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Compile `function` on its first call.

    Kernels that call each other must share a file, since the cache does not notice changes in other files.
    """
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        _CompileNotice.cache_advice = (
            "To keep them for later runs, set NUMBA_CACHE_DIR to a folder that you can write."
        )
    return cast(F, compiled)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait on first use. Loading a kernel from the cache raises no event."""

    announced = False
    cache_advice = "They are kept for later runs."

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("hcci."):
            self.announced = True
            log.info("Compiling numerical kernels for this machine. %s", self.cache_advice)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
