// The network itself: its units and weights, each layer's sizes, and what diagnose finds.

const signed = (value) => COLOURS[value < 0 ? 0 : 1];

function drawNetwork(canvas, { columns, links, is_plane }, [followedName, followedIndex]) {
  const { pen, width, height } = penFor(canvas);
  const rows = Math.max(...columns.map(({ units }) => units.length));
  const pitch = Math.min(46, (height - 16) / rows);
  const side = Math.min(pitch - 3, width / columns.length / 2);
  const at = (column, unit) => [
    28 + (column * (width - 56)) / (columns.length - 1),
    (height - 16) / 2 + (unit - (columns[column].units.length - 1) / 2) * pitch,
  ];
  const wires = links.flatMap(({ name, weights }, i) =>
    weights.flatMap((row, to) =>
      row.map((value, from) => {
        const [[x1, y1], [x2, y2]] = [at(i, from), at(i + 1, to)];
        return { name, value, index: to * columns[i].width + from, ends: [[x1 + side / 2, y1], [x2 - side / 2, y2]] };
      }),
    ),
  );
  for (const { value, ends } of wires) stroke(pen, ends, `${signed(value)}88`, clamp(Math.abs(value), 0.25, 3.5));
  const followed = wires.find(({ name, index }) => name === followedName && index === followedIndex);
  if (followed) {
    stroke(pen, followed.ends, "#fff", 6);
    stroke(pen, followed.ends, "#1c2430", 3, [6, 3]);
  }
  columns.forEach(({ units, width: count }, i) => {
    units.forEach((values, unit) => {
      const square = [...at(i, unit).map((middle) => middle - side / 2), side, side];
      pen.imageSmoothingEnabled = is_plane;
      const cells = values.map((value) => [signed(value), 0.85 * Math.abs(value)]);
      shade(pen, cells, is_plane ? Math.sqrt(cells.length) : cells.length, ...square);
      Object.assign(pen, { strokeStyle: GREY, lineWidth: 1 }).strokeRect(...square);
    });
    const role = i === 0 ? "in" : i === columns.length - 1 ? "out" : "units";
    const words = count > units.length ? `${units.length} of ${count}` : `${count} ${role}`;
    write(pen, width / columns.length < 48 ? count : words, at(i, 0)[0], height - 6);
  });
  return wires;
}

function distanceToWire({ ends: [[x1, y1], [x2, y2]] }, x, y) {
  const along = clamp(((x - x1) * (x2 - x1) + (y - y1) * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2), 0, 1);
  return Math.hypot(x1 + along * (x2 - x1) - x, y1 + along * (y2 - y1) - y);
}

function networkPanel(parent, app) {
  const { section, header } = panel(parent, "network", "Network");
  const shown = add(header, "select", { name: "shown", ariaLabel: "Which racer to look inside" });
  shown.onchange = () => app.look({ shown: Number(shown.value) });
  const legend = add(header, "small");
  const canvas = canvasIn(section, "The network's units and weights");
  let wires = [];
  canvas.onclick = (event) => {
    const distances = wires.map((wire) => distanceToWire(wire, ...pointerOn(event)));
    const nearest = wires[distances.indexOf(Math.min(...distances))];
    if (nearest) app.look({ follow: [nearest.name, nearest.index] });
  };
  return (frame) => {
    setOptions(shown, (frame?.runs ?? []).map(({ name }, i) => [i, name]));
    shown.hidden = shown.length < 2;
    if (document.activeElement !== shown) shown.value = frame?.shown;
    const over = frame?.network?.is_plane ? "over the plane" : "for 32 samples";
    say(legend, frame?.network ? `${frame.network.is_part ? "Linear layers only: " : ""}each unit's output ${over}: orange +, blue −, blank always 0. Click a weight.` : "");
    wires = frame?.network ? drawNetwork(canvas, frame.network, frame.followed) : [];
    if (frame?.network) return;
    const { pen, width, height } = penFor(canvas);
    if (frame) write(pen, "Only a chain of up to 8 Linear layers is drawn.", width / 2, height / 2);
  };
}

function layersPanel(parent) {
  const { section, header, title } = panel(parent, "layers", "Layers");
  add(header, "small", { textContent: "root mean square; bars run from 1e-6 to 100" });
  const scroller = add(section, "div", { className: "scroller", tabIndex: 0, role: "group", ariaLabel: "Layers" });
  const table = add(scroller, "table", { className: "sizes" });
  const findings = add(scroller, "table", { className: "findings" });
  return (frame) => {
    say(title, ofRacer("Layers", frame));
    const layers = frame?.layers ?? [];
    const texts = layers.map(([name, ...sizes]) => [name, ...sizes.map((size) => (size === null ? "" : short(size, 2)))]);
    fillTable(table, [["", "output", "its grad.", "w. grad."], ...texts]).slice(1).forEach((cells, i) => {
      for (const j of [1, 2, 3]) cells[j].style.setProperty("--bar", `${clamp((Math.log10(layers[i][j]) + 6) / 8, 0, 1) * 100}%`);
    });
    const notes = (frame?.findings ?? []).map(({ first, last, is_now, text }) =>
      is_now ? [`Since step ${first}. ${text} "Why is it stuck?" tries cures.`, "alarm"] : [`Steps ${first} to ${last}, now past. ${text}`, ""],
    );
    if (frame?.has_stalled) notes.unshift(['The run has stalled: its loss has almost stopped falling. Click "Why is it stuck?".', "alarm"]);
    if (frame && !notes.length) notes.push(["diagnose finds no problem in these layers. It does not judge the rate or the network's size.", ""]);
    fillTable(findings, notes.map(([text]) => [text])).forEach(([cell], i) => (cell.className = notes[i][1]));
  };
}
