// The field in which a message is written, and the pictures that go with it.

import { element, find, fitHeight, iconButton, isSending } from "./dom.js";
import { picture } from "./message.js";
import { server } from "./models.js";
import { settings } from "./store.js";

const MAX_SIDE = 2048;
const MAX_FILE_BYTES = 64 << 20;

const form = find("composer", HTMLFormElement);
const field = find("text", HTMLTextAreaElement);
const files = find("files", HTMLInputElement);
const [send, stop, attach] = ["send", "stop", "attach"].map((id) => find(id, HTMLButtonElement));
const [attached, hint] = ["attached", "hint"].map((id) => find(id, HTMLElement));

export class Composer {
  node = form;
  #draft = "";
  #isBusy = false;
  /** By draft. @type {Map<string, string[]>} */
  #pictures = new Map();

  /**
   * @param {(text: string, pictures: string[]) => void} onSend
   * @param {() => void} onStop
   */
  constructor(onSend, onStop) {
    form.onsubmit = (event) => {
      event.preventDefault();
      const [text, pictures] = [field.value, this.#attached];
      if (send.disabled || this.#isBusy || (pictures.length && !this.#checkVision())) return;
      this.#pictures.delete(this.#draft);
      settings.set(this.#draft, "");
      this.open(this.#draft);
      onSend(text, pictures);
    };
    field.oninput = () => {
      settings.set(this.#draft, field.value);
      this.update(this.#isBusy);
    };
    field.onkeydown = (event) => {
      if (!isSending(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    stop.onclick = onStop;
    attach.onclick = () => this.#checkVision() && files.click();
    files.onchange = () => this.#attach(files.files).then(() => (files.value = ""));
    field.onpaste = ({ clipboardData }) => clipboardData?.getData("text/plain") || this.#attach(clipboardData?.files);
    document.ondragover = (event) => void (event.dataTransfer?.types.includes("Files") && event.preventDefault());
    document.ondrop = (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#attach(event.dataTransfer.files);
    };
    addEventListener("resize", () => fitHeight(field));
  }

  get #attached() {
    return this.#pictures.get(this.#draft) ?? [];
  }

  /** @param {string} draft The setting that keeps what has been typed. */
  open(draft) {
    this.#draft = draft;
    field.value = settings.get(draft);
    hint.textContent = "";
    this.#showPictures(this.#attached);
  }

  /** @param {boolean} isBusy */
  update(isBusy) {
    this.#isBusy = isBusy;
    [send.hidden, stop.hidden] = [isBusy, !isBusy];
    send.disabled = !server.chosen || (!field.value.trim() && !this.#attached.length);
    fitHeight(field);
  }

  /** On a phone, that would bring up the keyboard unasked. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) field.focus();
  }

  #checkVision() {
    const sees = server.can(server.chosen?.name ?? "", "vision");
    hint.textContent = sees ? "" : "This model cannot see pictures. Choose one that can.";
    return sees;
  }

  /** @param {FileList | null | undefined} list */
  async #attach(list) {
    if (!list?.length || !this.#checkVision()) return;
    for (const file of [...list]) {
      try {
        const url = await encode(file);
        this.#showPictures([...this.#attached, url]);
      } catch {
        hint.textContent = `${file.name} is not a picture of up to 64 MiB that this browser can read.`;
      }
    }
  }

  /** @param {string[]} pictures */
  #showPictures(pictures) {
    this.#pictures.set(this.#draft, pictures);
    const thumbnail = (/** @type {string} */ url, /** @type {number} */ index) => {
      const remove = () => {
        this.#showPictures(pictures.toSpliced(index, 1));
        this.focus();
      };
      return element("div", {}, picture(url), iconButton("close", "Remove the picture", remove));
    };
    attached.replaceChildren(...pictures.map(thumbnail));
    this.update(this.#isBusy);
  }
}

/**
 * A data URL of the picture: upright, no larger than any model needs, and without a photo's place and time.
 * @param {File} file
 */
async function encode(file) {
  if (file.size > MAX_FILE_BYTES) throw new RangeError(file.name);
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL(file.type === "image/png" ? file.type : "image/jpeg", 0.92);
}
