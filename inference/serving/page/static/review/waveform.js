// A clip's waveform, with a handle at each end that trims it.

const MIN_SECONDS = 0.1; // that a trim keeps
const STEP_SECONDS = 0.01;
const BARS = 240;

export class Waveform {
  #box;
  #start;
  #end;
  #seconds = 0;

  /** `onMove` is called while a handle moves, and `onRelease` when it is let go. */
  constructor(box, onMove, onRelease) {
    this.#box = box;
    this.#start = box.querySelector(".start");
    this.#end = box.querySelector(".end");
    box.addEventListener("input", ({ target }) => {
      this.#keepHandlesApart(target);
      this.#showCuts();
      onMove();
    });
    // A handle that is let go where it began sends no "change".
    for (const type of ["change", "pointerup", "focusout"]) box.addEventListener(type, onRelease);
  }

  /** The [start, end] that is kept, in seconds. */
  get bounds() {
    return [this.#start.valueAsNumber, Math.min(this.#end.valueAsNumber, this.#seconds)];
  }

  /** The `bounds`, or null if they hold the whole clip. */
  get trim() {
    const [start, end] = this.bounds;
    return start > 0 || end < this.#seconds ? [start, end] : null;
  }

  set trim(bounds) {
    [this.#start.value, this.#end.value] = bounds ?? [0, this.#end.max];
    this.#showCuts();
  }

  draw(buffer) {
    this.#seconds = buffer.duration;
    for (const handle of [this.#start, this.#end]) {
      handle.max = (Math.ceil(buffer.duration / STEP_SECONDS) * STEP_SECONDS).toFixed(2);
      handle.disabled = false;
    }
    const canvas = this.#box.querySelector("canvas");
    const pen = canvas.getContext("2d");
    const barWidth = canvas.width / BARS;
    pen.fillStyle = "#2a9d94"; // which shows on the light and on the dark background
    peaksOf(buffer.getChannelData(0)).forEach((peak, bar) => {
      // The root makes quiet sounds visible, such as the breath that is to be trimmed off.
      const height = Math.max(2, Math.sqrt(peak) * canvas.height);
      pen.fillRect(bar * barWidth, (canvas.height - height) / 2, 0.7 * barWidth, height);
    });
  }

  /** `seconds` is null when nothing plays. */
  showPosition(seconds) {
    this.#box.querySelector(".playhead").hidden = seconds === null;
    this.#box.style.setProperty("--position", Math.min(1, seconds / this.#seconds));
  }

  #keepHandlesApart(moved) {
    const [start, end] = this.bounds;
    const gap = MIN_SECONDS + STEP_SECONDS;
    if (end - start < gap) moved.value = moved === this.#start ? end - gap : start + gap;
  }

  #showCuts() {
    const [start, end] = this.bounds;
    this.#box.style.setProperty("--start", start / this.#seconds);
    this.#box.style.setProperty("--end", end / this.#seconds);
    this.#start.ariaValueText = `${start.toFixed(2)} seconds`;
    this.#end.ariaValueText = `${end.toFixed(2)} seconds`;
  }
}

function peaksOf(samples) {
  const peaks = new Float32Array(BARS);
  for (let index = 0; index < samples.length; index++) {
    const bar = Math.floor((index * BARS) / samples.length);
    peaks[bar] = Math.max(peaks[bar], Math.abs(samples[index]));
  }
  return peaks;
}
