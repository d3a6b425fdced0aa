// The whole page. `send` carries a request to Python, and returns its answer; both are JSON text.

const FRAME_MILLISECONDS = 40;

export async function mount(host, send, ownsAddress) {
  const page = String(Math.random());
  const ask = async (request) => JSON.parse(await send(JSON.stringify({ page, ...request })));
  const setup = await ask({ ask: "controls" });
  const defaults = Object.fromEntries(setup.controls.map((control) => [control.name, control.default]));

  // `wishes` is what the user has asked for since the last request went out.
  let wishes = {};
  let [frame, raceStep, isPlaying, isBusy, isGone, isRefused, problem] = [null, 0, true, false, false, false, ""];
  const app = { setup, settings: defaults, view: "network", speed: 10, sight: { shown: 0 }, race: null, redraw };

  app.look = (sight) => {
    Object.assign(app.sight, sight);
    wish({ look: true });
  };
  app.complain = (text) => {
    problem = text;
    redraw();
  };
  app.change = (changes, view = app.view) => {
    if (["layers", "data", "optimizer_b"].some((name) => name in changes)) app.sight = { shown: 0 };
    Object.assign(app, { view, settings: { ...app.settings, ...changes } });
    showSettings();
    if (ownsAddress) writeAddress();
    wish({ look: true });
  };

  const root = add(host, "div", { className: `minigrad-playground ${ownsAddress ? "whole" : ""}` });
  const bar = add(root, "nav");
  add(bar, "h1", { textContent: "minigrad" });
  const tabs = { network: "Train a network", function: "Race on a function" };
  const tabButtons = Object.entries(tabs).map(([view, text]) => button(bar, `${view}-view`, text, () => app.change({}, view)));
  const play = button(bar, "play", "Pause", () => {
    isPlaying = !isMoving();
    if (hasDiverged()) wishes.reset = true;
    if (app.view === "function" && raceStep === app.race?.steps) raceStep = 0;
    wish({});
  });
  button(bar, "step", "Step", () => pauseAnd({ steps: (wishes.steps ?? 0) + 1 }));
  button(bar, "reset", "Reset", () => (hasDiverged() ? pauseAnd : wish)({ reset: true, steps: 0 }));
  const counter = add(bar, "span", { className: "counter" });
  const backward = button(bar, "backward", "See this backward pass", () => pauseAnd({ open: "walkthrough" }));
  const why = button(bar, "trials", "Why is it stuck?", () => pauseAnd({ open: "trials" }));
  button(bar, "code", "Get the code", () => pauseAnd({ open: "code" }));
  const message = add(root, "p", { className: "message", role: "alert" });
  const main = add(root, "div", { className: "main" });
  const showSettings = settingsPanel(main, app);
  const views = { network: add(main, "div", { className: "network-view" }), function: add(main, "div", { className: "function-view" }) };
  const panels = [predictionsPanel, lossPanel, networkPanel, layersPanel, followPanel].map((make) => make(views.network, app));
  const showRace = surfacePanels(views.function, app);
  const dialog = dialogIn(root, (cure) => {
    isPlaying = true;
    app.change(cure);
  });
  if (setup.is_own) {
    add(root, "small", { textContent: "This trains a copy of your model. The trained one is .model, on what play() returns." });
  }

  function isMoving() {
    if (!isPlaying) return false;
    if (app.view === "function") return Boolean(app.race) && raceStep < app.race.steps;
    return Boolean(frame) && !isRefused && !hasDiverged();
  }

  function hasDiverged() {
    return app.view === "network" && Boolean(frame?.runs.every((run) => run.stopped));
  }

  function redraw() {
    const isNetwork = app.view === "network";
    Object.keys(tabs).forEach((view, i) => {
      tabButtons[i].ariaPressed = String(view === app.view);
      views[view].hidden = view !== app.view;
    });
    backward.hidden = why.hidden = !isNetwork;
    say(play, isMoving() ? "Pause" : "Play");
    const stops = isNetwork ? (frame?.runs ?? []).map((run) => run.stopped) : [];
    say(message, [problem, ...stops].filter(Boolean).join(" "));
    const step = isNetwork ? Math.max(0, ...(frame?.runs ?? []).map((run) => run.steps)) : raceStep;
    say(counter, `step ${step.toLocaleString("en")}`);
    if (isNetwork) panels.forEach((show) => show(frame));
    else showRace(app.race, raceStep);
  }

  function pauseAnd(more) {
    isPlaying = false;
    wish(more);
  }

  function wish(more) {
    Object.assign(wishes, more);
    redraw();
    if (!isBusy) work();
  }

  // One request is out at a time, so a slow host skips frames and never falls behind.
  async function work() {
    isBusy = true;
    while (!isGone && (Object.keys(wishes).length || isMoving())) {
      const pause = new Promise((resolve) => setTimeout(resolve, FRAME_MILLISECONDS));
      const wanted = wishes;
      wishes = {};
      try {
        await (wanted.open ? openDialog(wanted) : app.view === "network" ? train(wanted) : race(wanted));
      } catch (error) {
        [problem, isPlaying] = [error.message, false];
      }
      redraw();
      if (isMoving()) await pause;
    }
    isBusy = false;
  }

  async function openDialog({ open, ...rest }) {
    if (Object.keys(rest).length) await (app.view === "network" ? train(rest) : race(rest));
    if (open === "trials") dialog.waitForTrials();
    const request = ask({ ask: open, view: app.view, settings: app.settings, ...app.sight });
    const answer = await request.catch((error) => ({ error: error.message }));
    if (!answer.error) return dialog[open](answer);
    problem = answer.error;
    dialog.close();
  }

  async function train({ steps, reset, look }) {
    if (app.settings.data === "drawn" && !app.settings.points) return ([frame, problem] = [null, ""]);
    const count = steps ?? (isPlaying && !look ? app.speed : 0);
    const sight = { ...app.sight };
    const answer = await ask({ ask: "frame", settings: app.settings, steps: count, exactly: steps > 0, reset, ...sight });
    [isRefused, problem] = [Boolean(answer.error), answer.error ?? ""];
    if (!isRefused) frame = { ...answer, shown: sight.shown };
  }

  async function race({ steps, reset, look }) {
    if (look || !app.race) {
      const answer = await ask({ ask: "frame", view: "function", settings: app.settings });
      [app.race, problem] = answer.error ? [null, answer.error] : [answer, ""];
    }
    const moved = look || reset ? 0 : raceStep + (steps ?? 2);
    raceStep = Math.min(moved, app.race?.steps ?? 0);
  }

  function writeAddress() {
    const all = { view: app.view, ...app.settings };
    const changed = Object.entries(all).filter(([name, value]) => value !== { view: "network", ...defaults }[name]);
    clearTimeout(writeAddress.timer); // browsers limit how often the address may change
    writeAddress.timer = setTimeout(() => history.replaceState(null, "", `#${new URLSearchParams(changed)}`), 100);
  }

  function readAddress() {
    const given = new URLSearchParams(ownsAddress ? location.hash.slice(1) : "");
    const settings = Object.entries(defaults).map(([name, usual]) => [name, given.get(name) ?? usual]);
    app.change(Object.fromEntries(settings), given.get("view") === "function" ? "function" : "network");
  }

  if (ownsAddress) addEventListener("hashchange", readAddress);
  const resizing = new ResizeObserver(() => requestAnimationFrame(redraw));
  resizing.observe(root);
  readAddress();
  return () => {
    isGone = true;
    resizing.disconnect();
  };
}

// In a notebook, anywidget calls this, and the widget's own messages carry the requests.
export default {
  render({ model, el }) {
    let [id, resolve] = [null, null];
    model.on("msg:custom", (reply) => reply.id === id && resolve(reply.answer));
    const send = (request) =>
      new Promise((done) => {
        [id, resolve] = [String(Math.random()), done];
        model.send({ id, request });
      });
    // Or JupyterLab would take the keys.
    el.dataset.lmSuppressShortcuts = "true";
    el.onkeydown = (event) => event.stopPropagation();
    const waiting = add(el, "p", { textContent: "Waiting for the kernel. If it has restarted, run this cell again." });
    const mounted = mount(el, send, false).finally(() => waiting.remove());
    return () => mounted.then((unmount) => unmount());
  },
};
