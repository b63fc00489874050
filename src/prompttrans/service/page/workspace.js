// The rows, the one being labelled, and the keys.

import { clone, colour, count, fill, percent, write } from "./dom.js";
import { leastSureFirst } from "./session.js";
import { sidebar } from "./sidebar.js";

const PAGE_ROWS = 10;
const KEYED_CLASSES = 9;

export function workspaceView(session, signal) {
  const view = clone("workspace");
  const find = (selector) => view.querySelector(selector);
  const [card, search, other] = [".current", "[type=search]", ".other"].map(find);
  const filter = { list: "review", className: null };
  const drawSidebar = sidebar(find("aside"), session, filter, () => select(0, null));
  let listed = [];
  // Other rows sort around the current one. It keeps its place, so a key never lands on a row not yet read.
  let current = null;
  let place = 0;

  function select(newPlace, row = listed[newPlace]) {
    [place, current] = [newPlace, row];
    draw();
    session.sync();
  }

  function move(steps) {
    select(Math.max(0, Math.min(place + steps, listed.length - 1)));
    focusCard();
  }

  function label(name) {
    if (!current) return;
    session.label(current, name);
    const stays = filter.list === "labelled" && name && !filter.className;
    select(stays && listed[place + 1] ? place + 1 : place, listed[place + 1] ?? null);
    focusCard();
  }

  function undo() {
    if (!session.canUndo) return;
    const row = session.undo();
    filter.list = row.label ? "labelled" : "review";
    select(place, row);
    focusCard();
  }

  function focusCard() {
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "nearest" });
  }

  function listRows() {
    const words = search.value.trim().toLowerCase();
    const rows = session.rows.filter(
      (row) =>
        row !== current &&
        Boolean(row.label) === (filter.list === "labelled") &&
        (!filter.className || (row.label || row.answer?.prediction) === filter.className) &&
        (!words || row.text.toLowerCase().includes(words)),
    );
    if (filter.list === "review") rows.sort(leastSureFirst);
    place = Math.max(0, Math.min(place, rows.length - (current ? 0 : 1)));
    if (current) rows.splice(place, 0, current);
    current = rows[place];
    return rows;
  }

  function draw() {
    listed = listRows();
    const predicting = session.canPredict;
    const first = place - (place % PAGE_ROWS);
    session.visible = listed.slice(first, first + PAGE_ROWS);
    const drawRows = (selector, from, to) =>
      fill(find(selector), "row", listed.slice(from, to), (element, row, index) => {
        drawRow(element, row, predicting);
        element.onclick = () => move(from + index - place);
      });
    drawRows(".before", first, place);
    drawRows(".after", place + 1, first + PAGE_ROWS);
    card.hidden = !current;
    if (current) drawCard(predicting ? current.answer : null);
    drawFrame(first, predicting);
    drawSidebar();
  }

  function drawRow(element, row, predicting) {
    const answer = predicting && !row.label ? row.answer : null;
    const name = row.label || answer?.prediction;
    write(element, ".text", row.text || "(empty)");
    const tag = write(element, ".tag", name || answer?.note.split(":")[0] || "");
    tag.classList.toggle("none", !name);
    colour(element, session.classes.indexOf(name));
    write(element, ".sure span", row.label ? "✓" : name ? percent(answer.confidence) : "");
    element.style.setProperty("--share", name && answer ? answer.confidence : 0);
    element.classList.toggle("predicted", Boolean(name && answer));
    element.classList.toggle("stale", session.isStale(row));
  }

  function drawCard(answer) {
    if (current.label) answer = null;
    write(card, ".place", `Row ${(current.number + 1).toLocaleString("en")}`);
    write(card, ".text", current.text || "(empty)");
    write(card, ".note", answer?.note ?? "");
    card.classList.toggle("stale", session.isStale(current));
    const shares = new Map(Object.entries(answer?.probabilities ?? {}));
    const chosen = current.label || answer?.prediction;
    const offered = session.classes.filter(
      (name, index) => index < KEYED_CLASSES || name === chosen || shares.has(name),
    );
    fill(find(".buttons"), "choice", offered, (button, name) => {
      const index = session.classes.indexOf(name);
      colour(button, index);
      write(button, "kbd", index < KEYED_CLASSES ? `${index + 1}` : "");
      write(button, ".name", name);
      write(button, ".share", shares.has(name) ? percent(shares.get(name)) : "");
      button.classList.toggle("chosen", name === chosen);
      button.onclick = () => label(name);
    });
    find(".clear").hidden = !current.label;
  }

  function drawFrame(first, predicting) {
    const labelled = session.rows.filter((row) => row.label).length;
    for (const tab of view.querySelectorAll("[data-list]")) {
      write(
        tab,
        "span",
        (tab.dataset.list === "labelled" ? labelled : session.rows.length - labelled).toLocaleString("en"),
      );
      tab.ariaPressed = tab.dataset.list === filter.list;
    }
    let order = predicting ? "Least sure first" : "Label rows of two classes, and predictions begin";
    if (filter.list === "labelled") order = "Your examples";
    write(view, ".order", filter.className ? `${order} · only ${filter.className}` : order);
    const stale = predicting ? session.rows.filter(session.isStale).length : 0;
    const status = !session.isSaved
      ? "Saving"
      : stale
        ? `Updating ${count(stale, "row")}`
        : predicting
          ? "Up to date"
          : "";
    write(view, ".status", status).ariaBusy = !session.isSaved || stale > 0;
    const empty = filter.list === "labelled" ? "No row is labelled yet." : "Every row is labelled.";
    write(view, ".nothing", current ? "" : search.value || filter.className ? "No row matches." : empty);
    write(
      view,
      ".pager span",
      current
        ? `${first + 1}–${first + session.visible.length} of ${listed.length.toLocaleString("en")}`
        : "",
    );
    find("[data-step='-1']").disabled = !first;
    find("[data-step='1']").disabled = first + PAGE_ROWS >= listed.length;
    find(".undo").disabled = !session.canUndo;
  }

  const turnPage = (pages) => move(pages * PAGE_ROWS - (place % PAGE_ROWS));
  const keys = {
    ArrowDown: () => move(1),
    j: () => move(1),
    ArrowUp: () => move(-1),
    k: () => move(-1),
    Enter: () =>
      !current?.label &&
      session.canPredict &&
      current?.answer?.prediction &&
      label(current.answer.prediction),
    Backspace: () => current?.label && label(""),
    u: undo,
    c: () => other.focus(),
    "/": () => search.focus(),
  };

  function onKey(event) {
    const { key, target } = event;
    if (
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.isComposing ||
      target.closest("dialog, select")
    )
      return;
    if (target.matches("input")) {
      if (key === "Enter" && target === other && other.value.trim()) label(other.value.trim());
      if (key === "Enter" || key === "Escape") focusCard();
      return;
    }
    if (key === "Enter" && target.matches("button, a")) return;
    const name = /^[1-9]$/.test(key) && session.classes[key - 1];
    const action = name ? () => label(name) : (keys[key] ?? keys[key.toLowerCase()]);
    if (!action) return;
    event.preventDefault();
    // A held key may move through the rows, but must not label them.
    if (!event.repeat || !(name || key === "Enter" || key === "Backspace")) action();
  }

  addEventListener("keydown", onKey, { signal });
  for (const tab of view.querySelectorAll("[data-list]")) {
    tab.onclick = () => {
      filter.list = tab.dataset.list;
      select(0, null);
      card.focus({ preventScroll: true });
    };
  }
  for (const button of view.querySelectorAll("[data-step]"))
    button.onclick = () => turnPage(Number(button.dataset.step));
  search.oninput = () => select(0, null);
  other.onfocus = () =>
    find("datalist").replaceChildren(...session.classes.map((name) => new Option(name, name)));
  other.onblur = () => (other.value = "");
  find(".undo").onclick = undo;
  find(".clear").onclick = () => label("");
  session.onChange = draw;
  select(0, null);
  return view;
}
