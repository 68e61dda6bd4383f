import assert from "node:assert/strict";
import { copyFile, mkdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { test } from "node:test";

import { MODELS, OTHER_HOST, answered, answers, ask, button, field, open, screenshot, serve } from "./support.mjs";

const QUESTION = "How do I count the words of a text in Rust?";
const ENDLESS = ["endless.gguf", "--ignore-eos", "--ctx=131072", "--parallel=1"];

test("an answer is shown as Markdown, with its reasoning and speed, and survives a reload", async (t) => {
  const { url } = await serve(t, ["scripted.gguf", "--alias=scripted"]);
  const page = await open(t, url, { viewport: { width: 1080, height: 720 }, permissions: ["clipboard-read", "clipboard-write"] });
  await page.getByText("What's on your mind?").waitFor();
  await screenshot(page, "welcome");
  await ask(page, QUESTION);
  const text = await answered(page);
  assert.equal(await answers(page).locator("strong").first().innerText(), "Split");
  assert.equal(await answers(page).getByRole("row").count(), 3);
  assert.match(await page.locator(".assistant > .actions").innerText(), /[\d.,]+ tokens\/s · \d+ tokens/);
  await screenshot(page, "chat");

  const thought = page.getByText("A map from word to count");
  assert.ok(await thought.isHidden());
  await page.getByText("Reasoning").click();
  assert.ok(await thought.isVisible());
  await button(page, "Copy code").click();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^let mut .*\nfor .*\n {4}\*counts.*\n}$/);

  await field(page).fill("half a thought");
  await page.reload();
  assert.equal(await answered(page), text);
  assert.equal(await field(page).inputValue(), "half a thought");
  await page.getByRole("link", { name: "New chat" }).click();
  await answers(page).waitFor({ state: "detached" });
  await page.getByRole("link", { name: QUESTION }).click();
  assert.equal(await answered(page), text);

  page.once("dialog", (dialog) => dialog.accept());
  await button(page, `Delete ${QUESTION}`).click();
  await page.getByRole("link", { name: QUESTION }).waitFor({ state: "detached" });
  await answers(page).waitFor({ state: "detached" });
});

test("the keyboard alone sends, edits, regenerates and chooses a model", async (t) => {
  const { url } = await serve(t, ["scripted.gguf", "other.gguf", "encoder.gguf"]);
  const page = await open(t, url);
  const reach = async (label) => {
    for (let steps = 0; (await page.evaluate(() => document.activeElement.ariaLabel)) !== label; steps += 1) {
      assert.ok(steps < 30, label);
      await page.keyboard.press("Shift+Tab");
    }
  };
  await page.getByText("What's on your mind?").waitFor();
  assert.deepEqual(await page.getByRole("option").allInnerTexts(), ["scripted.gguf", "other.gguf"]);
  await page.keyboard.type("one");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("two\n");
  await answered(page);
  assert.equal(await page.locator(".bubble").innerText(), "one\ntwo");

  await reach("Edit");
  await page.keyboard.press("Enter");
  await page.keyboard.type(" Edited\n");
  await page.getByText("You changed it.").waitFor();
  assert.equal(await answered(page), "You changed it.");

  await reach("Model");
  await page.keyboard.press("ArrowDown");
  await reach("Regenerate");
  await page.keyboard.press("Enter");
  await page.getByText("Another model speaks.").waitFor();
  assert.equal(await page.getByRole("article").count(), 2);
});

test("a model's and a user's text stay text", async (t) => {
  const { url } = await serve(t, ["scripted.gguf"]);
  const page = await open(t, url);
  const typed = "Markup <img src=/x onerror=alert(1)><b>bold</b>";
  await ask(page, typed);
  assert.match(await answered(page), /<script>document.title=1<\/script>/);
  assert.equal(await page.locator(".bubble").innerText(), typed);
  assert.equal(await page.locator("#thread, #chats").locator("img, script, b").count(), 0);
  const links = await answers(page).getByRole("link").evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(links, ["https://example.test/a.png"]);
  assert.equal(await page.title(), "llama-hip");
});

test("a picture goes to a model that sees, and no other", async (t) => {
  const { url } = await serve(t, ["sees/model.gguf", "other.gguf", "--max-tokens=4"]);
  const page = await open(t, url);
  await page.getByText("What's on your mind?").waitFor();
  await page.locator("#files").setInputFiles(path.join(MODELS, "broken.gguf"));
  await page.getByText("broken.gguf is not a picture").waitFor();
  await page.locator("#files").setInputFiles(path.join(MODELS, "sign.png"));
  await button(page, "Remove the picture").waitFor();

  await page.getByLabel("Model", { exact: true }).selectOption("other.gguf");
  await ask(page, "What does it say?");
  await page.getByText("This model cannot see pictures").waitFor();
  await page.getByLabel("Model", { exact: true }).selectOption("model.gguf");
  const request = page.waitForRequest("**/chat/completions");
  await button(page, "Send").click();
  assert.match((await request).postDataJSON().messages[0].content[0].image_url.url, /^data:image\/png;base64,/);
  await answered(page);
  await page.reload();
  await page.locator(".user img").waitFor();
});

test("an answer can be stopped, and a full queue is said", async (t) => {
  const { url } = await serve(t, [...ENDLESS, "--queue=0"]);
  const [first, second] = [await open(t, url), await open(t, url)];
  await ask(first, "go on");
  await answers(first).locator(".line").first().waitFor({ state: "attached" });
  await ask(second, "me too");
  await second.getByRole("alert").getByText("raise --queue").waitFor();
  assert.equal(await second.locator(".bubble").innerText(), "me too");

  await button(first, "Stop").click();
  await first.getByText("stopped").waitFor();
  while (!(await (await fetch(`${url}metrics`)).text()).includes('outcome="cancelled"'));
  await button(second, "Try again").click();
  await answers(second).locator(".line").first().waitFor({ state: "attached" });
  await second.keyboard.press("Escape");
  await second.getByText("stopped").waitFor();
});

test("loading and a failed model are said, and an earlier answer outlives a failed one", async (t) => {
  const { url } = await serve(t, ["other.gguf", "broken.gguf"]);
  const page = await open(t, url);
  const held = new Promise((resolve) => page.route("**/chat/completions", resolve, { times: 1 }));
  await ask(page, "hello");
  await page.getByText("Loading other.gguf…").waitFor();
  await (await held).continue();
  const text = await answered(page);

  await page.getByLabel("Model", { exact: true }).selectOption("broken.gguf");
  await button(page, "Regenerate").click();
  await page.getByRole("alert").getByText("not a GGUF").waitFor();
  assert.equal(await answered(page), text);
  await screenshot(page, "failure");

  await page.getByRole("link", { name: "What runs where" }).click();
  await page.getByRole("region", { name: "broken.gguf" }).getByText("not a GGUF").waitFor();
  const card = await page.getByRole("region", { name: "other.gguf" }).innerText();
  assert.match(card, /CPU: 2 of 2 layers[^]*2,048 tokens[^]*MiB now[^]*The CPU was asked for\s+Fix: /);
  assert.match(await page.locator("#status").innerText(), new RegExp(`${url}v1[^]*ANTHROPIC_BASE_URL[^]*OpenAI\\(`));
  await screenshot(page, "status");
});

test("a GPU is listed with its back end and its model", { skip: process.platform !== "linux" }, async (t) => {
  const env = { LLAMA_HIP_LIB_DIR: process.env.STAND_INS, STAND_IN_HIP: "s" };
  const { url } = await serve(t, ["other.gguf"], { env, device: "gpu" });
  const page = await open(t, `${url}#status`);
  assert.match(await page.getByRole("region", { name: "Stand-in" }).innerText(), /HIP[^]*[1-9]\d* MiB for models, of /);
  assert.match(await page.getByRole("region", { name: "other.gguf" }).innerText(), /GPU · HIP[^]*Stand-in.*: 2 of 2 layers/);
  await screenshot(page, "gpu");
});

test("a lost server is said, and loses nothing", async (t) => {
  const server = await serve(t, ENDLESS);
  const page = await open(t, server.url);
  await ask(page, "go on");
  await answers(page).locator(".line").first().waitFor({ state: "attached" });
  await field(page).fill("and then");
  await server.kill();
  await page.getByText("The server cannot be reached").waitFor();
  await page.getByText("interrupted").waitFor();
  await button(page, "Send").click();
  await page.getByText("connection to the server was lost").waitFor();

  await serve(t, ["other.gguf", "--alias=endless.gguf", "--ctx=16384"], { port: server.port });
  await page.getByText("The server cannot be reached").waitFor({ state: "hidden" });
  await page.reload();
  await button(page, "Try again").click();
  assert.equal(await answered(page, 2), "Another model speaks.");
  assert.deepEqual(await page.locator(".bubble").allInnerTexts(), ["go on", "and then"]);
});

test("another machine's phone gets in with the key", async (t) => {
  const { port } = await serve(t, ["scripted.gguf", "--api-key=sésame", `--allow-host=${OTHER_HOST}`]);
  const phone = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };
  const page = await open(t, `http://${OTHER_HOST}:${port}/`, phone);
  await field(page).fill(QUESTION);
  await page.getByLabel("API key").fill("wrong");
  await button(page, "Use key").click();
  await page.getByText("That key is wrong.").waitFor();
  await screenshot(page, "phone-key");
  await page.getByLabel("API key").fill(" sésame ");
  await button(page, "Use key").click();
  await button(page, "Send").click();
  await answered(page);
  const overflows = () => page.locator("html, #scroller").evaluateAll((all) => all.some((it) => it.scrollWidth > 360));
  assert.ok(!(await overflows()));
  await screenshot(page, "phone-chat");

  await button(page, "Copy code").click();
  await field(page).press("Control+V");
  assert.match(await field(page).inputValue(), /^let mut /);

  await button(page, "Menu").click();
  await screenshot(page, "phone-menu");
  await page.getByRole("link", { name: "What runs where" }).click();
  await page.getByText("YOUR_KEY").first().waitFor();
  assert.ok(!(await overflows()));
  await screenshot(page, "phone-status");
  await button(page, "Forget the key in this browser").click();
  await page.getByLabel("API key").waitFor();
});

test("with no model named, one that is installed appears and answers", async (t) => {
  const { url } = await serve(t, []);
  const page = await open(t, url);
  await page.getByText("No chat model yet").waitFor();
  const repository = path.join(process.env.HF_HUB_CACHE, "models--owner--repo");
  t.after(() => rm(repository, { recursive: true }));
  for (const folder of ["refs", "snapshots/0"]) await mkdir(path.join(repository, folder), { recursive: true });
  await writeFile(path.join(repository, "refs/main"), "0");
  await copyFile(path.join(MODELS, "other.gguf"), path.join(repository, "snapshots/0/m-Q8_0.gguf"));
  await ask(page, "hello");
  assert.equal(await answered(page), "Another model speaks.");
});
