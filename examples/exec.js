// With ioredis installed: `larder exec -- node examples/exec.js`.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const Redis = require("ioredis");

test("a session expires", async (t) => {
  const client = new Redis(process.env.REDIS_URL);
  t.after(() => client.disconnect());
  await client.set("session", "ann", "EX", 3600);
  await client.call("CLOCK", "ADVANCE", 3_601_000);
  assert.equal(await client.get("session"), null);
});
