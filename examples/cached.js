// Cache-aside with a lease, on node-redis. `pool` is from createClientPool.
async function cached(pool, key, seconds, load) {
  const [value, token] = await pool.sendCommand(["CACHE.GET", key]);
  if (value !== null) return value;
  try {
    const fresh = await load();
    const lifetime = ["EX", `${seconds}`, "JITTER", "10"];
    await pool.sendCommand(["CACHE.SET", key, token ?? "", fresh, ...lifetime]);
    return fresh;
  } catch (error) {
    await pool.sendCommand(["CACHE.RELEASE", key, token ?? ""]);
    throw error;
  }
}

module.exports = { cached };
