// Choosing a file: a new one, or one from before.

import { call } from "./api.js";
import { clone, count, fill, write } from "./dom.js";

export async function startView(signal) {
  const view = clone("start");
  const drop = view.querySelector(".drop");
  const input = view.querySelector("input");
  const invitation = drop.querySelector("strong").textContent;

  async function upload(file) {
    if (!file) return;
    write(drop, "strong", `Reading ${file.name}…`);
    try {
      location.hash = (await call("POST", `sheets?name=${encodeURIComponent(file.name)}`, file)).id;
    } finally {
      write(drop, "strong", invitation);
      input.value = "";
    }
  }

  async function listFiles() {
    const { sheets } = await call("GET", "sheets");
    view.querySelector(".recent").hidden = !sheets.length;
    fill(view.querySelector("ul"), "recent-file", sheets, (item, sheet) => {
      write(item, "a", sheet.name).href = `#${sheet.id}`;
      write(item, ".hint", `${count(sheet.label_count, "label")} · ${count(sheet.row_count, "row")}`);
      item.querySelector("button").onclick = async () => {
        if (!confirm(`Delete ${sheet.name} and its ${count(sheet.label_count, "label")} from the server?`))
          return;
        await call("DELETE", `sheets/${sheet.id}`);
        await listFiles();
      };
    });
  }

  function onDrag(event) {
    event.preventDefault();
    drop.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") upload(event.dataTransfer.files[0]);
  }

  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  input.onchange = () => upload(input.files[0]);
  await listFiles();
  return view;
}
