// Showing one array: as a table if it is small, or else as a heat map with a readout.

const [TABLE_ROWS, TABLE_COLUMNS] = [12, 8];

function colour(text, largest) {
  const value = Number(text);
  if (!Number.isFinite(value)) return "rgb(240 130 190)";
  const strength = largest ? Math.abs(value) / largest : 0;
  return `rgb(${value < 0 ? "67 147 210" : "240 130 40"} / ${strength})`;
}

// At most 7 characters or so, which lets 8 columns fit on a phone.
function shorter(text) {
  const value = Number(text);
  if (text.length <= 6 || !Number.isFinite(value)) return text;
  const isPlain = Math.abs(value) >= 0.01 && Math.abs(value) < 1000;
  return isPlain ? String(Number(value.toPrecision(3))) : value.toExponential(1).replace("+", "");
}

// The index, in the array's own shape, of a cell of the matrix that it is shown as.
function indexOf(dims, row, column) {
  const index = [column];
  for (const length of dims.slice(0, -1).reverse()) {
    index.unshift(row % length);
    row = Math.floor(row / length);
  }
  return `[${index.join(", ")}]`;
}

function drawTable(figure, cells, { dims }, largest, marked) {
  const isWide = cells[0]?.length > 4;
  const table = add(figure, "table", isWide ? "wide" : "");
  cells.forEach((row, i) => {
    const line = add(table, "tr", dims.length > 2 && i && i % dims.at(-2) === 0 ? "block" : "");
    row.forEach((text, j) => {
      const cell = add(line, "td", marked.has(i * row.length + j) ? "number marked" : "number", isWide ? shorter(text) : text);
      cell.style.background = colour(text, largest * 1.7);
    });
  });
}

function drawHeatMap(figure, cells, { dims, start: [top, left], focus }, largest, marked) {
  const [height, width] = [cells.length, cells[0].length];
  const [across, down] = [width, height].map((count) => Math.max(7, Math.min(16, Math.floor(160 / count))));
  const canvas = Object.assign(add(figure, "canvas"), { width: width * across, height: height * down, tabIndex: 0 });
  canvas.ariaLabel = "Heat map. The arrow keys choose a cell, and Tab leaves it.";
  const readout = add(figure, "output", "readout");
  const pen = canvas.getContext("2d");
  let [row, column] = [0, 0];

  function choose(i, j) {
    [row, column] = [Math.max(0, Math.min(height - 1, i)), Math.max(0, Math.min(width - 1, j))];
    pen.clearRect(0, 0, canvas.width, canvas.height);
    cells.forEach((line, y) => {
      line.forEach((text, x) => {
        pen.fillStyle = colour(text, largest);
        pen.fillRect(x * across, y * down, across, down);
        pen.fillStyle = "#1c2430";
        if (marked.has((top + y) * dims.at(-1) + left + x)) pen.fillRect((x + 0.5) * across - 1.5, (y + 0.5) * down - 1.5, 3, 3);
      });
      pen.fillStyle = "#566070";
      if (dims.length > 2 && y && (top + y) % dims.at(-2) === 0) pen.fillRect(0, y * down, canvas.width, 1);
    });
    pen.strokeRect(column * across + 0.5, row * down + 0.5, across - 1, down - 1);
    readout.textContent = `${indexOf(dims, top + row, left + column)} = ${cells[row][column]}`;
  }

  // Heat maps of one shape in one row all show the same cell, so that an equation can be checked.
  Object.assign(canvas, { choose, form: `${dims} ${top} ${left}` });
  const chooseInAll = (i, j) => figure.closest(".row").querySelectorAll("canvas").forEach((other) => other.form === canvas.form && other.choose(i, j));
  canvas.onpointerdown = canvas.onpointermove = ({ offsetX, offsetY }) =>
    chooseInAll(Math.floor(offsetY / down), Math.floor(offsetX / across));
  canvas.onkeydown = (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    event.stopPropagation();
    chooseInAll(row + move[0], column + move[1]);
  };
  choose(focus[0] - top, focus[1] - left);
}

function drawNumbers(figure, tile, marked) {
  const { rows, shape, brief, layout, cut } = tile;
  const cells = rows.map((row) => (row ? row.split(" ") : []));
  const largest = Math.max(0, ...cells.flat().map(Math.abs).filter(Number.isFinite));
  const isSmall = !cells[0]?.length || (!cut && cells.length <= TABLE_ROWS && cells[0].length <= TABLE_COLUMNS);
  if (!shape) return add(figure, "div", "scalar number", cells[0][0]);
  (isSmall ? drawTable : drawHeatMap)(figure, cells, tile, largest, new Set(marked));
  for (const line of [isSmall ? shape : `${shape}, ${brief}`, layout, cut]) if (line) add(figure, "small", "", line);
}
