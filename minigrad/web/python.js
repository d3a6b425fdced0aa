// Downloading Python, and running it in a worker, so that the page answers while it computes.

const FOLDER = new URL("WAY_UP/python/", import.meta.url);
const STALLED_SECONDS = 30;

// Return a file's bytes. A host may give a file any type, or send a page of its own in its place.
export async function fetchFile(address, size, onBytes = () => {}) {
  const name = address.pathname.split("/").at(-1);
  const stopper = new AbortController();
  const chunks = [];
  let [timer, response] = [null, null];
  const heard = () => (clearTimeout(timer), (timer = setTimeout(() => stopper.abort(), STALLED_SECONDS * 1000)));
  try {
    heard();
    response = await fetch(address, { cache: "no-cache", signal: stopper.signal });
    for (let reader = response.body.getReader(), part; response.ok && !(part = await reader.read()).done; heard()) {
      chunks.push(part.value);
      onBytes(part.value.length);
    }
  } catch {
    throw new Error(`The download of ${name} broke off. Check your connection, and reload the page.`);
  } finally {
    clearTimeout(timer);
  }
  const blob = new Blob(chunks);
  if (response.ok && blob.size === (size ?? blob.size)) return blob;
  const cause = response.ok ? `sent ${blob.size} bytes of ${name}, and not ${size}` : `gave error ${response.status} for ${name}`;
  throw new Error(`The web host ${cause}. Reload the page. If that does not help, the whole site has to be uploaded again.`);
}

export async function fetchJson(address) {
  const text = await (await fetchFile(address)).text();
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`The web host sent something else in the place of ${address.pathname}. The whole site has to be uploaded again.`);
  }
}

// `onProgress` gets some words, and the share that is done. The result can start any number of workers.
export async function downloadPython(onProgress) {
  const sizes = Object.entries(await fetchJson(new URL("sizes.json", FOLDER)));
  const total = sizes.reduce((sum, [, size]) => sum + size, 0);
  let [loaded, hasFailed] = [0, false];
  const onBytes = (count) => {
    loaded += count;
    if (!hasFailed) onProgress(`Downloading Python: ${(loaded / 1e6).toFixed(1)} of ${(total / 1e6).toFixed(1)} MB`, loaded / total);
  };
  const downloads = sizes.map(async ([name, size]) => [name, await fetchFile(new URL(name, FOLDER), size, onBytes)]);
  const files = Object.fromEntries(await Promise.all(downloads).finally(() => (hasFailed = true)));
  onProgress("Starting Python…", 1);
  return (code, onEvent) => startWorker(files, code, onEvent);
}

// `code` gives a Python function from text to text. It may call `tell`, which reaches `onEvent`.
async function startWorker(files, code, onEvent) {
  const worker = new Worker(new URL("worker.js", FOLDER), { type: "module" });
  const ask = (message) =>
    new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => ("event" in data ? onEvent(data.event) : "answer" in data ? resolve(data.answer) : reject(new Error(data.failure)));
      worker.onerror = (error) => reject(new Error(error.message || "python/worker.js did not load. The whole site has to be uploaded again."));
      worker.postMessage(message);
    });
  await ask({ files, code }).catch((error) => {
    worker.terminate();
    throw error;
  });
  return { ask: (request) => ask({ request }), stop: () => worker.terminate() };
}
