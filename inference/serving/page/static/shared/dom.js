// Builds and reads the page. Users' text only ever becomes text nodes, never markup.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves a text alone that has not changed, so that a screen reader does not read it again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export function setAvailable(button, isAvailable) {
  button.ariaDisabled = isAvailable ? null : "true";
}

export function onPress(button, action) {
  button.addEventListener("click", () => {
    if (button.ariaDisabled !== "true") action();
  });
}

/** Lets single keys press the buttons of a visible `area`. `buttons` maps each key to one. */
export function bindKeys(area, buttons) {
  document.addEventListener("keydown", (event) => {
    const button = buttons[event.key.toLowerCase()];
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    const isTyping = event.target.closest("input, textarea, select");
    const pressesAnother = event.key === " " && event.target.closest("button, summary");
    if (!button || !area.offsetParent || isModified || isTyping || pressesAnother) return;
    event.preventDefault();
    if (!event.repeat) button.click();
  });
}

/** Replaces the choices of a `<select>`, and keeps the chosen one. `options` are [value, label]. */
export function setOptions(select, options, preferred = null) {
  const shown = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(shown) === JSON.stringify(options)) return;
  const wanted = [select.value, preferred].find((value) =>
    options.some(([offered]) => offered === value),
  );
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  if (wanted !== undefined) select.value = wanted;
}

export function showCommand(box, command) {
  const code = element("code", {}, command);
  const button = element("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page without TLS has no clipboard
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  box.replaceChildren(code, button);
}

export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
