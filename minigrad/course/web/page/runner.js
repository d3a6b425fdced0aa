// Running the student's code in Python, and getting Python back after an endless loop or a crash.

import { downloadPython } from "./python.js";

const CODE = "from minigrad.course.web.browser import answer; lambda request: answer(request, tell)";
const SLOWDOWN = 3; // Python is about this much slower in a browser, so the limits are longer
const LAST_PRINTED = 20000; // characters
const LONGEST_RUN = 600; // seconds

// `onStatus` gets words for what Python is doing, and while it downloads, the share that is done.
export function pythonRunner(onStatus) {
  let [onEvent, interrupt] = [() => {}, () => {}];
  const download = downloadPython(onStatus);
  const start = () => download.then((startWorker) => startWorker(CODE, (text) => onEvent(JSON.parse(text))));
  let python = start();

  // Return Python's answer, or {stopped} with the reason why there is none. `listen` gets each event, and
  // all that has been printed so far.
  async function ask(request, listen) {
    const worker = await Promise.race([python, new Promise((resolve) => (interrupt = () => resolve(null)))]);
    if (!worker) return { stopped: "by you" };
    let [timer, printed] = [null, ""];
    const outcome = await new Promise((resolve) => {
      interrupt = (stopped) => resolve({ stopped, printed });
      const allow = (seconds) => (clearTimeout(timer), (timer = setTimeout(interrupt, seconds * 1000, "timeout")));
      onEvent = (event) => {
        if (event.seconds) allow(SLOWDOWN * event.seconds);
        if (event.written) printed = (printed + event.written).slice(-LAST_PRINTED);
        listen(event, printed);
      };
      allow(LONGEST_RUN);
      worker.ask(JSON.stringify(request)).then((text) => resolve(JSON.parse(text)), () => interrupt("crash"));
    });
    clearTimeout(timer);
    onEvent = interrupt = () => {};
    if (outcome.stopped) {
      worker.stop();
      onStatus("Starting Python again…");
      python = start();
    }
    return outcome;
  }

  return {
    ready: () => python,
    stop: () => interrupt("by you"),
    run: (files, run, listen) => ask({ files, run }, listen),
    // A new worker takes over the events of one that was stopped, as in a terminal.
    async check(files, step, exercises, listen) {
      const events = [];
      let printed = "";
      const note = (event) => (event.part && events.push(event), listen(event));
      for (;;) {
        const count = events.length;
        const answer = await ask({ files, step, exercises, events }, note);
        printed = answer.printed || printed;
        if (!answer.stopped || answer.stopped === "by you" || events.length === count) return { ...answer, printed };
        events.push({ stopped: answer.stopped });
      }
    },
  };
}
