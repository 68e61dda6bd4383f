// Joins the parts. The address says what is shown: `#status`, a chat's id, or nothing for a new chat.

import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { element, find, iconButton } from "./dom.js";
import { server } from "./models.js";
import { describeState, statusView } from "./status.js";
import { changes, listChats, loadChat, settings } from "./store.js";

const [scroller, thread, welcome, status, banner, list, state, menu, keyForm] = [
  "scroller", "thread", "welcome", "status", "banner", "chats", "state", "menu", "key",
].map((id) => find(id, HTMLElement));
const select = find("model", HTMLSelectElement);
const keyField = find("key-text", HTMLInputElement);

/** Those that have been opened. One goes on answering while another is shown. @type {Map<string, Chat>} */
const chats = new Map();
/** @type {Chat | undefined} */
let current;
let storageFailure = "";
/** Whether the view keeps to the end of the chat, as it does until the reader scrolls up. */
let isFollowing = true;
let lastScroll = 0;

const composer = new Composer(
  (text, pictures) => {
    if (!current) {
      const id = Date.now().toString(36) + Math.random().toString(36).slice(2, 6);
      history.replaceState(null, "", `#${id}`);
      show(adopt(new Chat(id, [])));
    }
    current?.ask(text, pictures);
  },
  () => current?.stop(),
);

function follow() {
  if (isFollowing && status.hidden) scroller.scrollTop = scroller.scrollHeight;
  lastScroll = scroller.scrollTop;
}

/** @param {Chat} chat */
function adopt(chat) {
  const whileShown = (/** @type {string} */ event, /** @type {() => void} */ act) =>
    chat.addEventListener(event, () => chat === current && act());
  whileShown("start", () => {
    isFollowing = true;
    drawChat();
    composer.focus();
  });
  whileShown("change", () => {
    const wasOnStop = document.activeElement?.id === "stop";
    drawChat();
    if (wasOnStop) composer.focus();
  });
  whileShown("growth", follow);
  chats.set(chat.id, chat);
  return chat;
}

/** @param {Chat | undefined} chat */
function show(chat) {
  current = chat;
  status.hidden = location.hash !== "#status";
  composer.node.hidden = !status.hidden;
  thread.replaceChildren(...(chat ? [chat.node] : []));
  composer.open(`draft.${chat?.id ?? ""}`);
  [isFollowing, scroller.scrollTop] = [true, 0];
  drawServer();
  drawList();
}

async function route() {
  const id = location.hash.slice(1);
  const messages = id && id !== "status" && !chats.has(id) ? await loadChat(id) : [];
  if (id === location.hash.slice(1)) show(chats.get(id) ?? (messages.length ? adopt(new Chat(id, messages)) : undefined));
}

function drawChat() {
  welcome.hidden = Boolean(current) || !status.hidden || server.state !== "up";
  composer.update(current?.isBusy ?? false);
  follow();
}

function drawServer() {
  const { chosen, chatModels } = server;
  const names = chatModels.map(({ name }) => name);
  // Replacing the options would close the list under the reader's hand.
  if (names.join("\n") !== [...select.options].map(({ value }) => value).join("\n")) {
    select.replaceChildren(...names.map((name) => new Option(name.replace(/^hf:[^/]+\//, ""), name)));
  }
  Object.assign(select, { value: chosen?.name, title: chosen?.name, hidden: !chosen });
  Object.assign(state, chosen && describeState(chosen), { hidden: !chosen || server.state !== "up" });

  const problem = server.state === "lost" ? "The server cannot be reached. Trying again…" : storageFailure;
  Object.assign(banner, { textContent: problem, hidden: !problem });
  const wasLocked = !keyForm.hidden;
  keyForm.hidden = server.state !== "locked";
  if (!keyForm.hidden && !wasLocked) keyField.focus();

  const [run, pull] = ["llama-hip run", "llama-hip pull"].map((command) => element("code", {}, command));
  const [title, ...words] = chosen
    ? ["What's on your mind?", "The model runs on this server, and chats stay in this browser."]
    : ["No chat model yet", "Get one with ", run, " or ", pull, " on the server's machine."];
  welcome.replaceChildren(element("h1", {}, title), element("p", {}, ...words));
  if (!status.hidden) drawStatus();
  drawChat();
}

/** Keeps what has not changed, and with it the reader's focus and selection. */
function drawStatus() {
  const parts = statusView();
  parts.forEach((part, index) => {
    const old = status.children[index];
    if (!old) status.append(part);
    else if (!old.isEqualNode(part)) old.replaceWith(part);
  });
  [...status.children].slice(parts.length).forEach((old) => old.remove());
}

let listed = "";

async function drawList() {
  const summaries = await listChats();
  const now = JSON.stringify(summaries, ["id", "title"]);
  if (now !== listed) list.replaceChildren(...summaries.map(listItem));
  listed = now;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (location.hash || "#") ? "page" : null;
  }
}

/** @param {import("./store.js").Summary} summary */
function listItem({ id, title }) {
  const remove = async () => {
    if (!confirm(`Delete “${title}”?`)) return;
    await (chats.get(id) ?? new Chat(id, [])).delete();
    chats.delete(id);
    settings.set(`draft.${id}`, "");
    if (current?.id === id) location.hash = "";
    find("new", HTMLElement).focus();
  };
  return element("li", {}, element("a", { href: `#${id}`, dir: "auto" }, title), iconButton("delete", `Delete ${title}`, remove));
}

/** @param {boolean} isOpen */
function setMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  menu.ariaExpanded = String(isOpen);
  if (isOpen) find("new", HTMLElement).focus();
}

menu.onclick = () => setMenu(menu.ariaExpanded !== "true");
find("shade", HTMLElement).onclick = () => setMenu(false);
find("side", HTMLElement).onclick = ({ target }) => {
  if (target instanceof Element && target.closest("a")) setMenu(false);
};
select.onchange = () => server.choose(select.value);
scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  isFollowing = isAtEnd || (isFollowing && scroller.scrollTop >= lastScroll);
};
keyForm.onsubmit = async (event) => {
  event.preventDefault();
  settings.set("key", keyField.value.trim());
  await server.refresh();
  const isWrong = server.state === "locked";
  const note = find("key-note", HTMLElement);
  note.textContent = isWrong ? "That key is wrong." : "It is kept in this browser.";
  note.classList.toggle("failed", isWrong);
  if (isWrong) return keyField.select();
  keyField.value = "";
  composer.focus();
};
addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  if (menu.ariaExpanded !== "true") return current?.stop();
  setMenu(false);
  menu.focus();
});
addEventListener("hashchange", () => route().then(() => (status.hidden ? composer : scroller).focus()));
addEventListener("pagehide", () => chats.forEach((chat) => chat.isBusy && chat.save()));
server.addEventListener("change", drawServer);
changes.addEventListener("list", drawList);
changes.addEventListener("change", (event) => {
  const { detail: id } = /** @type {CustomEvent<string>} */ (event);
  if (chats.get(id)?.isBusy || !chats.delete(id)) return;
  if (current?.id === id) route();
});
changes.addEventListener("failure", (event) => {
  storageFailure = `This browser cannot keep your chats: ${/** @type {CustomEvent} */ (event).detail}`;
  drawServer();
});

await route();
if (status.hidden) composer.focus();
server.watch();
