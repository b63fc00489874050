// Elements come from the templates in index.html, and users' text enters only through textContent.

export const clone = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

/** Unchanged text is left alone, so that a selection survives and a screen reader does not repeat it. */
export function write(parent, selector, text) {
  const element = parent.querySelector(selector);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** Give `parent` one child for each item. Children are reused, so a redraw loses no focus and no click. */
export function fill(parent, template, items, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, index) =>
    draw(parent.children[index] ?? parent.appendChild(clone(template)), item, index),
  );
}

const HUES = [265, 150, 55, 350, 205, 305, 100, 25, 178, 235];

export const colour = (element, classIndex) =>
  element.style.setProperty("--hue", HUES[classIndex % HUES.length]);

const problem = document.getElementById("problem");
problem.querySelector("button").onclick = () => showProblem("");

export function showProblem(message) {
  write(problem, "span", message);
  problem.hidden = !message;
}
