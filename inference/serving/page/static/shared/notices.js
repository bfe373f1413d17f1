// Messages, in boxes that a screen reader announces.

import { element } from "./dom.js";

/**
 * `tone` is "plain", "good", "warning" or "bad". `lines` is a text or a list of them.
 * `remedy` is a button's { label, action }.
 */
export function notify(box, tone, lines, remedy = null) {
  const paragraphs = [lines].flat().map((line) => element("p", {}, line));
  const content = element("div", {}, ...paragraphs);
  if (!remedy && box.dataset.tone === tone && box.textContent === content.textContent) return;
  box.dataset.tone = tone;
  box.replaceChildren(content);
  if (remedy) {
    box.append(element("button", { type: "button", onclick: remedy.action }, remedy.label));
  }
}

export function notifyOfFailure(box, error, retry = null) {
  notify(box, "bad", error.message.split("\n"), retry && { label: "Try again", action: retry });
}

export function clearNotice(box) {
  delete box.dataset.tone;
  box.replaceChildren();
}
