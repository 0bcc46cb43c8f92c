"""The error for a user's mistake, and the wording that such errors share."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """A mistake that the user can fix. Its message names the file, key or column, and the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the near matches of `name`, or else what there is to choose from."""
    by_lower_case = {choice.lower(): choice for choice in known}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
    near += [choice for choice in by_lower_case if name.lower() in choice and choice not in near]
    if near:
        return f"Did you mean {' or '.join(repr(by_lower_case[choice]) for choice in near[:3])}?"
    choices = list(by_lower_case.values())
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}."


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {module}. In your clone of hcci, run: pip install '.[{extra}]'"
        ) from error


@contextmanager
def wrap_read_errors(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises for a damaged file into one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: not {kind} that can be read ({cause}). Export it again.") from error
