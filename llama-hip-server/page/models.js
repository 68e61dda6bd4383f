// What the server has, kept up to date while the page is in view.

import { abilitiesOf, listModels } from "./api.js";
import { settings } from "./store.js";

const POLL = 2000;

/** It sends `change` when anything here has changed. */
class Server extends EventTarget {
  /** @type {"unknown" | "up" | "locked" | "lost"} */
  state = "unknown";
  /** @type {import("./api.js").Model[]} */
  models = [];
  /** @type {Map<string, string[] | undefined>} */
  #abilities = new Map();
  #wanted = settings.get("model");
  #seen = "";
  #latest = Promise.resolve();

  async watch() {
    for (;;) {
      if (!document.hidden || this.state === "unknown") await this.refresh();
      await new Promise((resolve) => setTimeout(resolve, POLL));
    }
  }

  /** One at a time, so that an old answer never follows a new one. */
  refresh() {
    return (this.#latest = this.#latest.then(() => this.#ask()));
  }

  async #ask() {
    try {
      const models = await listModels();
      for (const { name } of models ?? []) {
        if (!this.#abilities.has(name)) this.#abilities.set(name, await abilitiesOf(name));
      }
      [this.state, this.models] = models ? ["up", models] : ["locked", []];
    } catch {
      this.state = "lost";
      this.#abilities.clear();
    }
    const now = JSON.stringify([this.state, this.models], (name, value) => (name === "retry_in_seconds" ? 0 : value));
    if (now !== this.#seen) this.dispatchEvent(new Event("change"));
    this.#seen = now;
  }

  /**
   * A model that could not be read may be able to do anything, and a request for it learns why.
   * @param {string} name
   * @param {"completion" | "vision"} ability
   */
  can(name, ability) {
    return this.#abilities.get(name)?.includes(ability) ?? true;
  }

  get chatModels() {
    return this.models.filter(({ name }) => this.can(name, "completion"));
  }

  /** The one that was last chosen, or else one that is loaded, or else the first. */
  get chosen() {
    const all = this.chatModels;
    return all.find(({ name }) => name === this.#wanted) ?? all.find(({ state }) => state === "ready") ?? all.at(0);
  }

  /** @param {string} name */
  choose(name) {
    settings.set("model", (this.#wanted = name));
    this.dispatchEvent(new Event("change"));
  }
}

export const server = new Server();
