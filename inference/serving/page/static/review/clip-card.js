// One clip of the review: its reasons, its sound and its text, and the changes that are made to it.

import { getAudio, getJson, postJson } from "../shared/api.js";
import { byId, capitalised, element, onPress, setAvailable } from "../shared/dom.js";
import { clearNotice, notify } from "../shared/notices.js";
import { decode, isPlaying, play, stopPlaying } from "../shared/player.js";
import { Waveform } from "./waveform.js";

const BADGES = {
  rejected: ["Does not train", "bad"],
  doubtful: ["Doubtful", "warning"],
  fine: ["No fault found", "good"],
  kept: ["Sounds fine", "good"],
  left_out: ["Left out", "plain"],
};
const TRIM_DELAY_MILLISECONDS = 500; // so that many presses of an arrow key are one change

export class ClipCard {
  #clip; // as the server last described it
  #onSaved;
  #waveform;
  #loading = null; // a promise of the decoded audio
  #buffer = null;
  #saves = Promise.resolve(); // each waits for the one before, whose revision it needs
  #openSaves = 0;
  #isTrimming = false;
  #trimTimer = null;
  #sentText = null; // which is on its way, or was refused
  #hasFailed = false; // to save the last change

  constructor(clip, onSaved) {
    this.element = byId("clip").content.firstElementChild.cloneNode(true);
    this.#onSaved = onSaved;
    this.#waveform = new Waveform(
      this.#part(".waveform"),
      () => this.#beginTrim(),
      () => this.#endTrim(),
    );
    this.#part(".editor").hidden = !clip.is_editable;
    this.#part(".editor").role = "group";
    this.#part(".editor").ariaLabel = clip.name;
    this.#show(clip, true);

    const transcript = this.#part("textarea");
    transcript.addEventListener("blur", () => this.#saveText());
    transcript.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.#discard();
      if (event.key !== "Enter") return;
      event.preventDefault();
      if (this.#openSaves === 0) this.#sentText = null; // so that a refused text is sent again
      this.#saveText();
    });
    onPress(this.#part(".play"), () => this.#play());
    onPress(this.#part(".keep"), () => this.#toggleVerdict("keep"));
    onPress(this.#part(".leave-out"), () => this.#toggleVerdict("leave_out"));
    onPress(this.#part(".undo"), () => this.#undo());
  }

  get hasUnsavedWork() {
    const isMending = spaced(this.#part("textarea").value) !== spaced(this.#clip.text);
    return isMending || this.#isTrimming || this.#openSaves > 0 || this.#hasFailed;
  }

  /** Saves what is in progress. Resolves to whether the card may go without a loss. */
  async finish() {
    this.#saveTrim();
    this.#saveText();
    await this.#saves;
    if (!this.hasUnsavedWork) return true;
    this.element.scrollIntoView({ block: "center" });
    this.#part(".save-notice button")?.focus();
    return false;
  }

  /** Work in progress keeps its revision, so that saving it notices another tab's change. */
  update(clip) {
    const isOutdated = clip.revision < this.#clip.revision;
    if (!this.hasUnsavedWork && !isOutdated) this.#show(clip, clip.text !== this.#clip.text);
  }

  async loadAudio() {
    if (!this.#clip.is_editable || this.#buffer) return;
    // Its box is not that of the saves, where a failure here would hide an unsaved change.
    const notice = this.#part(".audio-notice");
    clearNotice(notice);
    try {
      this.#loading ??= getAudio(`review/clips/${this.#clip.key}/audio`).then(decode);
      this.#buffer = await this.#loading;
      this.#waveform.draw(this.#buffer);
      this.#show(this.#clip, false);
    } catch (error) {
      this.#loading = null;
      const remedy = { label: "Load it again", action: () => this.loadAudio() };
      notify(notice, "bad", `The sound did not load. ${error.message}`, remedy);
    }
  }

  #discard() {
    this.#hasFailed = false;
    this.#sentText = null;
    this.#show(this.#clip, true);
    clearNotice(this.#part(".save-notice"));
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #show(clip, replacesText) {
    this.#clip = clip;
    this.element.dataset.status = clip.status;
    this.#part(".name").textContent = clip.name;
    const isChecking = !clip.is_checked && clip.status !== "left_out";
    const badge = this.#part(".badge");
    [badge.textContent, badge.dataset.tone] = isChecking
      ? ["Checking", "plain"]
      : BADGES[clip.status];

    const reasons = clip.reasons.map(capitalised);
    if (!clip.is_editable) reasons.push(`Mend ${clip.place}, and press Check again.`);
    this.#part(".reasons").replaceChildren(...reasons.map((reason) => element("li", {}, reason)));
    if (replacesText) this.#part("textarea").value = clip.text;
    if (this.#buffer && !this.#isTrimming) this.#waveform.trim = clip.trim;
    this.#showDetails();
    this.#part(".keep").ariaPressed = String(clip.verdict === "keep");
    this.#part(".leave-out").textContent = clip.verdict === "leave_out" ? "Put back" : "Leave out";
    setAvailable(this.#part(".undo"), clip.changes > 0);
  }

  #showDetails() {
    const details = [this.#clip.speaker, this.#clip.place].filter(
      (text) => text && text !== "default",
    );
    if (this.#buffer) {
      const trim = this.#waveform.trim?.map((seconds) => seconds.toFixed(2));
      details.push(
        trim ? `trimmed to ${trim[0]}–${trim[1]} s` : `${this.#buffer.duration.toFixed(1)} s`,
      );
    }
    this.#part(".details").textContent = details.join(" · ");
  }

  async #play() {
    const button = this.#part(".play");
    if (isPlaying(button)) return stopPlaying();
    await this.loadAudio();
    if (!this.#buffer) return;
    const [start, end] = this.#waveform.bounds;
    const onTime = (seconds) => this.#waveform.showPosition(seconds);
    await play(this.#buffer, button, { start, end, onTime });
    if (!isPlaying(button)) this.#waveform.showPosition(null);
  }

  #beginTrim() {
    clearTimeout(this.#trimTimer);
    this.#isTrimming = true;
    this.#showDetails();
  }

  #endTrim() {
    clearTimeout(this.#trimTimer);
    this.#trimTimer = setTimeout(() => this.#saveTrim(), TRIM_DELAY_MILLISECONDS);
  }

  #saveTrim() {
    clearTimeout(this.#trimTimer);
    if (!this.#isTrimming) return;
    this.#isTrimming = false;
    const { trim } = this.#waveform;
    const inHundredths = (bounds) => String(bounds?.map((seconds) => seconds.toFixed(2)));
    if (inHundredths(trim) !== inHundredths(this.#clip.trim))
      this.#change({ trim }, "The trim is saved.");
  }

  #saveText() {
    const text = spaced(this.#part("textarea").value);
    if (text === spaced(this.#clip.text) || text === this.#sentText) return;
    this.#sentText = text;
    this.#change({ text }, "The text is saved.");
  }

  #toggleVerdict(verdict) {
    const messages = { keep: "Marked as fine.", leave_out: "Left out of training." };
    if (this.#clip.verdict === verdict) this.#change({ verdict: null }, "Taken back.");
    else this.#change({ verdict }, messages[verdict]);
  }

  #change(fields, message) {
    const send = () => {
      const { key, revision, text, trim, verdict } = this.#clip;
      return postJson(`review/clips/${key}`, { revision, text, trim, verdict, ...fields });
    };
    this.#save(send, message, fields.text, () => this.#change(fields, message));
  }

  #undo() {
    this.#saveTrim();
    const send = () =>
      postJson(`review/clips/${this.#clip.key}/undo`, { revision: this.#clip.revision });
    this.#save(send, "Undone.", undefined, () => this.#undo());
  }

  /** `sentText` is the text that the request saves, if it saves one. */
  #save(send, message, sentText, retry) {
    const notice = this.#part(".save-notice");
    this.#openSaves += 1;
    this.#saves = this.#saves.then(async () => {
      const textBefore = sentText ?? this.#clip.text;
      try {
        const saved = await send();
        // What the reviewer has typed since must not be replaced.
        this.#show(saved, spaced(this.#part("textarea").value) === textBefore);
        if (sentText !== undefined) this.#sentText = null;
        this.#hasFailed = false;
        if (this.#sentText === null || this.#openSaves > 1) notify(notice, "plain", message);
        this.#onSaved();
      } catch (error) {
        this.#hasFailed = true;
        if (error.status === 409) await this.#showConflict(error, sentText, retry);
        else this.#offerChoice("bad", [`Not saved. ${error.message}`], "Try again", retry);
      }
      this.#openSaves -= 1;
    });
  }

  #offerChoice(tone, lines, label, action) {
    const discarding = { label: "Drop my change", action: () => this.#discard() };
    notify(this.#part(".save-notice"), tone, lines, { label, action }, discarding);
  }

  async #showConflict(conflict, sentText, retry) {
    try {
      const [clip] = await getJson("review/clips", { key: this.#clip.key });
      this.#show(clip, true);
    } catch (error) {
      return this.#offerChoice("bad", [`Not saved. ${error.message}`], "Try again", retry);
    }
    this.#sentText = null;
    const lines = [`${conflict.message} It now shows that tab's version.`];
    if (sentText !== undefined) lines.push(`Your text was: ${sentText}`);
    const saveAnyway = () => {
      if (sentText !== undefined) this.#part("textarea").value = sentText;
      retry();
    };
    this.#offerChoice("warning", lines, "Save mine anyway", saveAnyway);
  }
}

function spaced(text) {
  return text.trim().split(/\s+/).join(" ");
}
