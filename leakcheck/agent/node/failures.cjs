// Numbers the kinds of failure, and keeps an error's own words apart from what may be saved.
"use strict";

const MOST_KINDS = 64;
const LONGEST = 4000;

class BadTarget extends Error {
  constructor(message, word = "", valid = []) {
    super(message);
    this.details = { message, word, valid };
  }
}

function codeOf(error) {
  const code = error?.cause?.code ?? error?.code;
  return /^[A-Z][A-Z_]+$/.test(code) ? code : (error?.constructor?.name ?? "Error");
}

function describe(error) {
  const words = String(error?.stack ?? error).slice(0, LONGEST);
  const frames = words.split("\n").filter((line) => /^\s+at .*:\d+:\d+\)?$/.test(line));
  const own = frames.filter((line) => !line.includes(__dirname) && !line.includes("node:"));
  return { message: [...own.reverse(), codeOf(error)].join("\n"), words };
}

class Failures {
  #outcomes = new Map();
  #unreported = {};

  outcome(error) {
    const code = codeOf(error);
    if (!this.#outcomes.has(code) && this.#outcomes.size < MOST_KINDS) {
      this.#outcomes.set(code, this.#outcomes.size + 1);
      this.#unreported[this.#outcomes.size] = { code, ...describe(error) };
    }
    return this.#outcomes.get(code) ?? MOST_KINDS;
  }

  takeNew() {
    const taken = this.#unreported;
    this.#unreported = {};
    return taken;
  }
}

module.exports = { BadTarget, Failures, describe };
