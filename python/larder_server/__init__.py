"""A Redis-compatible server for tests, with a clock that you can move and faults on demand."""

from .controls import Clock, Faults
from .protocol import LarderError
from .server import Larder, find_binary

__all__ = ["Clock", "Faults", "Larder", "LarderError", "find_binary"]
