// Choosing the columns and naming the classes.

import { call } from "./api.js";
import { clone, colour, count, fill, make, showProblem, write } from "./dom.js";

export function setupView(sheet) {
  const form = clone("setup");
  const { added, labelsFrom, describe } = form.elements;
  const columns = sheet.columns.map((column) => column.name);
  const chosen = new Set(sheet.text_columns);
  const labelled = Object.entries(sheet.labels);
  let classes = sheet.classes.map((name) => ({ name, was: name }));

  function drawColumns() {
    fill(form.querySelector("thead tr"), "column-choice", columns, (cell, column) => {
      write(cell, "span", column);
      const box = cell.querySelector("input");
      box.checked = chosen.has(column);
      box.onchange = () => {
        chosen[box.checked ? "add" : "delete"](column);
        drawColumns();
      };
    });
    const lines = sheet.columns[0].first_cells.map(() => make("tr"));
    for (const { name, first_cells } of sheet.columns) {
      first_cells.forEach((text, row) =>
        lines[row].appendChild(make("td", text)).classList.toggle("chosen", chosen.has(name)),
      );
    }
    form.querySelector("tbody").replaceChildren(...lines);
  }

  function drawClasses() {
    fill(form.querySelector(".class-names"), "class-name", classes, (item, entry, index) => {
      colour(item, index);
      const input = item.querySelector("input");
      input.value = entry.name;
      input.oninput = () => (entry.name = input.value);
      item.querySelector("button").onclick = () => {
        const lost = labelled.filter(([, label]) => label === entry.was).length;
        if (lost && !confirm(`Remove ${entry.name} and its ${count(lost, "label")}?`)) return;
        classes = classes.filter((other) => other !== entry);
        drawClasses();
      };
    });
  }

  function addClass() {
    const name = added.value.trim();
    if (name && !classes.some((entry) => entry.name === name)) classes.push({ name });
    added.value = "";
    drawClasses();
  }

  added.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !added.value.trim()) return;
    event.preventDefault();
    addClass();
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    addClass();
    if (!chosen.size) return showProblem("Tick the column that holds the text.");
    if (chosen.has(labelsFrom.value))
      return showProblem("A column cannot hold both the text and the labels.");
    if (classes.length < 2 && !labelsFrom.value) return showProblem("Name at least two classes.");
    const renamed = new Map(classes.map(({ was, name }) => [was, name]));
    const saved = await call("PATCH", `sheets/${sheet.id}`, {
      text_columns: columns.filter((column) => chosen.has(column)),
      classes: classes.map(({ name }) => name),
      describe: describe.value,
      labels_from: labelsFrom.value || null,
      labels: labelled
        .filter(([, label]) => renamed.get(label) !== label)
        .map(([row, label]) => [Number(row), renamed.get(label) ?? ""]),
    });
    if (!saved.classes.length) return showProblem("That column holds no labels. Name at least two classes.");
    history.replaceState(null, "", `#${sheet.id}`);
    dispatchEvent(new HashChangeEvent("hashchange"));
  };

  for (const column of columns) {
    labelsFrom.add(
      new Option(column, column, false, !classes.length && column.trim().toLowerCase() === "label"),
    );
  }
  describe.value = sheet.describe;
  drawColumns();
  drawClasses();
  return form;
}
