// Calls a function that a Node module exports. It speaks as serve.py does.
"use strict";

const fs = require("fs");
const net = require("net");
const { setImmediate: nextTurn, setTimeout: sleep } = require("timers/promises");
const { BadTarget, Failures, describe } = require("./failures.cjs");

const [commands, replies, jobs, deadline] = process.argv.splice(2).slice(1).map(Number);
const JOB_BYTES = 32; // as journal.py packs one
const TURN = 2_000_000n; // nanoseconds, after which a job that never waits lets other work run
const now = process.hrtime.bigint;
const journal = Buffer.alloc(1024 * JOB_BYTES);
const shared = Buffer.alloc(8);
const failures = new Failures();
let used = 0;
let functions, state;

const send = (event, value = null) => write(replies, Buffer.from(JSON.stringify({ [event]: value }) + "\n"));
const asEvent = (error) =>
  error instanceof BadTarget ? { bad_target: error.details } : { crashed: describe(error) };

function write(descriptor, data) {
  for (let at = 0; at < data.length; ) at += fs.writeSync(descriptor, data, at);
}

function flush() {
  write(jobs, journal.subarray(0, used));
  used = 0;
}

function note(enqueued, started, worker, outcome) {
  journal.writeBigInt64LE(enqueued, used);
  journal.writeBigInt64LE(started, used + 8);
  journal.writeBigInt64LE(now(), used + 16);
  journal.writeInt32LE(worker, used + 24);
  journal.writeInt32LE(outcome, used + 28);
  if ((used += JOB_BYTES) === journal.length) flush();
}

function readDeadline() {
  fs.readSync(deadline, shared, 0, 8, 0);
  return shared.readBigInt64LE();
}

async function drive({ concurrency, jobs: most, rate }) {
  const began = now();
  const gap = rate ? BigInt(Math.max(1, Math.round(1e9 / rate))) : 0n;
  let [taken, end, turned] = [0, readDeadline(), began];

  async function work(worker) {
    while (taken < most) {
      const due = gap && began + gap * BigInt(taken);
      taken++;
      if (due >= end) return;
      while (due > now()) await sleep(Number(due - now()) / 1e6);
      if (now() - turned > TURN) {
        await nextTurn();
        [end, turned] = [readDeadline(), now()];
      }
      const started = now();
      if (started >= end) return;
      let outcome = 0;
      try {
        await functions.job(state);
      } catch (error) {
        outcome = failures.outcome(error);
      }
      note(due || started, started, worker, outcome);
    }
  }

  await Promise.all(Array.from({ length: concurrency }, (_, worker) => work(worker)));
  flush();
  send("done", failures.takeNew());
}

async function load(role, reference) {
  const at = reference.lastIndexOf(":");
  const [file, name] = [reference.slice(0, at), reference.slice(at + 1)];
  const loaded = await import(require("url").pathToFileURL(file));
  const found = loaded[name] ?? loaded.default?.[name];
  if (typeof found !== "function")
    throw new BadTarget(`${file} exports no function '${name}'.`, name, Object.keys(loaded));
  if (found.constructor.name.endsWith("GeneratorFunction"))
    throw new BadTarget(`The ${role} is a generator, so calling it would run nothing.`);
  return found;
}

async function prepare(order) {
  try {
    functions = {};
    for (const [role, reference] of Object.entries(order.functions.references))
      functions[role] = await load(role, reference);
    state = await functions.setup?.();
    send("ready", { runtime: "node", versions: { target_node: process.versions.node } });
  } catch (error) {
    send(...Object.entries(asEvent(error))[0]);
  }
}

const orders = {
  drive(load) {
    send("reply");
    drive(load);
  },
  running_jobs: () => send("reply", ""),
  async ask_drained() {
    try {
      send("drained", { value: Boolean(await functions.drained(state)) });
    } catch (error) {
      send("drained", asEvent(error));
    }
  },
  async teardown() {
    try {
      await functions.teardown?.(state);
      send("torn_down");
    } catch (error) {
      send("torn_down", describe(error));
    }
    process.exit();
  },
};

const input = new net.Socket({ fd: commands, writable: false });
require("readline")
  .createInterface({ input })
  .on("line", (line) => {
    const order = JSON.parse(line);
    if (Array.isArray(order)) orders[order[0]](order[1]);
    else prepare(order);
  })
  .on("close", () => process.exit());
