// redis-memory-server spawns Larder as its Redis:
// `REDISMS_SYSTEM_BINARY="$(command -v larder)" node examples/memory-server.js`.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const Redis = require("ioredis");
const { RedisMemoryServer } = require("redis-memory-server");

test("redis-memory-server starts and stops Larder", async (t) => {
  assert.ok(process.env.REDISMS_SYSTEM_BINARY, "without it, Redis would be downloaded");
  const server = await RedisMemoryServer.create();
  const client = new Redis(await server.getPort(), await server.getHost());
  t.after(() => {
    client.disconnect();
    return server.stop();
  });
  assert.match(await client.lolwut(), /Larder/);
});
