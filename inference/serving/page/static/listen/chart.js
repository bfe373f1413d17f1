// A run's training and validation loss over its steps.

import { element } from "../shared/dom.js";

const SIZE = 1000; // of the drawing, which is stretched to its box

/** `curves` are { name, points }, and each point is [step, loss]. */
export function drawChart(figure, lossName, curves) {
  // An untrained model's loss is so high that it would flatten all the rest.
  const trained = curves.map(({ name, points }) => ({
    name,
    points: points.filter(([step]) => step > 0),
  }));
  const drawn = trained.filter(({ points }) => points.length > 1);
  figure.hidden = drawn.length === 0;
  if (figure.hidden) return;
  const points = drawn.flatMap((curve) => curve.points);
  const lastStep = Math.max(...points.map(([step]) => step));
  const lowest = Math.min(...points.map(([, loss]) => loss));
  const highest = Math.max(...points.map(([, loss]) => loss));
  const place = ([step, loss]) =>
    `${(SIZE * step) / lastStep},${SIZE * (0.97 - (0.94 * (loss - lowest)) / (highest - lowest || 1))}`;

  const plot = svgElement("svg", {
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: "none",
    role: "img",
  });
  plot.ariaLabel = drawn.map((curve) => described(curve, lossName)).join(" ");
  for (const curve of drawn) {
    plot.append(
      svgElement("polyline", { class: curve.name, points: curve.points.map(place).join(" ") }),
    );
  }
  const axis = (className, ...labels) =>
    element(
      "div",
      { className, ariaHidden: "true" },
      ...labels.map((label) => element("span", {}, label)),
    );
  const legend = drawn.map(({ name }) => element("span", { className: name }, name));
  figure.replaceChildren(
    element("figcaption", {}, element("b", {}, `Loss (${lossName}), lower is better`), ...legend),
    axis("losses", highest.toPrecision(3), lowest.toPrecision(3)),
    plot,
    axis("steps-axis", "0", `step ${lastStep.toLocaleString("en")}`),
  );
}

function described({ name, points }, lossName) {
  const [first, last] = [points[0], points.at(-1)].map(([, loss]) => loss.toPrecision(3));
  return `The ${name} ${lossName} loss went from ${first} to ${last}.`;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
