// The agent inside a Node process, loaded through NODE_OPTIONS. It speaks as resident.py does.
"use strict";

const workers = require("./workers.cjs");

let playwright;
let modules = 0;

// Its client keeps an object for each thing that is open.
function openInPlaywright() {
  const files = Object.keys(require.cache);
  if (!playwright && files.length !== modules) {
    modules = files.length;
    const entry = files.find((file) => /playwright-core[\\/]index\.js$/.test(file));
    playwright = entry && require.cache[entry].exports;
  }
  const objects = [...(playwright?._connection?._objects?.values() ?? [])];
  const count = (type) => objects.filter((each) => each._type === type).length;
  if (!count("Browser") && !count("BrowserContext")) return null;
  return { contexts: count("BrowserContext"), pages: count("Page"), playwright_objects: objects.length };
}

function serve(isolate) {
  const connection = require("net").connect(process.env.LEAKCHECK_SOCKET);
  const send = (message) => connection.write(JSON.stringify(message) + "\n");

  async function answer([question, values]) {
    try {
      const heaps = [isolate[question](values), ...(await workers.askEach(question, values))];
      const open = question === "read" ? openInPlaywright() : null;
      send({ reply: { heaps: heaps.filter(Boolean), open } });
    } catch (error) {
      send({ crashed: { message: error.name, words: String(error) } });
    }
  }

  let pending = "";
  connection.unref();
  connection.on("error", () => {}); // without a controller, the service runs as ever
  connection.on("data", (data) => {
    const lines = (pending + data).split("\n");
    pending = lines.pop();
    for (const line of lines) answer(JSON.parse(line));
  });
  process.once("worker", workers.attach);
  send({ hello: [process.pid, "node"] });
}

if (process.env.LEAKCHECK_SOCKET) {
  const isolate = require("./isolate.cjs");
  if (require("worker_threads").isMainThread) serve(isolate);
  else globalThis[Symbol.for(workers.KEY)] = isolate;
}
