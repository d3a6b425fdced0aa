// Placing a level's boxes in columns, which wrap into rows like text if they are too many.

const MOST_ROUTED = 8; // arrows into one box. If it has more, they show only on its own steps.
const MOST_LANES = 5000;
const MARGIN = 22; // for the marks at which an arrow leaves one row and enters the next

// Keep the first result where it wishes to be, and push the others clear of each other.
function spread(slots, { height, down }) {
  slots.sort((a, b) => a.y - b.y || b.isBox - a.isBox || b.isResult - a.isResult);
  const first = Math.max(0, slots.findIndex((slot) => slot.isBox && slot.isResult));
  const room = (a, b) => down + (height / 2) * (a.isBox + b.isBox);
  for (let i = first + 1; i < slots.length; i++) slots[i].y = Math.max(slots[i].y, slots[i - 1].y + room(slots[i], slots[i - 1]));
  for (let i = first - 1; i >= 0; i--) slots[i].y = Math.min(slots[i].y, slots[i + 1].y - room(slots[i], slots[i + 1]));
}

// Return the columns, and each box's. An arrow that passes a column gets a thin lane in it.
function inColumns(nodes, size) {
  const back = nodes.map(() => 0); // columns, counted from the last
  const users = nodes.map(() => []);
  for (let id = nodes.length - 1; id >= 0; id--) for (const from of nodes[id].from) back[from] = Math.max(back[from], back[id] + 1);
  const links = nodes.flatMap((node, to) => (node.from.length > MOST_ROUTED ? [] : node.from.map((from) => [from, to])));
  const lastLane = [...back];
  let lanes = 0;
  for (const [from, to] of links.sort((a, b) => back[a[0]] - back[a[1]] - (back[b[0]] - back[b[1]]))) {
    const more = Math.max(0, lastLane[from] - back[to] - 1);
    if (lanes + more > MOST_LANES) continue;
    lanes += more;
    lastLane[from] -= more;
    users[from].push(to);
  }
  const columns = Array.from({ length: Math.max(...back) + 1 }, () => new Map());
  nodes.forEach((node, id) => {
    for (let c = lastLane[id]; c <= back[id]; c++) columns[c].set(id, { isBox: c === back[id], isResult: node.role === "result" });
  });
  columns.forEach((column, c) => {
    for (const [id, slot] of column) {
      const ends = [id, ...users[id].filter((user) => back[user] === c - 1)];
      const heights = ends.map((end) => columns[c - 1]?.get(end)?.y).filter((y) => y !== undefined);
      slot.y = heights.reduce((a, b) => a + b, 0) / Math.max(1, heights.length);
    }
    spread([...column.values()], size);
  });
  return { columns: columns.reverse(), columnOf: back.map((c) => columns.length - 1 - c), users };
}

// Return each box's centre, each arrow's curves, the marks between rows, and the size of the whole.
function place(nodes, size, room) {
  const { width, height, across, down } = size;
  const { columns, columnOf, users } = inColumns(nodes, size);
  const fits = columns.length * (width + across) - across <= room;
  const most = fits ? columns.length : Math.max(2, Math.floor((room - 2 * MARGIN + across) / (width + across)));
  const perRow = Math.ceil(columns.length / Math.ceil(columns.length / most));
  const margin = fits ? 0 : MARGIN;
  const whole = [perRow * (width + across) - across + 2 * margin, -2 * down];
  for (let first = 0; first < columns.length; first += perRow) {
    const slots = columns.slice(first, first + perRow).flatMap((column, c) => [...column.values()].map((slot) => [slot, c]));
    const reach = (slot) => (slot.isBox ? height / 2 : 4);
    const shift = whole[1] + 2 * down - Math.min(...slots.map(([slot]) => slot.y - reach(slot)));
    for (const [slot, c] of slots) Object.assign(slot, { x: margin + c * (width + across) + width / 2, y: slot.y + shift });
    whole[1] = Math.max(...slots.map(([slot]) => slot.y + reach(slot)));
  }

  const marks = new Map();
  const mark = (key, ends) => marks.has(key) || marks.set(key, ends);
  const edges = users.flatMap((list, from) =>
    // Arrows from one box share their lane, so each is drawn only from where the last one left it.
    list.map((to, i) => {
      const start = i ? columnOf[list[i - 1]] - 1 : columnOf[from];
      const before = columns[columnOf[to] - 1];
      const order = nodes[to].from.filter((id) => before.has(id)).sort((a, b) => before.get(a).y - before.get(b).y);
      const pieces = [[]];
      for (let c = start; c <= columnOf[to]; c++) {
        const slot = columns[c].get(c === columnOf[to] ? to : from);
        const y = slot.y + (c === columnOf[to] ? ((order.indexOf(from) + 0.5) / order.length - 0.5) * height * 0.7 : 0);
        if (c > start && c % perRow === 0) {
          const leaves = [whole[0] - 12, pieces.at(-1).at(-1)[1]];
          const returns = marks.get(`${from} ${c}`)?.[1] ?? [12, y];
          mark(`${from} ${c}`, [leaves, returns]);
          pieces.at(-1).push(leaves);
          pieces.push([returns]);
        }
        if (c > start) pieces.at(-1).push([slot.x - width / 2, y]);
        if (c < columnOf[to]) pieces.at(-1).push([slot.x + width / 2, y]);
      }
      return { from, to, pieces };
    }),
  );
  const centres = nodes.map((_, id) => columns[columnOf[id]].get(id)).map(({ x, y }) => [x, y]);
  return { centres, edges, marks: [...marks.values()].sort((a, b) => a[0][1] - b[0][1]), whole, size };
}
