import pytest
from celery import Celery, chord
from celery.contrib.testing.worker import start_worker


def test_a_worker_runs_chains_and_chords(url):
    app = Celery(broker=url, backend=url)

    @app.task(name="divide")
    def divide(dividend, divisor):
        return dividend // divisor

    @app.task(name="total")
    def total(numbers):
        return sum(numbers)

    with start_worker(app, perform_ping_check=False, shutdown_timeout=60):
        assert (divide.s(100, 5) | divide.s(2)).delay().get(timeout=60) == 10
        halves = (divide.s(number * 2, 2) for number in range(20))
        assert chord(halves)(total.s()).get(timeout=60) == 190
        with pytest.raises(ZeroDivisionError):
            divide.delay(1, 0).get(timeout=60)
