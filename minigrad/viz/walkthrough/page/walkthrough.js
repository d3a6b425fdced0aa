// Moving from step to step, and from level to level.

const data = JSON.parse(byId("data").textContent);
const PHASES = { forward: "Forward", seed: "Turn around", backward: "Backward" };
const SECONDS_PER_STEP = 1.5;
const NOTEBOOK_BARS = 160; // pixels of a window's height that a notebook's menus and tabs take
const LEAST_ROOM = 520;
const [TOP] = data.levels;
let level = TOP;
let current = 0;
let timer = null;
let addressTimer = null;

function byId(id) {
  return document.getElementById(id);
}

// Text only ever enters the page through textContent, so a name cannot become markup.
function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function showRow({ heading, rule, note, terms, partial }, phase) {
  const row = add(byId("rows"), "section", "row");
  const header = add(row, "header");
  if (heading) add(header, "strong", "", heading);
  if (rule) add(header, "pre", "", rule);
  if (partial !== undefined && phase === "backward") add(header, "span", partial ? "partial" : "final", partial ? "more parts will arrive" : "final gradient");
  if (note) add(row, "p", "note", note);
  let line = add(row, "div", "terms");
  for (const { sign, caption, tile, role, marked } of terms) {
    if (role === "again") line = add(row, "div", "terms");
    const term = add(line, "div", "term");
    if (sign) add(term, "span", "sign", sign);
    const figure = add(term, "figure", role);
    add(figure, "figcaption", "", caption);
    drawNumbers(figure, data.tiles[tile], marked);
  }
}

// Scroll one pane, so that an element is in view. scrollIntoView() would also scroll a notebook.
// If the element is taller than the pane, show its end, which is where a row has its result.
function reveal(element, pane, covered = 0) {
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  const toTop = inner.top - outer.top - covered;
  const toBottom = inner.bottom - outer.bottom;
  pane.scrollTop += Math.max(Math.min(0, toTop), toBottom);
}

function revealRow(index) {
  const row = byId("rows").children[index];
  if (row) reveal(row, document.querySelector("main"), byId("parts").offsetHeight);
}

// Scroll a step that does not fit, and after that go on to the next, as a slide show does.
function turnPage(direction) {
  const main = document.querySelector("main");
  const view = main.getBoundingClientRect();
  const hasMore = direction > 0 ? byId("rows").getBoundingClientRect().bottom > view.bottom + 1 : main.scrollTop > 0;
  if (hasMore) main.scrollTop += direction * 0.8 * (view.height - byId("parts").offsetHeight);
  else move(direction > 0 ? "next" : "back");
}

// If a step's parts do not all fit, say which there are.
function listParts({ rows }) {
  const main = document.querySelector("main");
  main.scrollTop = 0;
  byId("parts").replaceChildren();
  const named = rows.flatMap((row, i) => (row.heading ? [[row.heading, i]] : []));
  if (named.length < 2 || byId("rows").getBoundingClientRect().bottom <= main.getBoundingClientRect().bottom) return;
  add(byId("parts"), "span", "", `This step has ${named.length} parts:`);
  for (const [heading, i] of named.slice(0, 8)) {
    add(byId("parts"), "button", "", heading).onclick = () => revealRow(i);
  }
}

function showPath() {
  byId("path").replaceChildren();
  levelsAround(level).forEach((around, i, all) => {
    const crumb = add(byId("path"), "button", "", around.name);
    crumb.disabled = around === level;
    crumb.onclick = () => jump(around, stepOf(around, all[i + 1].outer[1], isForward()));
  });
}

// Moving between steps

function isForward() {
  return level.steps[current].phase === "forward";
}

// A box's step in one of the passes. If no gradient reaches the box, it has only a forward step.
function stepOf({ steps }, id, forward) {
  const found = steps.findIndex((step) => step.node === id && step.phase === (forward ? "forward" : "backward"));
  return found < 0 ? steps.findIndex((step) => step.node === id) : found;
}

// Each of these returns the level and the step that a move leads to, or nothing if there is none.

function outOf(inner, forward) {
  return inner.outer && [data.levels[inner.outer[0]], stepOf(data.levels[inner.outer[0]], inner.outer[1], forward)];
}

// As in a debugger, stepping past the end of a call goes on in its caller.
function over(from, index, direction) {
  const { phase } = from.steps[index];
  const next = from.steps[index + direction];
  if (next && (from === TOP || next.phase === phase)) return [from, index + direction];
  const outside = outOf(from, phase === "forward");
  return outside && direction > 0 ? (over(...outside, 1) ?? outside) : outside;
}

function into() {
  const inner = data.levels[level.nodes[level.steps[current].node].into];
  return inner && [inner, Math.max(0, inner.steps.findIndex((step) => (step.phase === "forward") === isForward()))];
}

function turningPoint() {
  return [TOP, TOP.steps.findIndex((step) => step.phase === "seed")];
}

const MOVES = {
  first: () => (level !== TOP || current > 0) && [TOP, 0],
  last: () => [TOP, TOP.steps.length - 1],
  back: () => over(level, current, -1),
  next: () => over(level, current, 1),
  into,
  out: () => outOf(level, isForward()),
  flip: () => (MOVES.first() ? [level, stepOf(level, level.steps[current].node, !isForward())] : turningPoint()),
};

function move(name) {
  const target = MOVES[name]();
  if (target) jump(...target);
  return Boolean(target);
}

// A click on a box goes to its step, and a second click steps into it.
function chooseNode(id, forward = isForward() && level.nodes[id].role !== "parameter") {
  if (id === level.steps[current].node && move("into")) return;
  if (level.nodes[id].role === "result") return jump(level, stepOf(level, id, forward));
  const uses = (step) => (step.phase === "forward") === forward && step.rows.some((row) => row.edges?.includes(id));
  const found = forward ? level.steps.findIndex(uses) : level.steps.findLastIndex(uses);
  if (found < 0) return;
  jump(level, found);
  revealRow(level.steps[found].rows.findLastIndex((row) => row.to === id));
}

function writeAddress() {
  clearTimeout(addressTimer);
  const address = new URLSearchParams({ ...(level.key && { level: level.key }), step: current + 1 });
  try {
    history.replaceState(null, "", `#${address}`);
  } catch {
    // Safari refuses more than 100 changes in 10 seconds.
    addressTimer = setTimeout(writeAddress, 1000);
  }
}

function show(shown, index) {
  level = shown;
  current = Math.max(0, Math.min(level.steps.length - 1, index));
  const step = level.steps[current];
  document.body.className = step.phase;
  byId("phase").textContent = PHASES[step.phase];
  for (const part of ["title", "formula", "place", "code"]) byId(part).textContent = step[part];
  byId("position").textContent = `step ${current + 1} of ${level.steps.length}`;
  Object.assign(byId("slider"), { max: level.steps.length - 1, value: current });
  for (const name of BUTTONS) byId(name).disabled = !MOVES[name]();
  byId("flip").textContent = isForward() ? "See backward" : "See forward";
  byId("rows").replaceChildren();
  for (const row of step.rows) showRow(row, step.phase);
  showPath();
  showOutline();
  showGraph();
  listParts(step);
  if (window === top) writeAddress();
  if (!MOVES.next()) pause();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  if (!MOVES.next()) show(TOP, 0);
  timer = setInterval(() => show(...MOVES.next()), SECONDS_PER_STEP * 1000);
  byId("play").textContent = "Pause";
}

function jump(shown, index) {
  pause();
  show(shown, index);
}

const BUTTONS = ["first", "back", "next", "into", "out", "flip"];
// A key that returns false does what it usually does, which for the up and down arrows is to scroll.
const KEYS = {
  ArrowRight: () => void move("next"),
  ArrowLeft: () => void move("back"),
  ArrowDown: () => move("into"),
  ArrowUp: () => move("out"),
  Home: () => void move("first"),
  End: () => void move("last"),
  PageDown: () => turnPage(1),
  PageUp: () => turnPage(-1),
  b: () => void move("flip"),
  B: () => void move("flip"),
  "/": startSearch,
  " ": playOrPause,
  Escape: () => document.body.dataset.start && parent.postMessage("close", "*"),
};
document.onkeydown = (event) => {
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  if (!(event.key in KEYS) || pressesButton || event.altKey || event.metaKey || event.ctrlKey) return;
  if (KEYS[event.key]() !== false) event.preventDefault();
};
// A button that was clicked gives up the focus, or the space bar would press it again.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();
for (const name of BUTTONS) byId(name).onclick = () => move(name);
byId("play").onclick = playOrPause;
byId("slider").oninput = (event) => jump(level, Number(event.target.value));
byId("find").onclick = () => (byId("outline").hidden ? startSearch() : toggleOutline(false));
byId("search").oninput = showOutline;
byId("search").onkeydown = searchKey;

document.documentElement.classList.toggle("small", data.isSmall);
document.documentElement.classList.toggle("one-level", data.levels.length === 1);
if (data.levels.length > 1) byId("next").textContent = "Over →";
byId("outline").hidden = data.isSmall || matchMedia("(max-width: 700px)").matches;
if (data.fault) {
  byId("fault").hidden = false;
  byId("fault").textContent = `${data.fault.sentence} Go there.`;
  byId("fault").onclick = () => {
    const home = data.levels[data.fault.level];
    jump(home, 0);
    chooseNode(home.fault, data.fault.isForward);
  };
}
window.onhashchange = () => {
  const address = new URLSearchParams(location.hash.slice(1));
  jump(data.levels.find(({ key }) => key === address.get("level")) ?? TOP, (parseInt(address.get("step")) || 1) - 1);
};
// In a notebook, the frame grows as the steps need, up to what the window can show at once.
// It never shrinks, because that would move the notebook under the reader.
if ("inline" in document.body.dataset && window.frameElement) {
  const { style } = document.body;
  style.height = "auto";
  style.setProperty("--room", `${Math.max(LEAST_ROOM, parent.innerHeight - NOTEBOOK_BARS)}px`);
  new ResizeObserver(() => {
    style.minHeight = `${document.body.offsetHeight}px`;
    frameElement.style.height = `${document.body.offsetHeight + 2}px`;
  }).observe(document.body);
}
// The playground opens the page where the backward pass starts.
if (document.body.dataset.start) jump(TOP, TOP.steps.findIndex((step) => step.phase === document.body.dataset.start));
else window.onhashchange();
new ResizeObserver(showGraph).observe(byId("stage"));
