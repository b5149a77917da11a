const kept = [];
const recent = new Map();
const waiting = [];
let free = 6;
let count = 0;
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

const handlers = {
  leak: () => kept.push(new Array(122).fill(count++)), // 1,024 bytes
  buffer: () => kept.push(Buffer.alloc(10000, 1)),
  rare: () => ++count % 50 || kept.push(new Array(6250).fill(0)),
  lru(key) {
    recent.set(key, new Array(1250).fill(0));
    if (recent.size > 1000) recent.delete(recent.keys().next().value);
  },
  async hungry() {
    const block = Buffer.alloc(8 * 2 ** 20, 1);
    await sleep(50);
    return block.length;
  },
  async pool() {
    if (free) free--;
    else await new Promise((turn) => waiting.push(turn));
    await sleep(20);
    if (waiting.length) waiting.shift()();
    else free++;
  },
};

require("http")
  .createServer(async (request, response) => {
    const [path, key] = request.url.slice(1).split("?");
    await handlers[path]?.(key);
    response.end("ok");
  })
  .listen(process.argv[2], "127.0.0.1");
