const { EventEmitter } = require("events");
const { Worker, isMainThread, parentPort } = require("worker_threads");

const kept = [];
const recent = new Map();
const sessions = new Map();
const pages = new Map();
const tokens = new Map();
const bus = new EventEmitter().setMaxListeners(0);
const waiting = [];
const MOST_PAGES = 1_000_000;
let free = 6;
let count = 0;
let worker;
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

function keep(value) {
  kept.push(value); // kept
}

const handlers = {
  leak: () => keep(new Array(122).fill(count++)), // 1,024 bytes
  slight: () => keep(++count % 2 ? BigInt(count) : null), // with its slot, about 24 bytes
  buffer: () => keep(Buffer.alloc(10000, 1)),
  rare: () => ++count % 50 || keep(new Array(6250).fill(0)),
  map() {
    sessions.set(`user-${count++}`, { visits: 1 }); // map
  },
  listener() {
    const rows = new Array(40).fill(0);
    bus.on("progress", () => rows); // listener
  },
  interval() {
    const rows = new Array(40).fill(0);
    setInterval(() => rows, 3_600_000); // interval
  },
  expiring() {
    const key = count++;
    tokens.set(key, new Array(40).fill(0));
    setTimeout(() => tokens.delete(key), 90_000);
  },
  lru(key) {
    recent.set(key, new Array(1250).fill(0));
    if (recent.size > 1000) recent.delete(recent.keys().next().value);
  },
  declared(key) {
    pages.set(key, new Array(140).fill(0));
    if (pages.size > MOST_PAGES) pages.delete(pages.keys().next().value);
  },
  thread: () => (worker ??= new Worker(__filename)).postMessage("leak"),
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

if (isMainThread)
  require("express")()
    .get("/:name", async (request, response) => {
      await handlers[request.params.name]?.(request.query.key);
      response.end("ok");
    })
    .listen(process.argv[2], "127.0.0.1");
else parentPort.on("message", (name) => handlers[name]());
