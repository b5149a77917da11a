// What can be asked of one V8 heap: a process's main thread, or a worker thread.
"use strict";

const v8 = require("v8");
v8.setFlagsFromString("--expose-gc");
const gc = require("vm").runInNewContext("gc");
// Otherwise forced collections age unused bytecode away, and the heap drifts down over a leak.
v8.setFlagsFromString("--no-flush-bytecode");

let session;

// A session on its own thread answers before `post` returns.
function post(method, params) {
  if (!session) (session = new (require("inspector").Session)()).connect();
  let answer;
  session.post(method, params, (_, result) => (answer = result));
  return answer ?? null;
}

module.exports = {
  read() {
    const heap = v8.getHeapStatistics();
    // Compiled code grows as the JIT warms up, whatever the service keeps.
    const code = v8.getHeapSpaceStatistics().filter((space) => space.space_name.startsWith("code"));
    const compiled = code.reduce((sum, space) => sum + space.space_used_size, 0);
    const { external } = process.memoryUsage();
    return {
      heap: heap.used_heap_size - compiled,
      external,
      mapped: heap.total_physical_size + external,
      limit: heap.heap_size_limit,
    };
  },
  collect() {
    gc();
    // Buffers are swept in the background, and a second collection waits for that. This kind also
    // gives back the pages that V8 pools, which grow with the longest stretch as a leak would.
    gc({ type: "major", execution: "sync", flavor: "last-resort" });
  },
  snapshot({ folder }) {
    // This makes V8 note where each script's lines end. Without that, a bundle takes it minutes.
    post("Debugger.enable");
    post("Debugger.disable");
    const name = `${process.pid}-${require("worker_threads").threadId}.heapsnapshot`;
    return v8.writeHeapSnapshot(`${folder}/${name}`);
  },
  post: ({ method, params }) => post(method, params),
};
