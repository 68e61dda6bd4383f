// Requests to the server that the page came from.

import { settings } from "./store.js";

/**
 * @typedef {{message: string, fix: string}} Reason
 * @typedef {{name: string, backend: string, layers: number, bytes: number}} Share
 * @typedef {{index: number, name: string, backend: string, memory_total: number | null}} Gpu
 *
 * @typedef {object} Model As `/health` describes it.
 * @property {string} name
 * @property {"ready" | "loading" | "unloaded" | "failed"} state
 * @property {string | null} backend
 * @property {{devices: Share[], context_size: number, cpu_expert_layers: number} | null} placement
 * @property {number | null} memory_bytes
 * @property {Gpu[] | null} gpus
 * @property {Reason | null} cpu_reason
 * @property {Reason[] | null} fallbacks
 * @property {string | null} last_error
 *
 * @typedef {object} Chunk
 * @property {{delta: {content?: string, reasoning_content?: string}, finish_reason: string | null}[]} [choices]
 * @property {{predicted_n: number, predicted_per_second: number | null}} [timings]
 * @property {{message: string}} [error]
 */

export const ROOT = new URL("..", import.meta.url).href;
const LOST = "the connection to the server was lost\nfix: check that `llama-hip serve` is still running";
const HEALTH_TIMEOUT = 10_000;

/**
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function send(path, body, signal) {
  const key = settings.get("key");
  const headers = new Headers(body && { "Content-Type": "application/json" });
  // A header takes bytes, one to a character.
  if (key) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`);
  const request = { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal };
  return fetch(ROOT + path, request).catch(lost);
}

/** @returns {never} */
function lost() {
  throw new Error(LOST);
}

/** @param {Response} response */
async function refusal(response) {
  const { error } = await response.json().catch(() => ({}));
  return new Error(error?.message ?? `the server answered ${response.status} ${response.statusText}`);
}

/**
 * The served models, or nothing if the key is missing or wrong.
 * @returns {Promise<Model[] | undefined>}
 */
export async function listModels() {
  const response = await send("health", undefined, AbortSignal.timeout(HEALTH_TIMEOUT));
  const health = await response.clone().json().catch(lost);
  if (!health.status) throw await refusal(response);
  return health.models;
}

/**
 * Such as `completion` and `vision`, or nothing if the model cannot be read.
 * @param {string} model
 * @returns {Promise<string[] | undefined>}
 */
export async function abilitiesOf(model) {
  const shown = await (await send("api/show", { model })).json().catch(lost);
  return shown.capabilities;
}

/**
 * Gives the chunks of an answer, as many at a time as have arrived.
 * @param {string} model
 * @param {import("./store.js").Message[]} history
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk[]>}
 */
export async function* streamAnswer(model, history, signal) {
  const messages = history.map(({ role, text, pictures = [] }) => {
    const parts = pictures.map((url) => ({ type: "image_url", image_url: { url } }));
    return { role, content: parts.length ? [...parts, { type: "text", text }] : text };
  });
  const response = await send("v1/chat/completions", { model, messages, stream: true }, signal);
  if (!response.ok || !response.body) throw await refusal(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value = lost() } = await reader.read().catch(lost);
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    yield lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice("data: ".length)));
    if (lines.includes("data: [DONE]")) return;
  }
}
