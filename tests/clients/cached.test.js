const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setTimeout } = require("node:timers/promises");
const { createClientPool } = require("redis");
const { cached } = require("../../examples/cached.js");

test("a failure frees the lease, and a crowd loads once", async (t) => {
  const pool = createClientPool({ url: process.env.REDIS_URL });
  await pool.connect();
  t.after(() => pool.destroy());
  const fail = () => Promise.reject(new Error("down"));
  await assert.rejects(cached(pool, t.name, 60, fail), /down/);

  const load = t.mock.fn(() => setTimeout(50, "row"));
  const rows = await Promise.all(Array.from({ length: 8 }, () => cached(pool, t.name, 60, load)));
  assert.deepEqual([rows, load.mock.callCount()], [Array(8).fill("row"), 1]);
});
