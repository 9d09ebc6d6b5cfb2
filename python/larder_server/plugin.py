"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from .server import Larder


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "larder(**directives): configure the larder fixture")


@pytest.fixture
def larder(request: pytest.FixtureRequest) -> Iterator[Larder]:
    """A new server for this test alone, with `url`, `clock` and `faults`."""
    # The marker that is closest to the test has the last word.
    markers = reversed(list(request.node.iter_markers("larder")))
    directives = {name: value for marker in markers for name, value in marker.kwargs.items()}
    with Larder(**directives) as server:
        yield server
