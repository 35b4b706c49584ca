"""How each system asks a process to stop or to reload."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    CONSOLE_CLOSED = 2
    """The event's number. A log-off and a shutdown have higher ones."""
    CLOSING_SECONDS = 30.0
    QUICK_EDIT, EXTENDED_FLAGS = 0x40, 0x80
    _kernel = ctypes.WinDLL("kernel32")
    _handlers: list[object] = []
    """Windows calls them for as long as the process lives."""

    def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
        """Ctrl-C, Ctrl-Break and closing the console all stop. No signal reloads."""

        @ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)
        def on_event(event: int) -> bool:
            stop()
            if event >= CONSOLE_CLOSED:
                # Windows ends the process as soon as this returns, and otherwise after about five seconds.
                time.sleep(CLOSING_SECONDS)
            return True

        _handlers.append(on_event)
        _kernel.SetConsoleCtrlHandler(on_event, True)
        signal.signal(signal.SIGTERM, lambda *_: stop())

    @contextmanager
    def console_kept_running() -> Iterator[None]:
        """In Quick Edit mode a click into the console blocks the next log line, and with it the predictions."""
        mode = wintypes.DWORD()
        console = wintypes.HANDLE(msvcrt.get_osfhandle(0) if sys.stdin and sys.stdin.isatty() else None)
        if is_console := _kernel.GetConsoleMode(console, ctypes.byref(mode)):
            _kernel.SetConsoleMode(console, mode.value & ~QUICK_EDIT | EXTENDED_FLAGS)
        try:
            yield
        finally:
            if is_console:
                _kernel.SetConsoleMode(console, mode.value | EXTENDED_FLAGS)

else:

    def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: reload())

    @contextmanager
    def console_kept_running() -> Iterator[None]:
        yield
