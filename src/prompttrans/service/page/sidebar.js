// The accuracy estimate, the class counts and the downloads.

import { download } from "./api.js";
import { colour, count, fill, percent, write } from "./dom.js";

/** Returns the function that redraws it. A click on a class sets `filter.className`. */
export function sidebar(aside, session, filter, onFilter) {
  const find = (selector) => aside.querySelector(selector);
  const { id, name } = session.sheet;
  const [, stem, extension] = name.replace(/\.gz$/i, "").match(/^(.*?)(?:\.(\w+))?$/s);
  const format = find("select");
  let isDownloading = false;

  function drawAccuracy(report) {
    const panel = find(".accuracy");
    const measured = report?.accuracy != null;
    panel.classList.toggle("measured", measured);
    panel.classList.toggle("stale", !session.isReportFresh);
    write(panel, "strong", measured ? percent(report.accuracy) : "–");
    write(panel, ".range", measured ? `likely ${report.interval.map(percent).join(" to ")}` : "");
    if (!measured) return write(panel, ".basis", "Label two rows of a class to get an estimate.");
    const [low, high] = report.interval;
    for (const [key, share] of Object.entries({ low, high, share: report.accuracy }))
      panel.style.setProperty(`--${key}`, share);
    write(
      panel,
      ".basis",
      `Balanced, from ${count(report.tested, "held-out label")}. It reads low if you label only hard rows.`,
    );
  }

  function drawCounts(predicting, report) {
    const counts = new Map(session.classes.map((name) => [name, { labelled: 0, predicted: 0 }]));
    for (const { label, answer } of session.rows) {
      const entry = counts.get(label || (predicting && answer?.prediction));
      if (entry) entry[label ? "labelled" : "predicted"]++;
    }
    const most = Math.max(1, ...[...counts.values()].map(({ labelled, predicted }) => labelled + predicted));
    const weak = new Set(report?.classes.filter((score) => score.weak).map((score) => score.label));
    fill(find(".bars"), "bar", [...counts], (bar, [name, { labelled, predicted }], index) => {
      colour(bar, index);
      write(bar, ".name", name);
      const advice = !labelled && predicting ? "needs a label · " : weak.has(name) ? "needs more · " : "";
      write(bar, ".count", `${advice}${labelled.toLocaleString("en")} + ${predicted.toLocaleString("en")}`);
      bar.style.setProperty("--labelled", labelled / most);
      bar.style.setProperty("--predicted", predicted / most);
      bar.ariaPressed = filter.className === name;
      bar.onclick = () => {
        filter.className = filter.className === name ? null : name;
        onFilter();
      };
    });
  }

  function draw() {
    const predicting = session.canPredict;
    drawAccuracy(predicting ? session.report : null);
    drawCounts(predicting, predicting ? session.report : null);
    write(aside, ".result", isDownloading ? "Finishing the rows…" : "Labelled file").disabled =
      !predicting || isDownloading;
    find(".task").disabled = !predicting || !session.isSaved;
  }

  find(".result").onclick = async () => {
    isDownloading = true;
    draw();
    try {
      await session.sync();
      await download(`sheets/${id}/result?format=${format.value}`, `${stem}-labelled.${format.value}`);
    } finally {
      isDownloading = false;
      draw();
    }
  };
  find(".task").onclick = () => download(`tasks/${id}/file`, `${stem}.task`);
  find(".edit").href = `#${id}/setup`;
  for (const option of format.options) if (option.value === extension?.toLowerCase()) option.selected = true;
  return draw;
}
