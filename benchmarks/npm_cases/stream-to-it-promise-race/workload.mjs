// Send messages down one long-lived stream.
import { PassThrough, Writable } from "node:stream";
import toIterable from "stream-to-it";

const outbox = new PassThrough({ objectMode: true });
const connection = new Writable({ write: (chunk, encoding, done) => done() });
toIterable.sink(connection)(outbox);

export function job() {
  const message = JSON.stringify({ type: "heartbeat", at: Date.now() });
  return new Promise((resolve, reject) => {
    outbox.write(message, (error) => (error ? reject(error) : resolve()));
  });
}
