// The words that the listener has mended, which this browser keeps.

import { byId, element } from "../shared/dom.js";

const ITEM = "voxloop pronunciations";

/** Each word with its respelling, or with its phones between slashes. */
export function pronunciations() {
  return JSON.parse(localStorage.getItem(ITEM) ?? "{}");
}

export function keepPronunciations(entries) {
  localStorage.setItem(ITEM, JSON.stringify(entries));
  showPronunciations();
}

export function showPronunciations() {
  const entries = Object.entries(pronunciations());
  byId("pronunciations").replaceChildren(...entries.map(rowOf));
  byId("dictionary").hidden = entries.length === 0;
  const link = byId("download-dictionary");
  URL.revokeObjectURL(link.href);
  // With its own header, no first entry can be taken for one.
  const lines = [["word", "pronunciation"], ...entries].map(
    (cells) => `${cells.map(quoted).join("|")}\n`,
  );
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
}

function rowOf([word, pronunciation]) {
  function remove() {
    const entries = pronunciations();
    delete entries[word];
    keepPronunciations(entries);
    byId("word").focus();
  }
  const button = element(
    "button",
    { type: "button", className: "quiet", onclick: remove },
    "Remove",
  );
  button.ariaLabel = `Remove ${word}`;
  return element(
    "li",
    {},
    element("span", {}, element("b", {}, word), ` → ${pronunciation}`),
    button,
  );
}

function quoted(cell) {
  return /["|#]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}
