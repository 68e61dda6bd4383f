// One conversation: its messages, its part of the page, and the answer that is under way.

import { streamAnswer } from "./api.js";
import { element, notice } from "./dom.js";
import { AnswerView, questionView } from "./message.js";
import { server } from "./models.js";
import { saveChat } from "./store.js";

/** @typedef {import("./store.js").Message} Message */

/** An answer is saved each time it has grown by this factor, so that saving costs the same for each token. */
const SAVING_GROWTH = 1.25;

/** It sends `start` and `change` for an answer's beginning and for its end, and `growth` for more text. */
export class Chat extends EventTarget {
  node = element("div");
  /** One for each message. @type {HTMLElement[]} */
  #views = [];
  /** @type {HTMLElement | undefined} */
  #notice;
  /** @type {AbortController | undefined} */
  #answering;

  /**
   * @param {string} id
   * @param {Message[]} messages
   */
  constructor(id, messages) {
    super();
    this.id = id;
    this.messages = messages;
    this.#show(0);
    if (messages.at(-1)?.role === "user") this.#fail("this message has no answer yet", messages.length);
  }

  get isBusy() {
    return Boolean(this.#answering);
  }

  /**
   * @param {string} text
   * @param {string[]} pictures
   * @param {number} at The messages from here on give way to it.
   */
  ask(text, pictures, at = this.messages.length) {
    if (this.isBusy) return;
    this.messages.splice(at, Infinity, { role: "user", text, pictures });
    this.#show(at);
    this.save();
    this.#answer(at + 1);
  }

  stop() {
    this.#answering?.abort();
  }

  save() {
    return saveChat(this.id, this.messages);
  }

  delete() {
    this.messages = [];
    this.stop();
    return this.save();
  }

  /** @param {number} from */
  #show(from) {
    this.#views.splice(from).forEach((view) => view.remove());
    for (let index = from; index < this.messages.length; index += 1) {
      const message = this.messages[index];
      if (message.role === "user") {
        this.#add(questionView(message, (text) => this.ask(text, message.pictures ?? [], index)));
      } else {
        const view = new AnswerView();
        view.append(message.text, message.reasoning ?? "");
        view.finish(message, () => this.#answer(index));
        this.#add(view.node);
      }
    }
  }

  /** @param {HTMLElement} view */
  #add(view) {
    this.#views.push(view);
    this.node.append(view);
  }

  /**
   * @param {string} reason
   * @param {number} at
   */
  #fail(reason, at) {
    const again = element("button", { onclick: () => this.#answer(at) }, "Try again");
    this.#notice = Object.assign(notice(reason, "failed", again), { role: "alert" });
    this.node.append(this.#notice);
  }

  /**
   * Answers the messages before `at`. Those that follow are given up only once the new answer has begun.
   * @param {number} at
   */
  async #answer(at) {
    if (this.isBusy) return;
    const { signal } = (this.#answering = new AbortController());
    const view = new AnswerView();
    this.#notice?.remove();
    this.#views.splice(at).forEach((old) => old.remove());
    this.#add(view.node);
    this.node.className = "busy";
    this.dispatchEvent(new Event("start"));

    /** @type {Message} */
    const answer = { role: "assistant", text: "", reasoning: "", model: server.chosen?.name ?? "", ending: "interrupted" };
    const showPhase = () => {
      const model = server.models.find(({ name }) => name === answer.model);
      view.wait(!model || model.state === "ready" ? "Waiting for the model…" : `Loading ${model.name}…`);
    };
    showPhase();
    server.addEventListener("change", showPhase);
    let failure = "";
    try {
      await this.#receive(at, answer, view, signal);
    } catch (error) {
      if (signal.aborted) answer.ending = "stopped";
      else failure = /** @type {Error} */ (error).message;
    }
    server.removeEventListener("change", showPhase);
    this.#answering = undefined;
    this.node.className = "";

    const hasBegun = this.messages[at] === answer;
    if (hasBegun) {
      view.finish(answer, () => this.#answer(at));
      this.save();
    } else {
      this.#show(at);
    }
    if (failure || !this.messages[at]) this.#fail(failure || "stopped before the answer began", at);
    this.dispatchEvent(new Event("change"));
    server.refresh();
  }

  /**
   * @param {number} at
   * @param {Message} answer
   * @param {AnswerView} view
   * @param {AbortSignal} signal
   */
  async #receive(at, answer, view, signal) {
    let [text, reasoning, frame, pieces, saved, began] = ["", "", 0, 0, 0, 0];
    // However fast the tokens come, the page is drawn once for each frame.
    const draw = () => {
      cancelAnimationFrame(frame);
      view.append(text, reasoning);
      [text, reasoning, frame] = ["", "", 0];
      this.dispatchEvent(new Event("growth"));
    };
    try {
      for await (const chunks of streamAnswer(answer.model ?? "", this.messages.slice(0, at), signal)) {
        signal.throwIfAborted();
        for (const { choices, timings, error } of chunks) {
          if (error) throw new Error(error.message);
          const { delta, finish_reason: finish } = choices?.[0] ?? {};
          const [said, thought] = [delta?.content ?? "", delta?.reasoning_content ?? ""];
          if (!said && !thought && !finish) continue;
          if (!pieces++) {
            this.messages.splice(at, Infinity, answer);
            began = performance.now();
          }
          [text, reasoning] = [text + said, reasoning + thought];
          answer.text += said;
          answer.reasoning += thought;
          // An answer that is cut off gets no figures from the server. A piece is nearly always one token.
          answer.tokens = timings?.predicted_n ?? pieces;
          answer.speed = timings?.predicted_per_second ?? (1000 * (pieces - 1)) / (performance.now() - began || Infinity);
          if (finish) answer.ending = finish === "length" ? finish : undefined;
        }
        frame ||= requestAnimationFrame(draw);
        if (pieces > saved * SAVING_GROWTH + 16) {
          saved = pieces;
          this.save();
        }
      }
    } finally {
      draw();
    }
  }
}
