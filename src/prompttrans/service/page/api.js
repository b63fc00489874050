// Calls to the server. A failure throws an Error that is fit to show, and is `passing` if a retry may help.

const dialog = document.getElementById("key-dialog");

async function askForKey() {
  if (!dialog.open) dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  sessionStorage.key = dialog.querySelector("input").value.replace(/[^!-~]/g, "");
}

async function send(method, path, body) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (sessionStorage.key) headers.Authorization = `Bearer ${sessionStorage.key}`;
  const response = await fetch(`/v1/${path}`, {
    method,
    headers,
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw Object.assign(new Error("Cannot reach the server. Is `prompttrans serve` running?"), {
      passing: true,
    });
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) return askForKey().then(() => send(method, path, body));
  const { detail } = await response.json().catch(() => ({ detail: `The server answered ${status}.` }));
  throw Object.assign(new Error(detail), { status, passing: status === 429 || status > 500 });
}

export async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

/** A plain link could not carry the API key. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await send("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
