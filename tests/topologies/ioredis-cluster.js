// Uses an emulated cluster through ioredis's cluster client. Usage: node ioredis-cluster.js PORT
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { Cluster } = require("ioredis");

async function main() {
  const nodes = [{ host: "127.0.0.1", port: Number(process.argv[2]) }];
  const [cluster, listener] = [
    new Cluster(nodes),
    new Cluster(nodes, { shardedSubscribers: true }),
  ];
  await cluster.mset("{user}:a", 1, "{user}:b", 2);
  assert.deepEqual(await cluster.multi().incr("{user}:a").get("{user}:b").exec(), [
    [null, 2],
    [null, "2"],
  ]);
  assert.equal(await cluster.eval("return redis.call('get', KEYS[1])", 1, "{user}:a"), "2");
  await assert.rejects(cluster.mget("a", "b"), /CROSSSLOT/);
  assert.equal(cluster.nodes("master").length, 1);

  await listener.ssubscribe("news");
  const heard = once(listener, "smessage");
  await cluster.spublish("news", "hello");
  assert.deepEqual((await heard).slice(0, 2), ["news", "hello"]);
  cluster.disconnect();
  listener.disconnect();
}

main();
