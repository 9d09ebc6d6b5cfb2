const assert = require("node:assert/strict");
const { test } = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");

const connection = { host: process.env.REDIS_HOST, port: Number(process.env.REDIS_PORT) };

async function open(t, name, processor) {
  const parts = {
    queue: new Queue(name, { connection }),
    events: new QueueEvents(name, { connection, lastEventId: "0" }),
    flows: new FlowProducer({ connection }),
    worker: new Worker(name, processor, { connection, concurrency: 8 }),
  };
  t.after(() => Promise.all(Object.values(parts).map((part) => part.close())));
  await parts.events.waitUntilReady();
  return parts;
}

test("BullMQ runs plain, delayed, prioritised and retried jobs", async (t) => {
  const { queue, events } = await open(t, "doubling", async (job) => {
    if (job.opts.attempts > 1 && job.attemptsMade === 0) throw new Error("first attempt");
    return job.data.number * 2;
  });
  events.setMaxListeners(0);
  queue.setMaxListeners(0);
  const options = [{}, { delay: 50 }, { priority: 3 }, { attempts: 2, backoff: 10 }];
  const numbers = Array.from({ length: 100 }, (_, number) => number);
  const jobs = await queue.addBulk(
    numbers.map((number) => ({ name: "double", data: { number }, opts: options[number % 4] })),
  );
  const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events, 60_000)));
  assert.deepEqual(
    results,
    numbers.map((number) => number * 2),
  );
  assert.deepEqual(await queue.getJobCounts("completed", "failed"), { completed: 100, failed: 0 });
});

test("BullMQ runs a parent after its children", async (t) => {
  const queueName = "summing";
  const { flows, events } = await open(t, queueName, async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, part) => sum + part, job.data.own),
  );
  const children = [1, 2, 3].map((own) => ({ name: "child", queueName, data: { own } }));
  const { job } = await flows.add({ name: "parent", queueName, data: { own: 10 }, children });
  assert.equal(await job.waitUntilFinished(events, 60_000), 16);
});
