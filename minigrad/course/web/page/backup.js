// Reminding the student to download their work, since a browser may erase what it stores.

import { store, stored } from "./storage.js";
import { checksum } from "./texts.js";

// `currentCode` returns the student's files. `onChange` is called when what the page should say may have changed.
export function openBackup(currentCode, onChange) {
  let [isPromised, hasAsked, hasEdited] = [false, false, false];
  const now = () => checksum(Object.entries(currentCode()).sort(([a], [b]) => a.localeCompare(b)).flat());
  const isDue = () => !isPromised && stored().downloaded?.checksum !== now();
  const hear = (answer) => ((isPromised = answer), onChange());
  navigator.storage?.persisted().then(hear);
  addEventListener("beforeunload", (event) => {
    if (!hasEdited || !isDue()) return;
    event.preventDefault();
    onChange(true);
  });

  return {
    isDue,
    noteEdit: () => (hasEdited = true),
    noteDownload: () => (store("downloaded", { time: Date.now(), checksum: now() }), onChange()),
    // Firefox asks the student, so this waits until there is work to keep.
    askToKeep() {
      if (!hasAsked) navigator.storage?.persist().then(hear);
      hasAsked = true;
    },
    inWords() {
      const { time } = stored().downloaded ?? {};
      const when = time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      return isPromised ? "" : time ? `Last downloaded ${when}` : "Never downloaded";
    },
  };
}
