// The whole page. `send` carries a request to Python, and returns its answer; both are JSON text.
// Python holds the run and its settings. The page holds only what it has not sent yet.

const FRAME_MILLISECONDS = 40;
const PATIENCE_MILLISECONDS = 3000;

// `ownsTab` is false in a notebook. `silence` is what to say when Python does not answer.
export async function mount(host, send, { ownsTab = true, silence = "Python is taking long to answer." } = {}) {
  const address = ownsTab ? tabAddress() : null;
  const ask = async (request) => JSON.parse(await send(JSON.stringify({ page: address?.page, ...request })));
  const setup = await ask({ ask: "controls" });
  const defaults = Object.fromEntries(setup.controls.map((control) => [control.name, control.default]));

  // What the user has asked for since the last request went out, and the settings that Python has not taken yet.
  let [wishes, unsent] = [{}, {}];
  let [frame, raceStep, problem, notice] = [null, 0, "", ""];
  let [isPlaying, isBusy, isGone, isRefused, isSilent] = [true, false, false, false, false];
  const app = { setup, settings: { ...defaults }, view: "network", speed: address?.left?.speed ?? 10, race: null, redraw, look: wish };

  app.complain = (text) => {
    problem = text;
    redraw();
  };
  app.change = (changes, more = {}) => {
    unsent = { ...unsent, ...changes };
    adopt(changes);
    wish({ look: true, ...more });
  };

  const root = add(host, "div", { className: `minigrad-playground ${ownsTab ? "whole" : ""}` });
  const bar = add(root, "nav");
  const [tabBar, transport, actions] = ["tabs", "transport", "actions"].map((className) => add(bar, "div", { className }));
  add(tabBar, "h1", { textContent: "minigrad" });
  const tabs = { network: "Train a network", function: "Race on a function" };
  const tabButtons = Object.entries(tabs).map(([view, text]) =>
    button(tabBar, `${view}-view`, text, () => ((app.view = view), app.change({}, { playing: isPlaying }))),
  );
  const play = button(transport, "play", "Pause", () => {
    if (app.view === "function" && raceStep === app.race?.steps && !isMoving()) return wish({ playing: true, reset: true });
    wish({ playing: !isMoving(), ...(hasDiverged() && { reset: true }) });
  });
  button(transport, "step", "Step", () => wish({ playing: false, steps: (wishes.steps ?? 0) + 1 }));
  button(transport, "reset", "Reset", () => wish({ reset: true, steps: 0, ...(hasDiverged() && { playing: false }) }));
  const counter = add(transport, "span", { className: "counter" });
  const undo = button(actions, "undo", "", () => ((unsent = {}), wish({ undo: true, playing: false })));
  const opener = (name, text, open) => button(actions, name, text, () => wish({ playing: false, open }));
  const networkButtons = [opener("backward", "See this backward pass", "walkthrough"), opener("trials", "Why is it stuck?", "trials")];
  opener("code", "Get the code", "code");
  const message = add(root, "p", { className: "message", role: "alert" });
  const main = add(root, "div", { className: "main" });
  const showSettings = settingsPanel(main, app);
  const views = { network: add(main, "div", { className: "network-view" }), function: add(main, "div", { className: "function-view" }) };
  const panels = [predictionsPanel, lossPanel, networkPanel, layersPanel, followPanel].map((make) => make(views.network, app));
  const showRace = surfacePanels(views.function, app);
  const dialog = dialogIn(root, address, (cure, reset) => app.change(cure, { playing: true, reset }));
  if (setup.is_own) {
    add(root, "small", { textContent: "This trains a copy of your model. The trained one is .model, on what play() returns." });
  }

  function isMoving() {
    if (!isPlaying) return false;
    if (app.view === "function") return Boolean(app.race) && raceStep < app.race.steps;
    return Boolean(frame) && !isRefused && !isBlank() && !hasDiverged();
  }

  function isBlank() {
    return app.settings.data === "drawn" && !app.settings.points;
  }

  function hasDiverged() {
    return app.view === "network" && !isBlank() && Boolean(frame?.runs.every((run) => run.stopped));
  }

  function redraw() {
    const [isNetwork, shown] = [app.view === "network", isBlank() ? null : frame];
    Object.keys(tabs).forEach((view, i) => {
      tabButtons[i].ariaPressed = String(view === app.view);
      views[view].hidden = view !== app.view;
    });
    for (const element of networkButtons) Object.assign(element, { hidden: !isNetwork, disabled: !shown });
    // It keeps its room, or the toolbar could wrap and move the drawing square under the pointer.
    undo.hidden = !isNetwork;
    undo.style.visibility = shown?.undo ? "" : "hidden";
    say(undo, `Undo: back to step ${count(shown?.undo ?? 0)}`);
    say(play, isSilent ? "Waiting" : isMoving() ? "Pause" : "Play");
    const ofRuns = isNetwork ? [...(shown?.runs ?? []).map((run) => run.stopped), ...setup.warnings] : [];
    say(message, [isSilent && silence, problem, notice, ...ofRuns].filter(Boolean).join(" "));
    say(counter, `step ${count(isNetwork ? (shown?.steps ?? 0) : raceStep)}`);
    if (isNetwork) panels.forEach((show) => show(shown));
    else showRace(app.race, raceStep);
  }

  function adopt(settings) {
    const changed = Object.keys(settings).filter((name) => settings[name] !== app.settings[name]);
    Object.assign(app.settings, settings);
    showSettings(changed);
    address?.write({ view: app.view, ...app.settings }, { view: "network", ...defaults });
  }

  // Take a frame from Python, whichever view asked for it.
  function show(answer) {
    frame = answer;
    if (app.view === "network" && !("playing" in wishes)) isPlaying = answer.is_playing;
    const settings = Object.entries(answer.history.at(-1)[1]).filter(([name]) => name in defaults);
    adopt({ ...Object.fromEntries(settings), ...unsent });
    address?.keep({ history: answer.history, steps: answer.steps, isPlaying });
  }

  function wish(more) {
    Object.assign(wishes, more);
    isPlaying = more.playing ?? isPlaying;
    redraw();
    if (!isBusy) work();
  }

  // One request is out at a time, so a slow host skips frames and never falls behind.
  async function work() {
    isBusy = true;
    while (!isGone && (Object.keys(wishes).length || isMoving())) {
      const pause = new Promise((resolve) => setTimeout(resolve, FRAME_MILLISECONDS));
      const { open, ...wanted } = wishes;
      wishes = {};
      try {
        await (app.view === "network" ? train(wanted) : race(wanted));
        if (open && !problem) await openDialog(open);
      } catch (error) {
        [problem, isPlaying] = [error.message, false];
      }
      redraw();
      if (isMoving()) await pause;
    }
    isBusy = false;
  }

  async function openDialog(open) {
    if (open === "trials") dialog.waitForTrials();
    const request = ask({ ask: open, ...(app.view === "network" ? { has_run: true } : { view: app.view, settings: app.settings }) });
    const answer = await request.catch((error) => ({ error: error.message }));
    if (answer.is_lost) return wish({ open });
    if (!answer.error) return dialog[open](answer);
    problem = answer.error;
    dialog.close();
  }

  async function askForFrame(request) {
    const timer = setTimeout(() => ((isSilent = true), redraw()), PATIENCE_MILLISECONDS);
    return ask({ ask: "frame", ...request }).finally(() => {
      clearTimeout(timer);
      isSilent = false;
    });
  }

  async function train({ steps, look, lost, ...rest }) {
    if (isBlank() && !rest.undo) return (problem = "");
    if (lost) await remake(lost);
    const settings = unsent;
    const request = { settings, steps: steps ?? (isPlaying && !look ? app.speed : 0), exactly: steps > 0, ...rest };
    let answer = await askForFrame({ ...request, has_run: Boolean(frame) });
    const wasLost = answer.is_lost;
    if (wasLost) {
      await remake(frame);
      answer = await askForFrame({ playing: isPlaying, ...request });
    }
    [isRefused, problem] = [Boolean(answer.error), answer.error ?? ""];
    if (wasLost && rest.undo) problem ||= "Python had lost the earlier runs, so there is nothing to undo.";
    if (isRefused) return;
    unsent = Object.fromEntries(Object.entries(unsent).filter(([name, text]) => settings[name] !== text));
    show(answer);
  }

  // A run depends only on its settings, so one that Python has lost can be taken again, step by step.
  async function remake({ history, steps: goal }) {
    const isWanted = () => !(isGone || wishes.reset);
    for (const [i, [, settings]] of history.entries()) {
      const end = history[i + 1]?.[0] ?? goal;
      let answer = await askForFrame({ settings, reset: i === 0, playing: isPlaying });
      while (!answer.error && answer.steps < end && !answer.runs.every((run) => run.stopped) && isWanted()) {
        [frame, notice] = [answer, `Python does not have this run, so it is being made again, up to step ${count(goal)}. Reset stops that.`];
        redraw();
        notice = "";
        answer = await askForFrame({ steps: end - answer.steps, exactly: true });
      }
    }
  }

  async function race({ steps, reset, look, at }) {
    if (look || !app.race) {
      const answer = await askForFrame({ view: "function", settings: app.settings });
      problem = answer.error ?? "";
      if (problem) return; // the last race stays
      app.race = { ...answer, heights: answer.heights.map((height) => height ?? NaN) };
    }
    const moved = at ?? (look || reset ? 0 : raceStep + (steps ?? (isPlaying ? 2 : 0)));
    raceStep = Math.min(moved, app.race?.steps ?? 0);
  }

  // A link starts its own set-up, unless it only names `run`, which this tab was showing. Tell whether it does.
  function follow(link, run = frame) {
    app.view = link.get("view") === "function" ? "function" : "network";
    const settings = Object.entries(defaults).map(([name, usual]) => [name, link.get(name) ?? usual]);
    const running = run?.history.at(-1)[1];
    const isSame = running && settings.every(([name, text]) => (running[name] ?? text) === text);
    const changes = settings.filter(([name]) => !(isSame && frame && name in running)); // another tab may have changed those
    app.change(Object.fromEntries(changes), isSame ? {} : { reset: true, playing: true });
    return isSame;
  }

  const resizing = new ResizeObserver(() => requestAnimationFrame(redraw));
  resizing.observe(root);
  showSettings(Object.keys(defaults));
  isBusy = true;
  const first = await askForFrame({ has_run: true });
  if (first.runs) show(first);
  if (address) {
    const [link, lost] = [address.read(), first.is_lost && address.kept];
    // With a bare address, a second tab joins the run of the user's own model.
    if ((link.size || !(first.runs && setup.is_own)) && follow(link, address.kept ?? frame) && lost) wish({ lost, playing: lost.isPlaying });
    if (app.view === "function" && address.left?.hash === location.hash) wish({ at: address.left.raceStep, playing: address.left.isPlaying });
    address.onLeave(() => ({ speed: app.speed, raceStep, isPlaying }));
    address.onChange(follow);
  }
  isBusy = false;
  wish({ look: true });

  return {
    overhear(text) {
      const answer = JSON.parse(text);
      if (answer.runs) show(answer), redraw();
      if (isMoving() && !isBusy) work();
    },
    unmount() {
      isGone = true;
      resizing.disconnect();
    },
  };
}
