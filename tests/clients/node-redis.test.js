const assert = require("node:assert/strict");
const { test } = require("node:test");
const { createClient, WatchError } = require("redis");

async function connect(t, RESP) {
  const client = await createClient({ url: process.env.REDIS_URL, RESP }).connect();
  t.after(() => client.destroy());
  return client;
}

for (const protocol of [2, 3]) {
  test(`node-redis reads collections in RESP${protocol}`, async (t) => {
    const client = await connect(t, protocol);
    const [scores, stream] = [`${t.name}:scores`, `${t.name}:stream`];
    await client.zAdd(scores, { value: "a", score: 1.5 });
    assert.deepEqual(await client.zRangeWithScores(scores, 0, -1), [{ value: "a", score: 1.5 }]);

    await client.xGroupCreate(stream, "group", "$", { MKSTREAM: true });
    const id = await client.xAdd(stream, "*", { field: "value" });
    assert.deepEqual(
      (await client.xRange(stream, "-", "+")).map((entry) => entry.id),
      [id],
    );
    assert.ok(await client.xReadGroup("group", "reader", { key: stream, id: ">" }));
    assert.equal(await client.xAck(stream, "group", id), 1);
  });

  test(`node-redis watches and subscribes in RESP${protocol}`, async (t) => {
    const [client, other] = [await connect(t, protocol), await connect(t, protocol)];
    await client.watch(t.name);
    await other.set(t.name, "theirs");
    await assert.rejects(client.multi().set(t.name, "ours").exec(), WatchError);

    let deliver;
    const message = new Promise((resolve) => {
      deliver = resolve;
    });
    await client.subscribe(t.name, deliver);
    await other.publish(t.name, "hello");
    assert.equal(await message, "hello");
  });
}
