// Reaches worker threads through the inspector, which interrupts one that is busy or blocked.
"use strict";

const KEY = "leakcheck";
const waiting = new Map(); // for each worker's session, what takes its next answer
let session;

function attach() {
  (session = new (require("inspector").Session)()).connect();
  session.on("NodeWorker.attachedToWorker", ({ params }) => waiting.set(params.sessionId, null));
  session.on("NodeWorker.detachedFromWorker", ({ params }) => {
    waiting.get(params.sessionId)?.(null);
    waiting.delete(params.sessionId);
  });
  session.on("NodeWorker.receivedMessageFromWorker", ({ params }) => {
    const message = JSON.parse(params.message);
    if (message.id) waiting.get(params.sessionId)?.(message.result?.result?.value ?? null);
  });
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false });
}

function askEach(question, values) {
  const expression = `globalThis[Symbol.for("${KEY}")]?.${question}(${JSON.stringify(values)})`;
  const params = { expression, returnByValue: true };
  const message = JSON.stringify({ id: 1, method: "Runtime.evaluate", params });
  const ask = (sessionId) =>
    new Promise((answer) => {
      waiting.set(sessionId, answer);
      session.post("NodeWorker.sendMessageToWorker", { sessionId, message });
    });
  return Promise.all([...waiting.keys()].map(ask));
}

module.exports = { KEY, attach, askEach };
