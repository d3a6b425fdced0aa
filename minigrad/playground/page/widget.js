// In a notebook, anywidget calls this, and the widget's own messages carry the requests.

const SILENCE =
  "The kernel does not answer. If another cell is running, wait for it. If the kernel has restarted, this run has ended: run the cell again.";

export default {
  render({ model, el }) {
    let [id, resolve, page] = [null, null, null];
    // Every view of the widget gets every reply, and so they all show the same run.
    const receive = (reply) => (reply.id === id ? resolve(reply.answer) : page?.overhear(reply.answer));
    model.on("msg:custom", receive);
    const send = (request) =>
      new Promise((done) => {
        [id, resolve] = [String(Math.random()), done];
        try {
          model.send({ id, request });
        } catch {} // the kernel has gone, and the page says so when no reply comes
      });

    // JupyterLab would take the arrow keys and the letters. It may keep Ctrl+S, to save.
    const isSave = (event) => (event.ctrlKey || event.metaKey) && event.key === "s";
    const guard = (event) => el.toggleAttribute("data-lm-suppress-shortcuts", !isSave(event));
    addEventListener("keydown", guard, true);
    el.onkeydown = (event) => isSave(event) || event.stopPropagation();

    const waiting = add(el, "p", { textContent: "Waiting for the kernel. If it has restarted, run this cell again." });
    const mounted = mount(el, send, { ownsTab: false, silence: SILENCE }).finally(() => waiting.remove());
    mounted.then((result) => (page = result));
    return () => {
      removeEventListener("keydown", guard, true);
      model.off("msg:custom", receive);
      mounted.then(({ unmount }) => unmount());
    };
  },
};
