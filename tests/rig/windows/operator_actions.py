"""Does what an operator does at another process's console: `operator_actions.py PID ACTION [ARGUMENT ...]`.

It is a program of its own, since a process has only one console.
"""

import ctypes
import re
import signal
import struct
import sys
import time
from ctypes import wintypes

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
SPECIAL_KEYS = {"Down": (0x28, 0x50), "PageDown": (0x22, 0x51), "Delete": (0x2E, 0x53)}
"""Virtual key and scan code. Read as letters, the scan codes are P, Q and S."""
ENHANCED_KEY = 0x100
CTRL_C_EVENT, CTRL_BREAK_EVENT, CTRL_CLOSE_EVENT = range(3)
PROCESS_ALL_ACCESS = 0x1FFFFF
TIMEOUT_S = 240


def call(name, *arguments):
    """Calls a function that gives a handle, or else zero on failure."""
    function = getattr(kernel32, name)
    function.restype = wintypes.HANDLE
    if not (result := function(*arguments)):
        raise ctypes.WinError(ctypes.get_last_error())
    return wintypes.HANDLE(result)


def open_console(name):
    read_write, shared, existing = wintypes.DWORD(0xC0000000), 3, 3
    return call("CreateFileW", name, read_write, shared, None, existing, 0, None)


def press(keys):
    console = open_console("CONIN$")
    for key in keys:
        if key in SPECIAL_KEYS:
            fields = *SPECIAL_KEYS[key], 0, ENHANCED_KEY
        else:
            fields = ord(key.upper()), 0, ord(key), 0
        record = struct.pack("<HxxiHHHHI", 1, True, 1, *fields)  # an INPUT_RECORD of a key that goes down
        call("WriteConsoleInputW", console, record, 1, ctypes.byref(wintypes.DWORD()))


def screen(console):
    text, count = ctypes.create_unicode_buffer(100_000), wintypes.DWORD()
    call("ReadConsoleOutputCharacterW", console, text, len(text), 0, ctypes.byref(count))
    return " ".join(text[: count.value].split())


def other_processes():
    ids = (wintypes.DWORD * 16)()
    count = kernel32.GetConsoleProcessList(ids, len(ids))
    return [number for number in ids[:count] if number != kernel32.GetCurrentProcessId()]


def wait_for(pattern):
    """Prints what matches, once the screen shows it."""
    console, deadline = open_console("CONOUT$"), time.monotonic() + TIMEOUT_S
    while not (found := re.search(pattern, text := screen(console))):
        if time.monotonic() > deadline or not other_processes():
            sys.exit(f"{pattern!r} is not on the screen: {text}")
        time.sleep(0.2)
    sys.stdout.buffer.write(found[0].encode())


def deliver(event):
    """As Windows does, and Wine 8 only for Ctrl-C: run each process's handlers on a new thread of its own.

    After a window is closed, the process is killed as soon as they return.
    """
    processes = [call("OpenProcess", PROCESS_ALL_ACCESS, False, number) for number in other_processes()]
    kernel32.FreeConsole()
    handlers = ctypes.WinDLL("kernelbase").CtrlRoutine
    for process in processes:
        thread = kernel32.CreateRemoteThread(process, None, 0, handlers, event, 0, None)
        if thread and event == CTRL_CLOSE_EVENT:
            kernel32.WaitForSingleObject(thread, 1000 * TIMEOUT_S)
            kernel32.TerminateProcess(process, 1)


def main(process_id, action, *arguments):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    kernel32.FreeConsole()
    call("AttachConsole", int(process_id))
    if action == "press":
        press(arguments)
    elif action == "wait":
        wait_for(*arguments)
    elif action == "Ctrl-C":
        call("GenerateConsoleCtrlEvent", CTRL_C_EVENT, 0)
    else:
        deliver({"Ctrl-Break": CTRL_BREAK_EVENT, "close": CTRL_CLOSE_EVENT}[action])


if __name__ == "__main__":
    main(*sys.argv[1:])
