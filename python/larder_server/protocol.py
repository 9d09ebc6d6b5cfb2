"""As much of the Redis protocol as the controls need, so that no client library is imposed."""

from collections.abc import Sequence
from io import BufferedIOBase
from typing import TypeAlias

Word: TypeAlias = str | int
Reply: TypeAlias = "str | list[Reply]"


class LarderError(Exception):
    """The server did not start, or refused a control."""


def encode_request(words: Sequence[Word]) -> bytes:
    encoded = [str(word).encode() for word in words]
    return b"*%d\r\n" % len(encoded) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in encoded)


def read_reply(stream: BufferedIOBase) -> Reply:
    line = stream.readline()
    kind, rest = line[:1], line[1:-2].decode(errors="replace")
    if kind == b"+":
        return rest
    if kind == b"$":
        return stream.read(int(rest) + 2)[:-2].decode(errors="replace")
    if kind == b"*":
        return [read_reply(stream) for _ in range(int(rest))]
    raise LarderError(rest or "the server closed the connection")
