// The address says what to show: nothing for the start, #ID for a sheet, #ID/setup for its columns and classes.

import { call } from "./api.js";
import { showProblem } from "./dom.js";
import { Session } from "./session.js";
import { setupView } from "./setup.js";
import { startView } from "./start.js";
import { workspaceView } from "./workspace.js";

let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [id, step] = location.hash.slice(1).split("/");
  showProblem("");
  const sheet =
    id &&
    (await call("GET", `sheets/${encodeURIComponent(id)}`).catch((error) => showProblem(error.message)));

  let view;
  if (!sheet) view = await startView(signal);
  else if (step === "setup" || !sheet.text_columns.length || !sheet.classes.length) view = setupView(sheet);
  else view = workspaceView(new Session(sheet, await call("GET", `sheets/${id}/rows`), signal), signal);
  if (signal.aborted) return;
  document.title = sheet ? `${sheet.name} · PromptTrans` : "PromptTrans";
  document.getElementById("file-name").textContent = sheet ? sheet.name : "";
  document.querySelector("main").replaceChildren(view);
}

addEventListener("unhandledrejection", (event) => showProblem(event.reason.message));
addEventListener("hashchange", show);
show();
