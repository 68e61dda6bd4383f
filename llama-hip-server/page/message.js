// One message on the page.

import { copyButton, element, fitHeight, iconButton, isSending } from "./dom.js";
import { Markdown } from "./markdown.js";

/** @typedef {import("./store.js").Message} Message */

const ENDINGS = { stopped: "stopped", interrupted: "interrupted", length: "cut short by the token limit" };

/** @param {string} src */
export function picture(src) {
  return element("img", { src, alt: "An attached picture" });
}

/**
 * @param {Message} message
 * @param {(text: string) => void} resend
 */
export function questionView({ text, pictures = [] }, resend) {
  const bubble = element("div", { className: "bubble", dir: "auto", hidden: !text }, text);
  const editButton = iconButton("edit", "Edit", edit);
  const actions = element("div", { className: "actions" }, copyButton("Copy message", () => text), editButton);
  const shown = element("div", { className: "pictures" }, ...pictures.map(picture));
  const node = element("article", { className: "user", ariaLabel: "You" }, shown, bubble, actions);

  function edit() {
    const field = element("textarea", { value: text, rows: 1, ariaLabel: "Edited message", dir: "auto" });
    const cancel = () => {
      form.replaceWith(bubble, actions);
      editButton.focus();
    };
    const buttons = [
      element("button", { type: "button", onclick: cancel }, "Cancel"),
      element("button", { className: "primary" }, "Send again"),
    ];
    const form = element("form", { className: "box" }, field, element("div", { className: "row" }, ...buttons));
    form.onsubmit = (event) => {
      event.preventDefault();
      if (field.value.trim() || pictures.length) resend(field.value);
    };
    field.oninput = () => fitHeight(field);
    field.onkeydown = (event) => {
      if (event.key === "Escape") cancel();
      if (!isSending(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    actions.remove();
    bubble.replaceWith(form);
    fitHeight(field);
    field.focus();
    field.setSelectionRange(text.length, text.length);
  }
  return node;
}

export class AnswerView {
  #text = new Markdown();
  #reasoning = new Markdown();
  #summary = element("summary");
  #fold = element("details", { className: "reasoning", hidden: true }, this.#summary, this.#reasoning.node);
  #phase = element("p", { className: "pill loading", role: "status" });
  node = element("article", { className: "assistant", ariaLabel: "The model" }, this.#fold, this.#text.node, this.#phase);

  /** @param {string} text What is being waited for. */
  wait(text) {
    this.#phase.textContent = text;
  }

  /**
   * @param {string} text
   * @param {string} reasoning
   */
  append(text, reasoning) {
    if (text || reasoning) this.#phase.remove();
    if (reasoning) this.#reasoning.append(reasoning);
    if (text) this.#text.append(text);
    if (reasoning && this.#fold.hidden) [this.#fold.hidden, this.#summary.textContent] = [false, "Thinking…"];
    if (text && this.#summary.textContent !== "Reasoning") this.#summary.textContent = "Reasoning";
  }

  /**
   * @param {Message} message
   * @param {() => void} regenerate
   */
  finish({ text, model, tokens, speed, ending }, regenerate) {
    this.#phase.remove();
    this.#summary.textContent = "Reasoning";
    const facts = [
      speed && `${speed.toLocaleString("en", { maximumFractionDigits: speed < 100 ? 1 : 0 })} tokens/s`,
      tokens && `${tokens.toLocaleString("en")} ${tokens === 1 ? "token" : "tokens"}`,
      ending && ENDINGS[ending],
    ];
    const note = element("span", { className: "faint", title: model }, facts.filter(Boolean).join(" · "));
    const buttons = [copyButton("Copy answer", () => text), iconButton("again", "Regenerate", regenerate)];
    this.node.append(element("div", { className: "actions" }, ...buttons, note));
  }
}
