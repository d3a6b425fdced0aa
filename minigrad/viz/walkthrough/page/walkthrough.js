// The graph, and moving from step to step.

const { nodes, edges, steps, tiles, size, box, fault } = JSON.parse(byId("data").textContent);
const PHASES = { forward: "Forward", seed: "Turn around", backward: "Backward" };
const SECONDS_PER_STEP = 1.5;
const SMALLEST_ZOOM = 0.8; // below which the boxes' text is hard to read
let current = 0;
let timer = null;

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

function addSvg(parent, tag, attributes) {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return child;
}

// The graph

function drawEdge({ points }, parent = byId("edges")) {
  const at = [];
  for (let i = 0; i < points.length; i += 2) at.push([points[i], points[i + 1]]);
  const group = addSvg(parent, "g", {});
  addSvg(group, "path", { d: `M${at[0]}C${at.slice(1).join(" ")}` });
  for (const [name, tip, from] of [["head", at.at(-1), at.at(-2)], ["tail", at[0], at[1]]]) {
    const angle = (Math.atan2(tip[1] - from[1], tip[0] - from[0]) * 180) / Math.PI;
    const transform = `translate(${tip}) rotate(${angle})`;
    addSvg(group, "polygon", { class: name, points: "1,0 -10,-5 -10,5", transform });
  }
  return group;
}

function put(element, [x, y]) {
  const place = { left: x - box[0] / 2, top: y - box[1] / 2, width: box[0], height: box[1] };
  for (const [side, pixels] of Object.entries(place)) element.style[side] = `${pixels}px`;
}

function drawNode({ role, title }, id) {
  const element = add(byId("graph"), "div", `node ${role}`);
  add(element, "div", "name", title);
  add(element, "div", "value");
  add(element, "div", "gradient");
  element.classList.toggle("fault", id === fault?.node);
  element.onclick = () => jumpToNode(id, steps[current].phase === "forward" && role !== "parameter");
  return element;
}

function jumpToNode(id, isForward) {
  const uses = (step) => step.rows.some((row) => row.edges?.includes(id));
  const matches = (step) =>
    step.phase === (isForward ? "forward" : "backward") && (nodes[id].role === "result" ? step.node === id : uses(step));
  const found = isForward ? steps.findIndex(matches) : steps.findLastIndex(matches);
  if (found < 0) return;
  jump(found);
  byId("rows").children[steps[found].rows.findLastIndex((row) => row.to === id)]?.scrollIntoView({ block: "nearest" });
}

// A number is made smaller if need be, and never cut short.
function write(line, text) {
  if (line.textContent === text || !line.clientWidth) return;
  line.textContent = text;
  line.style.fontSize = "";
  if (line.scrollWidth > line.clientWidth) line.style.fontSize = `${(11.5 * line.clientWidth) / line.scrollWidth}px`;
}

// Bring a step's boxes into view. If they lie too far apart for that, show only them, side by side.
function frame(active, others) {
  const [viewport, graph] = [byId("viewport"), byId("graph")];
  const layOut = (centres, [width, height]) => {
    Object.assign(graph.style, { width: `${width}px`, height: `${height}px`, zoom: 1 });
    nodeElements.forEach((element, id) => (element.hidden = !centres[id]) || put(element, centres[id]));
    const spans = [0, 1].map((axis) => [active, ...others].map((id) => centres[id][axis]));
    const ends = spans.map((span) => [Math.min(...span), Math.max(...span)]);
    const room = [viewport.clientWidth, viewport.clientHeight];
    const fit = Math.min(1, ...ends.map(([low, high], axis) => room[axis] / (high - low + box[axis] + 16)));
    const zoom = (graph.style.zoom = Math.max(SMALLEST_ZOOM, fit));
    viewport.scrollTo(...ends.map(([low, high], axis) => ((low + high) / 2) * zoom + 8 - room[axis] / 2));
    return fit >= SMALLEST_ZOOM;
  };
  closeUp.replaceChildren();
  const fits = layOut(nodes.map(({ at }) => at), size);
  graph.classList.toggle("close-up", !fits);
  if (fits) return;
  const column = Math.max(1, others.length) * (box[1] + 6);
  const [width, height] = [2 * box[0] + 50, Math.max(column, viewport.clientHeight - 17)]; // so the page does not jump
  const centres = { [active]: [width - box[0] / 2, height / 2] };
  others.forEach((id, i) => {
    const [y, end] = [(height - column) / 2 + (i + 0.5) * (box[1] + 6), height / 2 + ((i + 0.5) / others.length - 0.5) * box[1] * 0.7];
    centres[id] = [box[0] / 2, y];
    drawEdge({ points: [box[0], y, box[0] + 25, y, box[0] + 25, end, box[0] + 50, end] }, closeUp).classList.add("active");
  });
  layOut(centres, [width, height]);
}

function showGraph(step) {
  const computed = new Set();
  const gradients = new Map();
  for (const past of steps.slice(0, current + 1)) {
    computed.add(past.node);
    for (const row of past.rows) if ("to" in row) gradients.set(row.to, row);
  }
  const touched = step.rows.flatMap((row) => row.edges ?? []);
  frame(step.node, [...new Set(touched)]);
  nodes.forEach((node, id) => {
    const known = node.role !== "result" || computed.has(id);
    const row = gradients.get(id);
    const [name, value, gradient] = nodeElements[id].children;
    write(value, known ? tiles[node.value].brief : "");
    write(gradient, row ? `${row.partial ? "so far" : "grad"} ${tiles[row.gradient].size}` : "");
    nodeElements[id].title = [name, value, gradient].map((line) => line.textContent).join("\n");
    nodeElements[id].classList.toggle("waiting", !known);
    nodeElements[id].classList.toggle("active", id === step.node);
    nodeElements[id].classList.toggle("touched", touched.includes(id));
  });
  edges.forEach((edge, i) => {
    edgeElements[i].classList.toggle("active", edge.to === step.node && touched.includes(edge.from));
  });
}

function showRow({ heading, rule, note, terms, partial }) {
  const row = add(byId("rows"), "section", "row");
  const header = add(row, "header");
  if (heading) add(header, "strong", "", heading);
  if (rule) add(header, "pre", "", rule);
  if (rule) add(header, "span", partial ? "partial" : "final", partial ? "more parts will arrive" : "final gradient");
  if (note) add(row, "p", "note", note);
  let line = add(row, "div", "terms");
  for (const { sign, caption, tile, role, marked } of terms) {
    if (role === "again") line = add(row, "div", "terms");
    const term = add(line, "div", "term");
    if (sign) add(term, "span", "sign", sign);
    const figure = add(term, "figure", role);
    add(figure, "figcaption", "", caption);
    drawNumbers(figure, tiles[tile], marked);
  }
}

// If a step's parts do not all fit, say which there are.
function listParts({ rows }) {
  const main = document.querySelector("main");
  main.scrollTop = 0;
  byId("parts").replaceChildren();
  const named = rows.filter((row) => row.rule);
  if (named.length < 2 || byId("rows").getBoundingClientRect().bottom <= main.getBoundingClientRect().bottom) return;
  add(byId("parts"), "span", "", `This step has ${named.length} parts:`);
  named.slice(0, 8).forEach((row, i) => {
    add(byId("parts"), "button", "", row.heading).onclick = () => byId("rows").children[i].scrollIntoView({ block: "start" });
  });
}

// Moving between steps

function show(index) {
  current = Math.max(0, Math.min(steps.length - 1, index));
  const step = steps[current];
  document.body.className = step.phase;
  byId("phase").textContent = PHASES[step.phase];
  for (const part of ["title", "formula", "place", "code"]) byId(part).textContent = step[part];
  byId("position").textContent = `step ${current + 1} of ${steps.length}`;
  byId("slider").value = current;
  byId("first").disabled = byId("back").disabled = current === 0;
  byId("next").disabled = current === steps.length - 1;
  byId("rows").replaceChildren();
  step.rows.forEach(showRow);
  showGraph(step);
  listParts(step);
  if (window === top) history.replaceState(null, "", `#step=${current + 1}`);
  if (current === steps.length - 1) pause();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  if (current === steps.length - 1) show(0);
  timer = setInterval(() => show(current + 1), SECONDS_PER_STEP * 1000);
  byId("play").textContent = "Pause";
}

function jump(index) {
  pause();
  show(index);
}

const KEYS = {
  ArrowRight: () => jump(current + 1),
  ArrowLeft: () => jump(current - 1),
  Home: () => jump(0),
  End: () => jump(steps.length - 1),
  " ": playOrPause,
  Escape: () => document.body.dataset.start && parent.postMessage("close", "*"),
};
document.onkeydown = (event) => {
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  if (event.key in KEYS && !pressesButton && !event.altKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
};
// A button that was clicked gives up the focus, or the space bar would press it again.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();
byId("first").onclick = KEYS.Home;
byId("back").onclick = KEYS.ArrowLeft;
byId("next").onclick = KEYS.ArrowRight;
byId("play").onclick = playOrPause;
byId("slider").max = steps.length - 1;
byId("slider").oninput = (event) => jump(Number(event.target.value));

const closeUp = addSvg(byId("edges"), "g", { class: "near" });
const edgeElements = edges.map((edge) => drawEdge(edge));
const nodeElements = nodes.map(drawNode);
if (fault) {
  byId("fault").hidden = false;
  byId("fault").textContent = `${fault.sentence} Go there.`;
  byId("fault").onclick = () => jumpToNode(fault.node, !fault.label.endsWith("gradient"));
}
window.onhashchange = () => jump((Number(location.hash.match(/^#step=(\d+)$/)?.[1]) || 1) - 1);
new ResizeObserver(() => showGraph(steps[current])).observe(document.documentElement);
// In a notebook, the frame is as tall as the step needs.
if ("inline" in document.body.dataset && window.frameElement) {
  document.body.style.height = "auto";
  new ResizeObserver(() => (frameElement.style.height = `${document.body.offsetHeight + 2}px`)).observe(document.body);
}
// The playground opens the page where the backward pass starts.
if (document.body.dataset.start) jump(steps.findIndex((step) => step.phase === document.body.dataset.start));
else window.onhashchange();
