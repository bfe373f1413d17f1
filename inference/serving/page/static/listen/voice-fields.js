// The fields that choose a voice, and those of its speaker, style and language if it has several.

import { element, setOptions } from "../shared/dom.js";

export class VoiceFields {
  #voices = [];
  #selects = {};

  /** `titles` are those of the fields to offer beside the voice: Speaker, Style or Language. */
  constructor(box, titles, onChange = () => {}) {
    for (const title of ["Voice", ...titles]) {
      this.#selects[title] = element("select");
      box.append(element("label", {}, element("span", {}, title), this.#selects[title]));
    }
    this.#selects.Voice.addEventListener("change", () => {
      this.#showChoicesOfVoice();
      onChange();
    });
  }

  /** The server's description of the chosen voice. */
  get voice() {
    return this.#voices[this.#selects.Voice.selectedIndex];
  }

  /** The voice as a request names it. */
  get name() {
    return { model: this.voice.model, step: this.voice.step, speaker: this.chosen("Speaker") };
  }

  chosen(title) {
    return this.#selects[title].value || null;
  }

  offer(voices, preferred = voices[0]) {
    this.#voices = voices;
    const options = voices.map((voice) => [titleOf(voice), titleOf(voice)]);
    setOptions(this.#selects.Voice, options, titleOf(preferred));
    this.#showChoicesOfVoice();
  }

  #showChoicesOfVoice() {
    const { speakers, default_speaker, styles, languages } = this.voice;
    const named = (names) => names.map((name) => [name, name]);
    this.#offerChoices("Speaker", named(speakers), speakers.length, default_speaker);
    this.#offerChoices("Style", [["", "The usual"], ...named(styles)], styles.length);
    this.#offerChoices("Language", [["", "The usual"], ...named(languages)], languages.length);
  }

  #offerChoices(title, options, count, preferred = "") {
    const select = this.#selects[title];
    if (!select) return;
    setOptions(select, options, preferred);
    select.parentElement.hidden = count < 2;
  }
}

function titleOf({ model, step }) {
  return step === null ? model : `${model}, step ${step.toLocaleString("en")}`;
}
