// The agent inside a Node process, loaded through NODE_OPTIONS. It speaks as resident.py does.
"use strict";

if (require("worker_threads").isMainThread && process.env.LEAKCHECK_SOCKET) {
  const v8 = require("v8");
  v8.setFlagsFromString("--expose-gc");
  const gc = require("vm").runInNewContext("gc");
  // Otherwise forced collections age unused bytecode away, and the heap drifts down over a leak.
  v8.setFlagsFromString("--no-flush-bytecode");

  const handlers = {
    read() {
      const heap = v8.getHeapStatistics();
      // Compiled code grows as the JIT warms up, whatever the service keeps.
      const code = v8.getHeapSpaceStatistics().filter((space) => space.space_name.startsWith("code"));
      const compiled = code.reduce((sum, space) => sum + space.space_used_size, 0);
      const { external } = process.memoryUsage();
      const live = heap.used_heap_size - compiled + external;
      return { live, mapped: heap.total_physical_size + external, runtime: "node" };
    },
    collect() {
      gc();
      gc(); // Buffers are swept in the background, and the next collection waits for that
    },
  };

  const connection = require("net").connect(process.env.LEAKCHECK_SOCKET);
  const send = (message) => connection.write(JSON.stringify(message) + "\n");
  let pending = "";
  connection.unref();
  connection.on("error", () => {}); // without a controller, the service runs as ever
  connection.on("data", (data) => {
    const lines = (pending + data).split("\n");
    pending = lines.pop();
    for (const line of lines) send({ reply: handlers[JSON.parse(line)[0]]?.() ?? null });
  });
  send({ hello: [process.pid, "node"] });
}
