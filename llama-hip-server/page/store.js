// What stays in the browser: chats in IndexedDB, since pictures are large, and small settings in local storage.

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} text
 * @property {string[]} [pictures] Data URLs.
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {number} [tokens]
 * @property {number} [speed] Tokens a second.
 * @property {"stopped" | "interrupted" | "length"} [ending] Absent for an answer that the model ended.
 *
 * @typedef {{id: string, title: string, updated: number}} Summary
 */

/** The version of the stored format. */
const VERSION = 1;
const STORES = ["summaries", "messages"];

/** Sends `change` with a chat's id, if another tab changed it; `list` for any change; and `failure`. */
export const changes = new EventTarget();
const otherTabs = new BroadcastChannel("llama-hip");
otherTabs.onmessage = ({ data }) => {
  changes.dispatchEvent(new CustomEvent("change", { detail: data }));
  changes.dispatchEvent(new Event("list"));
};

/** @type {Promise<IDBDatabase>} */
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("llama-hip", VERSION);
  opening.onupgradeneeded = () => STORES.forEach((name) => opening.result.createObjectStore(name));
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

/**
 * Gives the result of the request that `use` makes, or nothing if the browser refuses to store.
 * @param {IDBTransactionMode} mode
 * @param {(summaries: IDBObjectStore, messages: IDBObjectStore) => IDBRequest} use
 */
async function transact(mode, use) {
  try {
    const transaction = (await database).transaction(STORES, mode);
    const request = use(transaction.objectStore(STORES[0]), transaction.objectStore(STORES[1]));
    // A page that is being left would not live to see it committed by itself.
    transaction.commit();
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request.result;
  } catch (detail) {
    changes.dispatchEvent(new CustomEvent("failure", { detail }));
  }
}

/** @returns {Promise<Summary[]>} The latest first. */
export async function listChats() {
  /** @type {Summary[]} */
  const all = (await transact("readonly", (summaries) => summaries.getAll())) ?? [];
  return all.sort((a, b) => b.updated - a.updated);
}

/**
 * @param {string} id
 * @returns {Promise<Message[]>}
 */
export async function loadChat(id) {
  return (await transact("readonly", (_, messages) => messages.get(id))) ?? [];
}

/**
 * A chat with no messages is deleted.
 * @param {string} id
 * @param {Message[]} history
 */
export async function saveChat(id, history) {
  await transact("readwrite", (summaries, messages) => {
    if (!history.length) {
      summaries.delete(id);
      return messages.delete(id);
    }
    summaries.put({ id, title: history[0].text.trim().slice(0, 80) || "Picture", updated: Date.now() }, id);
    return messages.put(history, id);
  });
  otherTabs.postMessage(id);
  changes.dispatchEvent(new Event("list"));
}

/** What the browser has refused to keep lasts as long as the page. @type {Map<string, string>} */
const unsaved = new Map();

export const settings = {
  /** @param {string} name */
  get(name) {
    try {
      return unsaved.get(name) ?? localStorage.getItem(`llama-hip.${VERSION}.${name}`) ?? "";
    } catch {
      return "";
    }
  },

  /**
   * @param {string} name
   * @param {string} value
   */
  set(name, value) {
    try {
      if (value) localStorage.setItem(`llama-hip.${VERSION}.${name}`, value);
      else localStorage.removeItem(`llama-hip.${VERSION}.${name}`);
      unsaved.delete(name);
    } catch {
      unsaved.set(name, value);
    }
  },
};
