// Markdown that arrives in pieces.
//
// A whole line is drawn once, by appending elements. The line that is still being written is drawn the same way,
// and taken back before the next piece. A long line is cut into several, so no piece costs more than a short one.

import { codeBlock, element } from "./dom.js";
import { inline } from "./inline.js";

const MAX_LINE = 2000;
const MAX_NESTING = 12;
const MAX_COLUMNS = 64;
const FENCE = /^ *(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ *(?:[-*+]|(\d{1,9})[.)]) +(?:\[([ xX])\] )?/;

/**
 * A quote, or a list's item with the column of its marker and of its text.
 * @typedef {{node: HTMLElement, marker?: number, indent?: number}} Container
 *
 * The block that the next line may continue.
 * @typedef {{kind: "text", node: HTMLElement, last: string}
 *   | {kind: "code", node: HTMLElement, fence: string, indent: number}
 *   | {kind: "table", node: HTMLElement, alignments: string[]}} Leaf
 */

export class Markdown {
  node = element("div", { className: "markdown" });
  /** @type {Container[]} */
  #containers = [];
  /** @type {Leaf | undefined} */
  #leaf;
  #unfinished = "";
  /** Whether the unfinished text is the rest of a line that was cut. */
  #isRest = false;
  /** @type {Element[] | undefined} */
  #provisional;

  /** @param {string} text */
  append(text) {
    this.#provisional?.forEach((node) => node.remove());
    this.#provisional = undefined;
    const lines = (this.#unfinished + text.replaceAll("\r", "")).split("\n");
    this.#unfinished = "";
    lines.forEach((whole, index) => {
      const rest = this.#drawExcess(whole);
      if (index === lines.length - 1) {
        this.#unfinished = rest;
      } else {
        this.#draw(rest, "\n");
        this.#isRest = false;
      }
    });
    if (!this.#unfinished) return;
    const [containers, leaf] = [this.#containers, this.#leaf];
    this.#provisional = [];
    this.#draw(this.#unfinished, "");
    [this.#containers, this.#leaf] = [containers, leaf];
  }

  /**
   * Draws the start of a long line for good, cut after a sentence or a word, and gives the rest.
   * @param {string} line
   */
  #drawExcess(line) {
    while (line.length > MAX_LINE) {
      const start = line.slice(0, MAX_LINE).replace(/[\ud800-\udbff]$/, "");
      const ends = [". ", "。", " "].map((mark) => start.lastIndexOf(mark) + mark.length);
      const end = ends.find((at) => at > MAX_LINE / 2) ?? start.length;
      this.#draw(line.slice(0, end), "");
      this.#isRest = true;
      line = line.slice(end);
    }
    return line;
  }

  /**
   * @template {Element} T
   * @param {Element} parent
   * @param {T} child
   */
  #add(parent, child) {
    parent.append(child);
    this.#provisional?.push(child);
    return child;
  }

  get #parent() {
    return this.#containers.at(-1)?.node ?? this.node;
  }

  /**
   * @param {string} line
   * @param {string} ending
   */
  #draw(line, ending) {
    const leaf = this.#leaf;
    const [rest, depth] = this.#isRest ? [line, this.#containers.length] : this.#enter(line);
    // Models often forget to indent a list item's code, so only a quote's end can end that.
    const isInCode = this.#containers.slice(depth).every((container) => container.indent);
    if (leaf?.kind === "code" && isInCode) return this.#drawCode(leaf, rest, ending);
    if (this.#isRest) return this.#drawText(rest);
    if (depth < this.#containers.length) {
      this.#containers = this.#containers.slice(0, depth);
      this.#leaf = undefined;
    }
    this.#drawBlock(this.#open(rest), ending);
  }

  /**
   * The line without the marks of the containers that it goes on in, and how many those are.
   * @param {string} line
   * @returns {[string, number]}
   */
  #enter(line) {
    if (this.#leaf?.kind !== "code") line = line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length));
    let depth = 0;
    for (const { marker = 0, indent } of this.#containers) {
      const spaces = line.search(/[^ ]|$/);
      if (indent ? spaces < marker + 2 && spaces < line.length : !QUOTE.test(line)) break;
      line = indent ? line.slice(Math.min(spaces, indent)) : line.replace(QUOTE, "");
      depth += 1;
    }
    return [line, depth];
  }

  /**
   * Opens the quotes and items that the line starts with, and gives the rest of it.
   * @param {string} line
   */
  #open(line) {
    while (this.#containers.length < MAX_NESTING && !RULE.test(line)) {
      const [quote, item] = [QUOTE.exec(line), ITEM.exec(line)];
      if (item) {
        const [marks, number, tick] = item;
        const last = this.#parent.lastElementChild;
        const fresh = number ? element("ol", { start: Number(number) }) : element("ul");
        const list = last?.tagName === fresh.tagName ? last : this.#add(this.#parent, fresh);
        const node = this.#add(list, element("li"));
        const container = { node, marker: marks.search(/[^ ]/), indent: marks.length - (tick ? 4 : 0) };
        this.#containers = [...this.#containers, container];
        line = (tick ? (tick === " " ? "☐ " : "☑ ") : "") + line.slice(marks.length);
      } else if (quote) {
        this.#containers = [...this.#containers, { node: this.#add(this.#parent, element("blockquote")) }];
        line = line.slice(quote[0].length);
      } else {
        break;
      }
      this.#leaf = undefined;
    }
    return line;
  }

  /**
   * @param {string} line
   * @param {string} ending
   */
  #drawBlock(line, ending) {
    const [leaf, fence, heading] = [this.#leaf, FENCE.exec(line), HEADING.exec(line)];
    this.#leaf = undefined;
    if (fence) {
      const node = element("pre");
      this.#add(this.#parent, codeBlock(fence[2], node));
      this.#leaf = { kind: "code", node, fence: fence[1], indent: line.search(/[^ ]/) };
    } else if (heading) {
      const tag = /** @type {"h1"} */ (`h${heading[1].length}`);
      this.#add(this.#parent, element(tag, { dir: "auto" }, ...inline(heading[2])));
    } else if (RULE.test(line)) {
      this.#add(this.#parent, element("hr"));
    } else if (leaf?.kind === "table" && line.includes("|")) {
      this.#drawRow(leaf, line, "td");
    } else if (leaf?.kind === "text" && ending && isTableHead(leaf.last, line)) {
      this.#startTable(leaf, line);
    } else if (line.trim()) {
      this.#leaf = leaf;
      this.#drawText(line);
    }
  }

  /** @param {string} line */
  #drawText(line) {
    const node = this.#leaf?.kind === "text" ? this.#leaf.node : this.#add(this.#parent, element("p"));
    this.#add(node, element("span", { className: "line", dir: "auto" }, ...inline(line)));
    this.#leaf = { kind: "text", node, last: line };
  }

  /**
   * @param {Leaf & {kind: "code"}} code
   * @param {string} line
   * @param {string} ending
   */
  #drawCode({ node, fence, indent }, line, ending) {
    const [text, spaces] = [line.trim(), line.search(/[^ ]|$/)];
    const isClosing = text.startsWith(fence) && !text.replaceAll(fence[0], "") && spaces < indent + 4;
    if (isClosing && !this.#isRest) {
      this.#leaf = undefined;
    } else {
      const own = this.#isRest ? line : line.slice(Math.min(spaces, indent));
      this.#add(node, element("span", { className: "line" }, own + ending));
    }
  }

  /**
   * The paragraph's last line turns out to be a table's head.
   * @param {Leaf & {kind: "text"}} paragraph
   * @param {string} dashes
   */
  #startTable(paragraph, dashes) {
    paragraph.node.lastChild?.remove();
    if (!paragraph.node.firstChild) paragraph.node.remove();
    const alignments = cells(dashes).map((cell) => (cell.endsWith(":") ? (cell[0] === ":" ? "center" : "right") : ""));
    const node = element("table");
    this.#add(this.#parent, element("div", { className: "table" }, node));
    this.#drawRow({ kind: "table", node, alignments }, paragraph.last, "th");
  }

  /**
   * @param {Leaf & {kind: "table"}} table
   * @param {string} line
   * @param {"th" | "td"} tag
   */
  #drawRow(table, line, tag) {
    const texts = cells(line);
    const row = table.alignments.map((className, index) => element(tag, { className }, ...inline(texts[index] ?? "")));
    // A stray bar must not hide what follows it.
    row.at(-1)?.append(...texts.slice(row.length).map((text) => ` | ${text}`));
    this.#add(table.node, element("tr", {}, ...row));
    this.#leaf = table;
  }
}

/** @param {string} row */
function cells(row) {
  const inner = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/**
 * @param {string} line
 * @param {string} next
 */
function isTableHead(line, next) {
  if (!line.includes("|") || !next.includes("|")) return false;
  const dashes = cells(next);
  return dashes.length <= MAX_COLUMNS && dashes.every((cell) => /^:?-+:?$/.test(cell));
}
