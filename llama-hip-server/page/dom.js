// Building the page's elements. Text only ever becomes text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (made);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no #${id}`);
}

/** @param {string} name */
function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

/**
 * @param {string} name
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return element("button", { type: "button", className: "icon", title: label, ariaLabel: label, onclick }, icon(name));
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    await copy(text());
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

/** @param {string} text */
async function copy(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // Another machine reaches the page by plain HTTP, where browsers withhold `navigator.clipboard`.
  const supply = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  document.execCommand("copy");
}

/**
 * @param {string} title
 * @param {HTMLPreElement} code
 */
export function codeBlock(title, code) {
  const copier = copyButton("Copy code", () => code.textContent.replace(/\n$/, ""));
  const head = element("div", { className: "actions" }, element("span", { className: "faint" }, title), copier);
  return element("div", { className: "code" }, head, code);
}

/**
 * A cause, and on its own line any `fix:` that follows it, as the server writes them.
 * @param {string} message
 * @param {"failed" | "slow"} kind
 * @param {Child[]} more
 */
export function notice(message, kind, ...more) {
  const [cause, fix] = message.split("\nfix: ");
  // The server puts commands between backticks.
  const line = (/** @type {string} */ text) =>
    text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
  const sentence = element("p", {}, ...line(cause.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase())));
  const advice = fix ? element("p", {}, element("strong", {}, "Fix: "), ...line(fix)) : null;
  return element("div", { className: `notice ${kind}` }, sentence, advice, ...more);
}

/**
 * Makes a field as high as its text.
 * @param {HTMLTextAreaElement} field
 */
export function fitHeight(field) {
  field.style.height = "auto";
  if (field.scrollHeight) field.style.height = `${field.scrollHeight}px`;
}

/**
 * Enter sends, but for a phone's keyboard, which has no other key for a new line, and for an input method's own Enter.
 * @param {KeyboardEvent} event
 */
export function isSending(event) {
  const isPlain = !event.shiftKey && !event.altKey && !matchMedia("(pointer: coarse)").matches;
  return event.key === "Enter" && !event.isComposing && (isPlain || event.ctrlKey || event.metaKey);
}
