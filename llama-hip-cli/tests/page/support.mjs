// A real server and a real browser. `tests/cli/serve/page.rs` writes the models, and runs these tests.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";

// Unlike `import`, this looks in `NODE_PATH`.
const { chromium } = createRequire(import.meta.url)("playwright-core");

export const { MODELS } = process.env;
/** A name for this machine that a browser takes for another's. */
export const OTHER_HOST = "gpu-box.test";

const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert.ok(executablePath, "install chromium, or set CHROMIUM");
const browser = await chromium.launch({
  executablePath,
  args: ["--no-proxy-server", `--host-resolver-rules=MAP ${OTHER_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`],
});
after(() => browser.close());

export async function serve(t, args, { port = 0, env = {}, device = "cpu" } = {}) {
  const flags = ["serve", `--port=${port}`, `--device=${device}`, "--threads=1", "--temperature=0"];
  const options = { cwd: MODELS, env: { ...process.env, ...env }, stdio: ["ignore", "ignore", "pipe"] };
  const child = spawn(process.env.LLAMA_HIP, [...flags, ...args], options);
  const ended = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), ended);
  t.after(kill);
  let log = "";
  const url = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      if (line.startsWith("chat at ")) resolve(line.slice("chat at ".length));
    });
    ended.then(() => reject(new Error(log)));
  });
  return { url, port: new URL(url).port, kill };
}

/** Any script error, breach of the policy or request to another address fails the test. */
export async function open(t, url, options = {}) {
  const context = await browser.newContext(options);
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export const field = (page) => page.getByRole("textbox", { name: "Message", exact: true });
export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const answers = (page) => page.locator(".assistant > .markdown");

export async function ask(page, text) {
  await field(page).fill(text);
  await button(page, "Send").click();
}

/** Waits until the chat has `count` answers that have ended, and gives the last one's text. */
export async function answered(page, count = 1) {
  await button(page, "Regenerate").nth(count - 1).waitFor();
  return answers(page).last().innerText();
}

/** With `SCREENSHOTS` set to a folder. */
export async function screenshot(page, name) {
  const folder = process.env.SCREENSHOTS;
  for (const colorScheme of folder ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: path.join(folder, `${name}-${colorScheme}.png`) });
  }
}
