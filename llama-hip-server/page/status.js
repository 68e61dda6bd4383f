// What runs where, and how to point other programs at the server.

import { ROOT } from "./api.js";
import { codeBlock, element, notice } from "./dom.js";
import { server } from "./models.js";
import { settings } from "./store.js";

/** @typedef {import("./api.js").Model} Model */

/** @type {Record<string, string>} */
const BACK_ENDS = { hip: "HIP", rocm: "HIP", vulkan: "Vulkan", rpc: "RPC", cpu: "the CPU" };
const STATES = { loading: "Loading", unloaded: "Not loaded", failed: "Failed" };

/** @param {string} name */
function backEnd(name) {
  return BACK_ENDS[name.toLowerCase()] ?? name;
}

/** @param {number} bytes */
function size(bytes) {
  return bytes < 2 ** 30 ? `${Math.ceil(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/**
 * A model's state in a few words, and the class that colours it.
 * @param {Model} model
 */
export function describeState({ state, backend, cpu_reason: reason }) {
  if (state !== "ready") return { textContent: STATES[state], className: `pill ${state}` };
  if (backend === "cpu") return { textContent: "On the CPU", className: `pill ${reason ? "slow" : state}` };
  return { textContent: `${backend === "rpc" ? "Remote" : "GPU"} · ${backEnd(backend ?? "")}`, className: "pill ready" };
}

/** @param {[string, string][]} rows */
function facts(rows) {
  return element("dl", {}, ...rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

/**
 * @param {string} title
 * @param {HTMLElement} aside
 * @param {import("./dom.js").Child[]} children
 */
function card(title, aside, ...children) {
  const head = element("div", { className: "row" }, element("h3", {}, title), aside);
  return element("section", { className: "card", ariaLabel: title }, head, ...children);
}

function gpuCards() {
  const all = server.models.flatMap((model) => model.gpus ?? []);
  const gpus = new Map(all.map((gpu) => [`${gpu.index} ${gpu.name}`, gpu]));
  const cards = [...gpus.values()].map(({ index, name, backend, memory_total: total }) => {
    // A model's shares start with its other machines, if it has any, and go on in the order of its GPUs.
    const shares = server.models.map(({ placement, gpus }) => {
      const local = placement?.devices.filter((device) => device.backend !== "rpc");
      return local?.[gpus?.findIndex((gpu) => gpu.index === index) ?? -1]?.bytes ?? 0;
    });
    const planned = shares.reduce((sum, bytes) => sum + bytes, 0);
    const memory = `${size(planned)} for models${total ? `, of ${size(total)}` : ""}`;
    const bar = total ? element("progress", { max: total, value: planned, ariaLabel: "Memory" }) : null;
    return card(name, element("span", { className: "faint" }, backEnd(backend)), facts([["Memory", memory]]), bar);
  });
  const hasRun = server.models.some((model) => model.gpus);
  const none = hasRun ? "No GPU is in use. Each model below says why." : "They are listed once a model has been loaded.";
  return cards.length ? cards : [element("p", { className: "faint" }, none)];
}

/** @param {Model} model */
function modelCard(model) {
  const { name, placement, state, cpu_reason: reason } = model;
  const pill = element("span", describeState(model));
  if (!placement) return card(name, pill, state === "failed" && notice(model.last_error ?? "", "failed"));
  const layers = placement.devices.reduce((sum, device) => sum + device.layers, 0);
  const experts = placement.cpu_expert_layers;
  const parts = placement.devices.flatMap((device) => {
    const own = [
      device.layers && `${device.layers} of ${layers} layers`,
      device.backend === "cpu" && experts && `the experts of ${experts} layers`,
    ].filter(Boolean);
    return own.length ? [`${device.name}: ${own.join(" and ")}`] : [];
  });
  const planned = placement.devices.reduce((sum, device) => sum + device.bytes, 0);
  const rows = facts([
    ["Runs on", parts.join("; ")],
    ["Context", `${placement.context_size.toLocaleString("en")} tokens`],
    ["Memory", `${size(model.memory_bytes ?? 0)} now, and ${size(planned)} with a full context`],
  ]);
  const reasons = [...(reason ? [reason] : []), ...(model.fallbacks ?? [])];
  return card(name, pill, rows, ...reasons.map(({ message, fix }) => notice(`${message}\nfix: ${fix}`, "slow")));
}

/**
 * One word for a POSIX shell, whatever it holds.
 * @param {string} text
 */
function quoted(text) {
  return /^[\w:./=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function recipes() {
  const [name, context] = [server.chosen?.name ?? "MODEL", server.chosen?.placement?.context_size];
  const key = settings.get("key") ? "YOUR_KEY" : "none";
  const codex = [
    `CODEX_API_KEY=${key} codex exec -m ${quoted(name)}`,
    `-c ${quoted(`openai_base_url=${ROOT}v1`)}${context ? ` -c model_context_window=${context}` : ""}`,
    '"Fix the tests"',
  ];
  const claude = [`ANTHROPIC_BASE_URL=${quoted(ROOT.slice(0, -1))} ANTHROPIC_API_KEY=${key}`, `claude --model ${quoted(name)}`];
  const python = [
    "from openai import OpenAI\n",
    `client = OpenAI(base_url=${JSON.stringify(`${ROOT}v1`)}, api_key="${key}")`,
    `answer = client.responses.create(model=${JSON.stringify(name)}, input="Hello")`,
    "print(answer.output_text)",
  ];
  return [
    codeBlock("Codex", element("pre", {}, codex.join(" \\\n  "))),
    codeBlock("Claude Code", element("pre", {}, claude.join(" \\\n  "))),
    codeBlock("OpenAI's Python client", element("pre", {}, python.join("\n"))),
  ];
}

export function statusView() {
  const forget = () => {
    settings.set("key", "");
    server.refresh();
  };
  const none = element("p", { className: "faint" }, "None is served.");
  return [
    element("h1", {}, "What runs where"),
    element("h2", {}, "GPUs"),
    ...gpuCards(),
    element("h2", {}, "Models"),
    ...(server.models.length ? server.models.map(modelCard) : [none]),
    element("h2", {}, "Use it from other programs"),
    ...recipes(),
    ...(settings.get("key") ? [element("button", { onclick: forget }, "Forget the key in this browser")] : []),
  ];
}
