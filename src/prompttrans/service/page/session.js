// A sheet's rows, kept in step with the server: labels go out, and predictions come back.

import { call } from "./api.js";
import { showProblem } from "./dom.js";

// A correction may wait for one background request, so those stay small.
const BACKGROUND_ROWS = 16;
const BACKGROUND_CHARACTERS = 2500;
const RETRY_MS = 2000;

/** Rows with no prediction come last. */
export const leastSureFirst = (a, b) => sureness(a) - sureness(b);
const sureness = ({ answer }) => (answer?.prediction ? answer.confidence : answer ? 3 : 2);

export class Session {
  visible = []; // The view sets this, and these rows are refreshed first.
  report = null; // the accuracy estimate
  onChange = () => {};
  #version = 0; // of the saved labels
  #reportVersion = -1;
  #unsaved;
  #history = [];
  #running = new Map();
  #signal;

  constructor(sheet, { texts, predictions }, signal) {
    this.sheet = sheet;
    this.classes = sheet.classes;
    this.rows = texts.map((text, number) => ({ number, text, answer: predictions[number], version: 0 }));
    this.#signal = signal;
    this.#unsaved = new Map(JSON.parse(localStorage.getItem(this.#backupKey) ?? "[]"));
    this.#adopt(sheet);
  }

  get canPredict() {
    return new Set(this.rows.filter((row) => row.label && row.text).map((row) => row.label)).size > 1;
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  get isSaved() {
    return !this.#unsaved.size;
  }

  get isReportFresh() {
    return this.isSaved && this.#reportVersion === this.#version;
  }

  isStale = (row) => !row.label && (!row.answer || row.version < this.#version);

  label(row, label) {
    this.#history.push([row, row.label]);
    this.#set(row, label);
  }

  /** Returns the row that it changed. */
  undo() {
    const [row, label] = this.#history.pop();
    this.#set(row, label);
    return row;
  }

  /** Resolves once every label is saved and every prediction is fresh. */
  async sync() {
    await this.#repeat("save", () => this.#saveLabels());
    await this.#repeat("predict", () => this.#predictSome());
  }

  #set(row, label) {
    row.label = label;
    this.#unsaved.set(row.number, label);
    this.#backUp();
    this.sync();
  }

  // Labels wait in the browser until the server has them, so neither a reload nor an outage loses one.
  get #backupKey() {
    return `unsaved ${this.sheet.id}`;
  }

  #backUp() {
    if (this.isSaved) localStorage.removeItem(this.#backupKey);
    else localStorage.setItem(this.#backupKey, JSON.stringify([...this.#unsaved]));
  }

  #adopt(sheet) {
    this.sheet = sheet;
    this.classes = [...new Set([...sheet.classes, ...this.#unsaved.values()])].filter(Boolean);
    for (const row of this.rows) row.label = this.#unsaved.get(row.number) ?? sheet.labels[row.number] ?? "";
  }

  async #saveLabels() {
    if (this.isSaved) return false;
    const labels = [...this.#unsaved];
    const saved = await call("PATCH", `sheets/${this.sheet.id}`, { labels }).catch((error) => {
      if (error.status !== 422) throw error;
      showProblem(`That label was not saved. ${error.message}`);
      return this.sheet;
    });
    for (const [number, label] of labels)
      if (this.#unsaved.get(number) === label) this.#unsaved.delete(number);
    this.#backUp();
    this.#adopt(saved);
    this.#version++;
    return true;
  }

  async #predictSome() {
    if (!this.isSaved || !this.canPredict) return false;
    const version = this.#version;
    let rows = this.visible.filter(this.isStale);
    if (!rows.length) {
      this.#repeat("estimate", () => this.#estimate());
      rows = this.#backgroundRows();
    }
    if (!rows.length) return false;
    const { predictions } = await call("POST", `sheets/${this.sheet.id}/predict`, {
      rows: rows.map((row) => row.number),
    });
    rows.forEach((row, index) => Object.assign(row, { answer: predictions[index], version }));
    return true;
  }

  /** Rows never predicted come first, so that constant corrections cannot keep the end of the file empty. */
  #backgroundRows() {
    const stale = this.rows.filter(this.isStale);
    const unseen = stale.filter((row) => !row.answer);
    let characters = 0;
    return (unseen.length ? unseen : stale.sort(leastSureFirst))
      .slice(0, BACKGROUND_ROWS)
      .filter((row, index) => (characters += row.text.length) <= BACKGROUND_CHARACTERS || !index);
  }

  async #estimate() {
    if (this.#reportVersion === this.#version || !this.canPredict) return false;
    const version = this.#version;
    this.report = await call("GET", `tasks/${this.sheet.id}/check`);
    this.#reportVersion = version;
    return true;
  }

  /** Run `step` until it has nothing left to do, and never twice at once. */
  #repeat(name, step) {
    const run = async () => {
      for (let more = true, failed = false; more && !this.#signal.aborted;) {
        try {
          more = await step();
          if (failed) showProblem("");
          failed = false;
          if (more) this.onChange();
        } catch (error) {
          if (error.status === 422 && !this.canPredict) return; // A class was just emptied.
          if (!error.passing) throw error;
          failed = true;
          showProblem(`${error.message} Your labels are kept, and this page will keep trying.`);
          await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        }
      }
    };
    if (!this.#running.has(name))
      this.#running.set(
        name,
        run().finally(() => this.#running.delete(name)),
      );
    return this.#running.get(name);
  }
}
