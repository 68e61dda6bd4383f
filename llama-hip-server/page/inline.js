// Markdown within one line. HTML stays text, and a picture becomes a link, so nothing is ever loaded.

import { element } from "./dom.js";

const MAX_DEPTH = 6;
const MARKUP = new RegExp(
  [
    // Brackets keep their backslash, since models write formulas with them.
    /\\(?<escaped>[\\`*_~|#>.!+-])/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>.+?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"]*")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]+)>/,
    /(?<address>\bhttps?:\/\/[^\s<>()`*]*[^\s<>()`*.,;:!?'"\]])/,
    /(?<lineBreak><br ?\/?>)/,
    /\*\*(?=\S)(?<strong>.+?\*?)(?<!\s)\*\*/,
    /(?<!\w)__(?=\S)(?<underscored>.+?)(?<!\s)__(?!\w)/,
    /~~(?=\S)(?<struck>.+?)(?<!\s)~~/,
    /(?<![\w*])(?<mark>[*_])(?![\s*_])(?<emphasis>.+?)(?<![\s\\*])\k<mark>(?![\w*])/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(MARKUP)) {
    nodes.push(text.slice(end, match.index), node(match, depth));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)].filter((part) => part !== "");
}

/**
 * @param {RegExpExecArray} match
 * @param {number} depth
 */
function node(match, depth) {
  const { escaped, code, label, target, bracketed, address, lineBreak, strong, underscored, struck, emphasis } =
    match.groups ?? {};
  const inside = (/** @type {string} */ text) => inline(text, depth + 1);
  if (escaped) return escaped;
  if (code) return element("code", {}, code.replace(/^ (.+) $/, "$1"));
  if (lineBreak) return element("br");
  if (strong ?? underscored) return element("strong", {}, ...inside(strong ?? underscored));
  if (struck) return element("del", {}, ...inside(struck));
  if (emphasis) return element("em", {}, ...inside(emphasis));
  const href = target ?? bracketed ?? address;
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return match[0];
  const shown = label ? inside(label) : [href];
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...shown);
}
