// The tab's address, history and storage, for a page that has a tab to itself.

function tabAddress() {
  const read = () => new URLSearchParams(location.hash.slice(1));
  const store = (change) => {
    try {
      return change(sessionStorage);
    } catch {} // without storage, a reload starts a new run
  };
  // A reload keeps the tab's name, so that it finds its run again. A duplicate of the tab gets a copy of
  // the storage while the name is still in use, and takes a new one.
  const page = store((storage) => (storage.page = (!storage.inUse && storage.page) || Math.random())) ?? Math.random();
  const claim = () => store((storage) => (storage.inUse = "yes"));
  claim();
  addEventListener("pageshow", claim);
  addEventListener("pagehide", () => store((storage) => delete storage.inUse));
  let [wanted, timer] = [null, null];
  history.replaceState(null, "");

  // An open dialog has an entry of its own in the history, which must keep the address that is under it.
  function flush() {
    clearTimeout(timer);
    timer = history.state?.dialog ? setTimeout(flush, 100) : null;
    if (!timer && wanted !== null && wanted !== read().toString()) history.replaceState(null, "", `#${wanted}`);
  }

  return {
    page: String(page),
    read,
    kept: store((storage) => JSON.parse(storage.run)),
    // What only the page knows, such as its speed, is noted as it goes away.
    left: store((storage) => JSON.parse(storage.left)),
    onLeave: (state) => addEventListener("pagehide", () => store((storage) => (storage.left = JSON.stringify({ ...state(), hash: location.hash })))),
    keep: (run) => store((storage) => (storage.run = JSON.stringify(run))),
    onChange: (follow) => addEventListener("hashchange", (event) => follow(new URLSearchParams(new URL(event.newURL).hash.slice(1)))),
    write(settings, defaults) {
      const text = String(new URLSearchParams(Object.entries(settings).filter(([name, value]) => value !== defaults[name])));
      if (text !== wanted) timer ??= setTimeout(flush, 100); // browsers limit how often the address may change
      wanted = text;
    },
    // The Back button then closes the dialog, and does not leave the page.
    guard(dialog) {
      addEventListener("popstate", () => (dialog.open ? dialog.close() : history.state?.dialog && history.back()));
      dialog.addEventListener("close", () => !dialog.open && history.state?.dialog && history.back());
    },
    opened() {
      flush();
      if (!history.state?.dialog) history.pushState({ dialog: true }, "");
    },
  };
}
