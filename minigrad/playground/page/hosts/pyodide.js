import { mount } from "./playground.js";

// Python runs in a worker, so the controls answer while it computes.
const worker = new Worker("worker.js", { type: "module" });
const loading = document.getElementById("loading");
loading.textContent = "Starting Python in your browser. The first visit fetches about 18 MB…";

// The page has one request out at a time.
const send = (request) =>
  new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data.failure ? reject(new Error(data.failure)) : resolve(data));
    worker.onerror = () => reject(new Error("A file is missing, or this browser is too old."));
    worker.postMessage(request);
  });

mount(document.body, send).then(
  () => loading.remove(),
  (error) => (loading.textContent = `Python could not start. ${error.message}`),
);
