// Drawing one level's boxes and arrows, and what the steps so far have found in them.

const SMALLEST_ZOOM = 0.8; // below which the boxes' text is hard to read
const SIZES = [
  { width: 132, height: 62, across: 30, down: 10, lines: 3, font: 12 },
  { width: 104, height: 48, across: 18, down: 7, lines: 3, font: 11 },
  { width: 70, height: 22, across: 14, down: 5, lines: 1, font: 11 }, // for names alone
];
const ruler = document.createElement("canvas").getContext("2d");
let drawn = {}; // the level on the page, its layout and its elements

function addSvg(parent, tag, attributes) {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return child;
}

function drawEdge(pieces, parent) {
  const group = addSvg(parent, "g", {});
  const bend = ([x1, y1], [x2, y2]) => `C${(x1 + x2) / 2},${y1} ${x1 + (x2 - x1) * 0.2},${y2} ${x2},${y2}`;
  const curves = pieces.map((stops) => `M${stops[0]}${stops.slice(1).map((stop, i) => bend(stops[i], stop)).join("")}`);
  addSvg(group, "path", { d: curves.join("") });
  const scale = drawn.size.across / 30 + 0.1;
  addSvg(group, "polygon", { class: "head", points: "1,0 -9,-5 -9,5", transform: `translate(${pieces.at(-1).at(-1)}) scale(${scale})` });
  addSvg(group, "polygon", { class: "tail", points: "-1,0 9,-5 9,5", transform: `translate(${pieces[0][0]}) scale(${scale})` });
  return group;
}

function put(element, [x, y]) {
  const { width, height } = drawn.size;
  const sides = { left: x - width / 2, top: y - height / 2, width, height };
  for (const [side, pixels] of Object.entries(sides)) element.style[side] = `${pixels}px`;
}

function drawNode({ role, title, into }, id) {
  const element = add(byId("graph"), "div", `node ${role}`);
  add(add(element, "div", /[._\d]/.test(title) ? "name" : "name words"), "bdi", "", title);
  add(element, "div", "value");
  add(element, "div", "gradient");
  element.classList.toggle("level", into !== undefined);
  element.classList.toggle("fault", id === level.fault);
  element.onclick = () => chooseNode(id);
  return element;
}

// Use the largest boxes at which the whole level is in view.
function layOut(room, tallest) {
  if (data.isSmall) return place(level.nodes, SIZES[0], Infinity);
  const choices = level.nodes.length > 24 ? SIZES : SIZES.slice(0, 2);
  const layouts = choices.map((size) => place(level.nodes, size, room));
  return layouts.find(({ whole }) => whole[1] <= tallest) ?? layouts.at(-1);
}

function drawLevel() {
  const viewport = byId("viewport");
  const room = [viewport.offsetWidth - 34, parseFloat(getComputedStyle(viewport).maxHeight) - 18];
  if (drawn.level === level && `${drawn.room}` === `${room}`) return;
  drawn = { level, room, ...layOut(...room) };
  const graph = byId("graph");
  const svg = byId("edges");
  graph.replaceChildren(svg);
  svg.replaceChildren();
  graph.style.fontSize = `${drawn.size.font}px`;
  graph.style.lineHeight = `${(drawn.size.height - (drawn.size.lines > 1 ? 8 : 4)) / drawn.size.lines}px`;
  graph.classList.toggle("names-only", drawn.size.lines === 1);
  drawn.arrows = drawn.edges.map(({ pieces }) => drawEdge(pieces, svg));
  drawn.marks.forEach((ends, i) => {
    for (const [end, [x, y]] of ends.entries()) addSvg(svg, "text", { x: x + (end ? -7 : 7), y: y + 3 }).textContent = i + 1;
  });
  drawn.extra = addSvg(svg, "g", { class: "near" });
  drawn.boxes = level.nodes.map(drawNode);
}

// A number is made smaller if need be, and never cut short.
function write(line, text) {
  if (line.textContent === text) return;
  ruler.font = `${drawn.size.font}px Arial, sans-serif`;
  const share = (drawn.size.width - 14) / ruler.measureText(text).width;
  line.textContent = text;
  line.style.fontSize = share < 1 ? `${drawn.size.font * share}px` : "";
}

// Bring a step's boxes into view. If they lie too far apart for that, show only them, side by side.
function frame(active, others) {
  const viewport = byId("viewport");
  const graph = byId("graph");
  const { width, height } = drawn.size;
  const arrange = (centres, whole) => {
    Object.assign(graph.style, { width: `${whole[0]}px`, height: `${whole[1]}px`, zoom: 1 });
    drawn.boxes.forEach((element, id) => {
      element.hidden = !centres[id];
      if (centres[id]) put(element, centres[id]);
    });
    const spans = [0, 1].map((axis) => [active, ...others].map((id) => centres[id][axis]));
    const ends = spans.map((span) => [Math.min(...span), Math.max(...span)]);
    const room = [viewport.clientWidth, viewport.clientHeight];
    const fit = Math.min(1, ...ends.map(([low, high], axis) => room[axis] / (high - low + [width, height][axis] + 16)));
    const zoom = Math.max(SMALLEST_ZOOM, fit);
    graph.style.zoom = zoom;
    viewport.scrollTo(...ends.map(([low, high], axis) => ((low + high) / 2) * zoom + 8 - room[axis] / 2));
    return fit >= SMALLEST_ZOOM;
  };
  const link = (centres, id, end) => {
    const [x1, y1] = centres[id];
    const [x2, y2] = centres[active];
    drawEdge([[[x1 + width / 2, y1], [x2 - width / 2, y2 + end]]], drawn.extra).classList.add("active");
  };
  drawn.extra.replaceChildren();
  const fits = arrange(drawn.centres, drawn.whole) || others.length > MOST_ROUTED;
  graph.classList.toggle("close-up", !fits);
  if (fits) {
    const routed = new Set(drawn.edges.filter((edge) => edge.to === active).map((edge) => edge.from));
    return others.filter((id) => !routed.has(id)).forEach((id) => link(drawn.centres, id, 0));
  }
  const column = Math.max(1, others.length) * (height + 6);
  const whole = [2 * width + 50, Math.max(column, viewport.clientHeight - 17)]; // so the page does not jump
  const centres = { [active]: [whole[0] - width / 2, whole[1] / 2] };
  others.forEach((id, i) => {
    centres[id] = [width / 2, (whole[1] - column) / 2 + (i + 0.5) * (height + 6)];
    link(centres, id, ((i + 0.5) / others.length - 0.5) * height * 0.7);
  });
  arrange(centres, whole);
}

function showGraph() {
  drawLevel();
  const step = level.steps[current];
  const computed = new Set();
  const gradients = new Map(); // for each box, the latest row that left it a gradient
  for (const past of level.steps.slice(0, current + 1)) {
    computed.add(past.node);
    if (past.phase === "backward") gradients.set(past.node, { gradient: level.nodes[past.node].gradient });
    for (const row of past.rows) if (row.to !== null && "gradient" in row) gradients.set(row.to, row);
  }
  const touched = new Set(step.rows.flatMap((row) => row.edges ?? []).filter((id) => id !== null && id !== step.node));
  frame(step.node, [...touched]);
  level.nodes.forEach((node, id) => {
    const box = drawn.boxes[id];
    const known = node.role !== "result" || computed.has(id);
    const row = gradients.get(id);
    const [name, value, gradient] = box.children;
    write(value, known ? data.tiles[node.value].brief : "");
    write(gradient, Number.isInteger(row?.gradient) ? `${row.partial ? "so far" : "grad"} ${data.tiles[row.gradient].size}` : "");
    box.title = [name, value, gradient].map((line) => line.textContent).join("\n");
    box.classList.toggle("waiting", !known);
    box.classList.toggle("active", id === step.node);
    box.classList.toggle("touched", touched.has(id));
  });
  drawn.edges.forEach((edge, i) => drawn.arrows[i].classList.toggle("active", edge.to === step.node && touched.has(edge.from)));
}
