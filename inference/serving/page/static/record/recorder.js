// Keeps the microphone open between takes, shows its level, and collects a take's samples.

import { byId, setOptions } from "../shared/dom.js";
import { listMicrophones, Microphone } from "./microphone.js";

const CHOSEN_ITEM = "voxloop microphone";
const FLOOR_DB = -60;
const CLIPPING_DB = -0.5;
const FALL_DB_PER_SECOND = 30;

export class Recorder {
  #microphone = null;
  #blocks = null; // of the take that is being recorded
  #samplesLeft = 0;
  #levelDb = FLOOR_DB;
  #onInterrupted;

  /** `onInterrupted` is called with "full" or "lost" when the take cannot go on. */
  constructor(onInterrupted) {
    this.#onInterrupted = onInterrupted;
  }

  get isRecording() {
    return this.#blocks !== null;
  }

  get isProcessed() {
    return Boolean(this.#microphone?.isProcessed);
  }

  /** Opens the microphone of `deviceId`. Without one, that is the last chosen, unless one is open. */
  async open(deviceId = null) {
    if (this.#microphone && !deviceId) return;
    if (deviceId) localStorage.setItem(CHOSEN_ITEM, deviceId);
    this.close();
    this.#microphone = await Microphone.open(
      localStorage.getItem(CHOSEN_ITEM),
      (block) => this.#take(block),
      () => this.#onInterrupted("lost"),
    );
    const openedId = this.#microphone.deviceId;
    setOptions(byId("microphones"), await listMicrophones());
    byId("microphones").value = openedId;
    this.#showControls();
  }

  close() {
    this.#microphone?.close();
    this.#microphone = null;
    this.#showLevel(FLOOR_DB);
    this.#showControls();
  }

  start(maxSeconds) {
    this.#blocks = [];
    this.#samplesLeft = Math.floor(maxSeconds * this.#microphone.sampleRate);
  }

  /** After the chosen microphone was found missing, the next `open` takes the usual one. */
  forgetChoice() {
    localStorage.removeItem(CHOSEN_ITEM);
  }

  /** Returns the take, with its samples as a Blob of 32-bit floats. */
  stop() {
    const take = { samples: new Blob(this.#blocks), sampleRate: this.#microphone.sampleRate };
    this.#blocks = null;
    return take;
  }

  #take(block) {
    if (!this.#microphone) return;
    const peak = block.reduce((highest, sample) => Math.max(highest, Math.abs(sample)), 0);
    const fall = (FALL_DB_PER_SECOND * block.length) / this.#microphone.sampleRate;
    this.#showLevel(Math.max(FLOOR_DB, this.#levelDb - fall, 20 * Math.log10(peak)));
    if (!this.isRecording) return;
    this.#samplesLeft -= block.length;
    if (this.#samplesLeft < 0) this.#onInterrupted("full");
    else this.#blocks.push(block);
  }

  #showLevel(decibels) {
    const meter = byId("meter");
    this.#levelDb = Math.min(0, decibels);
    meter.style.setProperty("--level", 1 - this.#levelDb / FLOOR_DB);
    meter.classList.toggle("clipping", this.#levelDb > CLIPPING_DB);
    meter.ariaValueNow = Math.round(this.#levelDb);
    meter.ariaValueText = `${Math.round(this.#levelDb)} decibels`;
  }

  #showControls() {
    byId("microphones").hidden = !this.#microphone;
    byId("test-microphone").hidden = Boolean(this.#microphone);
  }
}
