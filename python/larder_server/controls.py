"""The CLOCK and FAULT commands, as methods."""

from datetime import datetime, timedelta
from typing import Protocol, cast

from .protocol import Reply, Word


class Call(Protocol):
    def __call__(self, *words: Word) -> Reply: ...


def _millis(span: float | timedelta) -> int:
    return round(1000 * (span.total_seconds() if isinstance(span, timedelta) else span))


class Clock:
    """The server's clock, which is real until told otherwise. Numbers are seconds."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def freeze(self) -> None:
        """Stops the clock."""
        self._call("CLOCK", "FREEZE")

    def resume(self) -> None:
        """Lets the clock run on from where it stands."""
        self._call("CLOCK", "RESUME")

    def advance(self, seconds: float | timedelta) -> None:
        """Returns once due keys have expired and timed-out clients are released."""
        self._call("CLOCK", "ADVANCE", _millis(seconds))

    def set(self, time: float | datetime) -> None:
        """Moves the clock forward or back, to a datetime or a Unix time."""
        self._call(
            "CLOCK", "SET", _millis(time.timestamp() if isinstance(time, datetime) else time)
        )


class Faults:
    """Failures on demand. Each strikes every request, unless it is narrowed to one `command`, to
    keys that match the pattern `key`, or to so many `times`."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def error(
        self,
        text: str,
        *,
        command: str | None = None,
        key: str | None = None,
        times: int | None = None,
    ) -> None:
        """Replies with an error, whose first word is its code."""
        self._add("ERROR", text, command=command, key=key, times=times)

    def delay(
        self,
        seconds: float | timedelta,
        *,
        command: str | None = None,
        key: str | None = None,
        times: int | None = None,
    ) -> None:
        """Holds the connection for this much real time, and then runs the command."""
        self._add("DELAY", _millis(seconds), command=command, key=key, times=times)

    def drop(
        self,
        *,
        after: bool = False,
        command: str | None = None,
        key: str | None = None,
        times: int | None = None,
    ) -> None:
        """Closes the connection with no reply; with `after`, once the command has run."""
        self._add("DROP", *(["AFTER"] if after else []), command=command, key=key, times=times)

    def clear(self) -> None:
        """Removes every fault."""
        self._call("FAULT", "CLEAR")

    def _add(self, *effect: Word, **options: Word | None) -> None:
        words = [
            word for name, value in options.items() if value is not None for word in (name, value)
        ]
        self._call("FAULT", *effect, *words)

    def list(self) -> list[list[str]]:
        """The faults, oldest first, each as the arguments of FAULT."""
        return cast("list[list[str]]", self._call("FAULT", "LIST"))
