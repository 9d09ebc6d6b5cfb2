"""A server in a process of its own."""

import socket
import subprocess
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Self

from .controls import Clock, Faults
from .protocol import LarderError, Reply, Word, encode_request, read_reply

# `larder exec` serves until this ends, which it does when its input closes. So the server goes
# with this process however that dies, and takes a free port with no race.
_REPORT_AND_WAIT = 'echo "$REDIS_HOST $REDIS_PORT $REDIS_URL"; read -r line'
_PATIENCE_SECONDS = 60


def find_binary() -> Path:
    """The `larder` program that came with this package."""
    for file in metadata.files("larder-server") or []:
        if file.name == "larder":
            return Path(str(file.locate())).resolve()
    raise LarderError("the larder-server package was installed without its program")


class Larder:
    """An empty server in test mode, on a free loopback port.

    Keywords are directives, with `_` for `-`: `Larder(maxmemory="10mb", appendonly=True)`.
    """

    def __init__(self, **directives: Word | PathLike[str]) -> None:
        flags = [_flag(name, value) for name, value in directives.items()]
        self._password = directives.get("requirepass")
        self._process = subprocess.Popen(
            [find_binary(), "exec", *flags, "--", "/bin/sh", "-c", _REPORT_AND_WAIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # Ctrl-C in a debugger must not end the server.
            start_new_session=True,
        )
        report = self._process.stdout.readline() if self._process.stdout else ""
        if not report:
            raise LarderError(self._process.communicate()[1].strip())
        host, port, url = report.rstrip("\n").split(" ", 2)
        self.host: str = host
        self.port: int = int(port)
        self.url: str = url
        self.clock: Clock = Clock(self._call)
        self.faults: Faults = Faults(self._call)

    def stop(self) -> None:
        """Ends the server, and removes any files that it made for itself."""
        if self._process.returncode is None:
            # A line as well as the end of input, since a forked child may hold the pipe open.
            self._process.communicate("\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _call(self, *words: Word) -> Reply:
        """Connects anew each time, so that a test never finds this connection among its own."""
        with self._connect() as connection, connection.makefile("rb") as replies:
            if self._password:
                connection.sendall(encode_request(["AUTH", str(self._password)]))
                read_reply(replies)
            connection.sendall(encode_request(words))
            return read_reply(replies)

    def _connect(self) -> socket.socket:
        if self.port:
            return socket.create_connection((self.host, self.port), _PATIENCE_SECONDS)
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(self.url.removeprefix("unix://"))
        return connection


def _flag(name: str, value: Word | PathLike[str]) -> str:
    directive = name.replace("_", "-")
    if isinstance(value, bool):
        value = "yes" if value else "no"
    takes_words = directive in ("user", "rename-command")
    return f"--{directive}{' ' if takes_words else '='}{value}"
