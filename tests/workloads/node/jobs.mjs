import { chromium } from "playwright-core";

const history = [];
let count = 0;

export function leak(state) {
  history.push(new Array(state.size).fill(count++)); // leak
}

export async function refused() {
  throw Object.assign(new Error("connect ECONNREFUSED sesame"), { code: "ECONNREFUSED" });
}

export const sized = () => ({ size: 122 });

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });

export const close = (browser) => browser.close();

export async function visit(browser) {
  const context = await browser.newContext();
  await (await context.newPage()).setContent("<h1>Opening hours</h1>");
  if (!(process.env.FORGET && ++count % 2)) await context.close();
}
