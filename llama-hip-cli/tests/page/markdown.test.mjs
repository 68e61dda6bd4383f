import assert from "node:assert/strict";
import { test } from "node:test";

import { answered, ask, open, serve } from "./support.mjs";

async function page(t) {
  return open(t, (await serve(t, ["other.gguf"])).url);
}

/** The markup for each list of pieces, without what every line and code block has. */
function render(page, cases) {
  return page.evaluate(async (cases) => {
    const { Markdown } = await import("./page/markdown.js");
    return cases.map((pieces) => {
      const view = new Markdown();
      pieces.forEach((piece) => view.append(piece));
      view.node.querySelectorAll(".actions").forEach((node) => node.remove());
      return view.node.innerHTML.replaceAll(/ (class|dir|title|target|rel)="[^"]*"|<\/?div[^>]*>|<span[^>]*>/g, "").replaceAll("</span>", "¶");
    });
  }, cases);
}

test("Markdown is read as models write it", async (t) => {
  const cases = [
    ["a\r\nb\n\n## c", "<p>a¶b¶</p><h2>c</h2>"],
    ["**a *b*** _c_ ~~d~~ `*e*` \\*f", "<p><strong>a <em>b</em></strong> <em>c</em> <del>d</del> <code>*e*</code> *f¶</p>"],
    ["snake_case_name, 2 * 3 * 4, a*b*c, \\(x\\)", "<p>snake_case_name, 2 * 3 * 4, a*b*c, \\(x\\)¶</p>"],
    ["3. a\n  - b\n\n4. c", '<ol start="3"><li><p>a¶</p><ul><li><p>b¶</p></li></ul></li><li><p>c¶</p></li></ol>'],
    ["- a\n  ```\n  b\n\nc\n  ```\nd", "<ul><li><p>a¶</p><pre>b\n¶\n¶c\n¶</pre></li></ul><p>d¶</p>"],
    ["````md\n```\n<b>\n````", "<pre>```\n¶&lt;b&gt;\n¶</pre>"],
    ["> a\n> > b\n\n---", "<blockquote><p>a¶</p><blockquote><p>b¶</p></blockquote></blockquote><hr>"],
    ["a|b\n-|-\n`\\|`|d|e", "<table><tr><th>a</th><th>b</th></tr><tr><td><code>|</code></td><td>d | e</td></tr></table>"],
    ["[a](http://b.test/c_(d)), http://e.test.", '<p><a href="http://b.test/c_(d)">a</a>, <a href="http://e.test">http://e.test</a>.¶</p>'],
    ["[a](javascript:b) ![c](/d)", "<p>[a](javascript:b) ![c](/d)¶</p>"],
  ];
  const shown = await render(await page(t), cases.map(([text]) => [text]));
  assert.deepEqual(shown, cases.map(([, markup]) => markup));
});

test("any text looks the same however it arrives", async (t) => {
  const words = ["\n", "\n", "\n\n", " ", "  ", "- ", "1. ", "> ", "# ", "```", "`", "**", "*", "|", "|-|\n", "a", "猫", "[", "](http://a.test)", "b ".repeat(700)];
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const texts = Array.from({ length: 300 }, () => Array.from({ length: below(40) }, () => words[below(words.length)]));
  const shown = await page(t);
  assert.deepEqual(await render(shown, texts), await render(shown, texts.map((pieces) => [pieces.join("")])));
});

test("the last tokens of 20,000 change no more of the page than the first", async (t) => {
  const shapes = {
    prose: ["Some ", "**bold** ", "words", ".\n\n"],
    "one line": ["and ", "*on* "],
    code: ["let ", "a", ";\n"],
    list: ["- ", "an ", "item\n"],
    table: ["a ", "| ", "b\n"],
  };
  const openings = { code: "```\n", table: "a|b\n-|-\n" };
  const shown = await page(t);
  for (const [name, tokens] of Object.entries(shapes)) {
    const quarters = await shown.evaluate(async ([opening, tokens]) => {
      const { Markdown } = await import("./page/markdown.js");
      const [view, changes, work] = [new Markdown(), new MutationObserver(() => {}), [0, 0, 0, 0]];
      view.append(opening);
      changes.observe(view.node, { childList: true, subtree: true });
      for (let index = 0; index < 20_000; index += 1) {
        view.append(tokens[index % tokens.length]);
        for (const { addedNodes, removedNodes } of changes.takeRecords()) {
          for (const node of [...addedNodes, ...removedNodes]) work[Math.floor(index / 5000)] += 1 + node.textContent.length;
        }
      }
      return work;
    }, [openings[name] ?? "", tokens]);
    assert.ok(quarters[0] > 0 && quarters[3] < 1.1 * quarters[0], `${name}: ${quarters}`);
  }
});

test("an answer of 20,000 tokens arrives whole", async (t) => {
  const shown = await page(t);
  const event = (content, finish_reason) => `data: ${JSON.stringify({ choices: [{ delta: { content }, finish_reason }] })}\n\n`;
  const tokens = Array.from({ length: 20_000 }, (_, index) => `${index}${index % 50 ? " " : "\n\n"}`);
  const body = `${tokens.map((token) => event(token)).join("")}${event("", "stop")}data: [DONE]\n\n`;
  await shown.route("**/chat/completions", (route) => route.fulfill({ body, contentType: "text/event-stream" }));
  await ask(shown, "count");
  assert.deepEqual((await answered(shown)).trim().split(/\s+/), tokens.map((token) => token.trim()));
});
