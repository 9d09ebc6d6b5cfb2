import operator
from datetime import timedelta

import redis
from rq import Queue, Retry, Worker


def test_a_worker_runs_chains_retries_and_fails_jobs(url):
    connection = redis.Redis.from_url(url)
    queue = Queue(connection=connection)
    products = [queue.enqueue(operator.mul, number, 2) for number in range(5)]
    dependent = queue.enqueue(operator.add, 1, 2, depends_on=products)
    failing = queue.enqueue(operator.truediv, 1, 0, retry=Retry(max=1))
    later = queue.enqueue_in(timedelta(hours=1), operator.neg, 1)

    # A race inside RQ can make this take a minute to stop, with Redis too.
    Worker([queue], connection=connection).work(burst=True)

    assert [job.return_value() for job in products] == [0, 2, 4, 6, 8]
    assert dependent.return_value() == 3
    assert queue.failed_job_registry.get_job_ids() == [failing.id]
    assert "ZeroDivisionError" in failing.latest_result().exc_string
    assert queue.scheduled_job_registry.get_job_ids() == [later.id]
