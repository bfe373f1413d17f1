// Messages, in boxes that a screen reader announces.

import { element } from "./dom.js";

/**
 * `tone` is "plain", "good", "warning" or "bad". `lines` is a text or a list of them.
 * Each of the `remedies` is a button's { label, action }.
 */
export function notify(box, tone, lines, ...remedies) {
  const paragraphs = [lines].flat().map((line) => element("p", {}, line));
  const content = element("div", {}, ...paragraphs);
  const isSame = box.dataset.tone === tone && box.textContent === content.textContent;
  if (isSame && remedies.length === 0) return;
  box.dataset.tone = tone;
  box.replaceChildren(content);
  for (const remedy of remedies) {
    const onclick = () => {
      box.tabIndex = -1;
      box.focus(); // the button is about to go, and would take the keyboard's place with it
      remedy.action();
    };
    box.append(element("button", { type: "button", onclick }, remedy.label));
  }
}

export function notifyOfFailure(box, error, retry = null) {
  const remedies = retry ? [{ label: "Try again", action: retry }] : [];
  notify(box, "bad", error.message.split("\n"), ...remedies);
}

export function clearNotice(box) {
  delete box.dataset.tone;
  box.replaceChildren();
}
