const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const Redis = require("ioredis");

function connect(t, options) {
  const client = new Redis(process.env.REDIS_URL, { keyPrefix: `${t.name}:`, ...options });
  t.after(() => client.disconnect());
  return client;
}

test("ioredis pipelines by itself and runs transactions", async (t) => {
  const client = connect(t, { enableAutoPipelining: true });
  const counts = await Promise.all(Array.from({ length: 1000 }, () => client.incr("count")));
  assert.equal(new Set(counts).size, 1000);
  assert.deepEqual(await client.multi().hset("hash", { a: 1 }).hgetall("hash").exec(), [
    [null, 1],
    [null, { a: "1" }],
  ]);
});

test("ioredis runs scripts on binary values", async (t) => {
  const client = connect(t);
  const lua = "return redis.call('SET', KEYS[1], ARGV[1], 'GET')";
  client.defineCommand("swap", { numberOfKeys: 1, lua });
  const bytes = Buffer.from([0, 255, 13, 10]);
  assert.equal(await client.swapBuffer("key", bytes), null);
  assert.deepEqual(await client.swapBuffer("key", "next"), bytes);
});

test("ioredis blocks and subscribes", async (t) => {
  const [listener, sender] = [connect(t), connect(t)];
  const popped = listener.brpop("jobs", 30);
  await sender.lpush("jobs", "first");
  assert.equal((await popped)[1], "first");

  await listener.subscribe("ioredis");
  const message = once(listener, "message");
  await sender.publish("ioredis", "hello");
  assert.deepEqual(await message, ["ioredis", "hello"]);
});
