// Queue tasks that one shutdown signal can cancel.
import PQueue from "p-queue";

const queue = new PQueue({ concurrency: 4 });
const shutdown = new AbortController();

export function job() {
  return queue.add(async () => ({ status: "sent", at: Date.now() }), { signal: shutdown.signal });
}
