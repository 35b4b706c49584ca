"""The log: on standard error, readable in a terminal and JSON otherwise. It never holds EEG."""

import contextlib
import sys

import structlog


class _Stderr(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        # A log on a full disk must not stop the predictions.
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure_logging(level: str) -> None:
    in_terminal = sys.stderr.isatty()
    rendering: list[structlog.typing.Processor] = (
        [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            # The default traceback prints local variables, and so the signal.
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
        ]
        if in_terminal
        else [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    )
    structlog.configure(
        processors=[structlog.processors.add_log_level, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(sys.stderr),
    )
