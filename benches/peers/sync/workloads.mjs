// What a device does. `open` is its peer's.
const now = () => performance.timeOrigin + performance.now();

/** Resolves once a query on the device has all the rows of these lists. */
export async function load(open, config, lists, heard = () => {}) {
  const [started, device] = [now(), await open(config)];
  const count = 1000 * (lists.to - lists.from);
  await new Promise((resolve) =>
    device.follow(lists, (rows) => rows.length === count && (resolve(), heard(rows))),
  );
  return { device, ms: now() - started };
}

/** Returns the list to which the age of each new stamp is added, when the device's query shows that stamp. */
export async function listen(open, config) {
  const ages = [];
  let last = 0;
  await load(open, config, { from: 0, to: 1 }, ([{ ts }]) => {
    if (ts !== last) ages.push(now() - (last = ts));
  });
  return ages;
}

export async function stamp(open, config, times) {
  const { device } = await load(open, config, { from: 0, to: 1 });
  for (let done = 0; done < times; done++) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    await device.stamp({ id: 0, ts: now() });
  }
}
