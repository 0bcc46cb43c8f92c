"""Single key presses from the terminal, without waiting for one."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import msvcrt

    def _read_keys() -> str:
        # Not getwch: kbhit overlooks the second half of its arrow key, which would come with the next key.
        typed = b""
        while msvcrt.kbhit():
            typed += msvcrt.getch()
        typed = re.sub(rb"(?s)[\x00\xe0].", b"", typed)  # arrows and the like: Page Down ends in a Q
        return typed.decode("ascii", "ignore")

    def discard_typed() -> None:
        _read_keys()

    @contextmanager
    def keyboard() -> Iterator[Callable[[], str] | None]:
        discard_typed()
        yield _read_keys if sys.stdin.isatty() else None

else:
    import select
    import termios
    import tty

    def _in_foreground() -> bool:
        """A background job that touches its terminal is suspended, and would leave the engine unanswered."""
        try:
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except (OSError, ValueError):
            return sys.stdin.isatty()

    def _read_keys() -> str:
        with suppress(OSError):  # the terminal has hung up
            if select.select([sys.stdin], [], [], 0)[0] and _in_foreground():
                text = os.read(sys.stdin.fileno(), 1024).decode(errors="ignore")
                return re.sub(r"\x1b[\[O]?[\d;]*.?", "", text)  # escape sequences: F2 ends in a Q
        return ""

    def discard_typed() -> None:
        """Forget what was typed before the question was shown."""
        termios.tcflush(sys.stdin, termios.TCIFLUSH)

    @contextmanager
    def keyboard() -> Iterator[Callable[[], str] | None]:
        """A function that gives the characters typed since its last call; None without a terminal."""
        if not _in_foreground():
            yield None
            return
        original = termios.tcgetattr(sys.stdin)
        mode = termios.tcgetattr(sys.stdin)
        mode[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
        characters = mode[tty.CC]
        characters[termios.VMIN] = characters[termios.VTIME] = 0
        # Ctrl-Z and Ctrl-\ would halt the rig while it is in control.
        characters[termios.VSUSP] = characters[termios.VQUIT] = os.fpathconf(
            sys.stdin.fileno(), "PC_VDISABLE"
        )
        # TCSANOW, as the other ways wait for a terminal that may be blocked.
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
        discard_typed()
        try:
            yield _read_keys
        finally:
            with suppress(termios.error):
                termios.tcsetattr(sys.stdin, termios.TCSANOW, original)
