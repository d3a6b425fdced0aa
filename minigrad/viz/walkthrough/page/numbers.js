// Showing one array: as a table if it is small, or else as a heat map with a readout.

const TABLE_ROWS = 12;
const TABLE_COLUMNS = 8;
const DEEPEST = 0.8; // the opacity of the largest number's colour, on which text can still be read
const MASKED = "rgb(170 176 186)";
const SPOILT = "rgb(240 130 190)";

// `scale` is the largest finite magnitude in the whole array, even if that element is not shown.
function colour(text, scale) {
  if (text === "-inf") return MASKED;
  const value = Number(text);
  if (!Number.isFinite(value)) return SPOILT;
  const strength = scale ? Math.abs(value) / scale : 0;
  return `rgb(${value < 0 ? "67 147 210" : "240 130 40"} / ${DEEPEST * strength})`;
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

function drawTable(figure, cells, { dims, scale }, marked) {
  const isWide = cells[0]?.length > 4;
  const table = add(figure, "table", isWide ? "wide" : "");
  cells.forEach((row, i) => {
    const line = add(table, "tr", dims.length > 2 && i && i % dims.at(-2) === 0 ? "block" : "");
    row.forEach((text, j) => {
      const cell = add(line, "td", marked.has(i * row.length + j) ? "number marked" : "number", isWide ? shorter(text) : text);
      cell.style.background = colour(text, Number(scale));
    });
  });
}

// `rows` and `columns` say which of the array's own rows and columns the cells are.
function drawHeatMap(figure, cells, { dims, places: [rows, columns], focus, scale }, marked) {
  const [across, down] = [columns, rows].map(({ length }) => Math.max(7, Math.min(16, Math.floor(160 / length))));
  const canvas = Object.assign(add(figure, "canvas"), { width: columns.length * across, height: rows.length * down, tabIndex: 0 });
  canvas.ariaLabel = "Heat map. The arrow keys choose a cell, and Tab leaves it.";
  const readout = add(figure, "output", "readout");
  const pen = canvas.getContext("2d");
  let row = 0;
  let column = 0;

  function paint() {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    cells.forEach((line, y) => {
      line.forEach((text, x) => {
        pen.fillStyle = colour(text, Number(scale));
        pen.fillRect(x * across, y * down, across, down);
        pen.fillStyle = "#1c2430";
        if (marked.has(rows[y] * dims.at(-1) + columns[x])) pen.fillRect((x + 0.5) * across - 1.5, (y + 0.5) * down - 1.5, 3, 3);
      });
    });
    // A line stands between two tables, and wherever rows or columns are left out.
    pen.fillStyle = "#566070";
    rows.forEach((own, y) => {
      const startsTable = dims.length > 2 && own % dims.at(-2) === 0;
      if (y && (startsTable || own > rows[y - 1] + 1)) pen.fillRect(0, y * down, canvas.width, 1);
    });
    columns.forEach((own, x) => {
      if (x && own > columns[x - 1] + 1) pen.fillRect(x * across, 0, 1, canvas.height);
    });
  }

  function choose(i, j) {
    row = Math.max(0, Math.min(rows.length - 1, i));
    column = Math.max(0, Math.min(columns.length - 1, j));
    paint();
    pen.strokeRect(column * across + 0.5, row * down + 0.5, across - 1, down - 1);
    readout.textContent = `${indexOf(dims, rows[row], columns[column])} = ${cells[row][column]}`;
  }

  // Heat maps of one shape in one row all show the same cell, so that an equation can be checked.
  Object.assign(canvas, { choose, form: `${dims} ${rows} ${columns}` });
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
  choose(rows.indexOf(focus[0]), columns.indexOf(focus[1]));
}

function drawNumbers(figure, tile, marked) {
  const { rows, shape, brief, scale, layout, cut } = tile;
  const cells = rows.map((row) => (row ? row.split(" ") : []));
  const isSmall = !cells[0]?.length || (!cut && cells.length <= TABLE_ROWS && cells[0].length <= TABLE_COLUMNS);
  if (!shape) return add(figure, "div", "scalar number", cells[0][0]);
  (isSmall ? drawTable : drawHeatMap)(figure, cells, tile, new Set(marked));
  const lines = isSmall ? [shape] : [`${shape}, ${brief}`, Number(scale) && `deepest colour at ±${scale}`];
  for (const line of [...lines, layout, cut]) if (line) add(figure, "small", "", line);
}
