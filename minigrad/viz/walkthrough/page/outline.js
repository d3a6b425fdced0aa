// The outline: every layer and parameter, coloured by the size of its gradient, with a search.

let listed = [];
let chosen = -1;

function levelsAround(inner) {
  return inner.outer ? [...levelsAround(data.levels[inner.outer[0]]), inner] : [inner];
}

function goToEntry(entry) {
  const home = data.levels[entry.level];
  if ("step" in entry) {
    jump(home, entry.step);
    revealRow(entry.row);
  } else if (!(home === level && entry.node === level.steps[current].node && move("into"))) {
    jump(home, stepOf(home, entry.node, isForward()));
  }
  if (matchMedia("(max-width: 700px)").matches) toggleOutline(false);
}

function choose(index) {
  chosen = Math.max(0, Math.min(listed.length - 1, index));
  [...byId("entries").children].forEach((line, i) => (line.ariaSelected = i === chosen));
  byId("search").setAttribute("aria-activedescendant", `entry${chosen}`);
  if (listed.length) reveal(byId("entries").children[chosen], byId("entries"));
}

function wordsOf(text) {
  return text.toLowerCase().split(/[\s.,:()]+/).filter(Boolean);
}

// Each word must be in a later part than the last. A number must be a whole part: 2 is not in 12.
function hasInOrder(parts, words) {
  let next = 0;
  for (const word of words) {
    const isNumber = /^\d+$/.test(word);
    const found = parts.findIndex((part, i) => i >= next && (isNumber ? part === word : part.includes(word)));
    if (found < 0) return false;
    next = found + 1;
  }
  return true;
}

// The exact name comes first, then the exact kind, then names with the words side by side.
function search(words) {
  const spaced = (parts) => ` ${parts.join(" ")} `;
  const asked = spaced(words);
  const rank = ({ name, kind = "" }) => {
    if (spaced(wordsOf(name)) === asked) return 0;
    if (spaced(wordsOf(kind)) === asked) return 1;
    return spaced(wordsOf(name)).includes(asked) ? 2 : 3;
  };
  // A tied weight is found under each of its names.
  const entries = data.outline.flatMap((entry) => [entry, ...(entry.aliases ?? []).map((name) => ({ ...entry, name }))]);
  const found = entries.filter(({ name, kind = "" }) => hasInOrder(wordsOf(`${name} ${kind}`), words));
  return found.sort((a, b) => rank(a) - rank(b));
}

// With no search, list the levels that lead here.
function showOutline() {
  if (byId("outline").hidden) return;
  const words = wordsOf(byId("search").value);
  const open = levelsAround(level);
  listed = words.length ? search(words) : data.outline.filter((entry) => open.includes(data.levels[entry.level]));
  byId("entries").replaceChildren();
  listed.forEach((entry, i) => {
    const home = data.levels[entry.level];
    const line = Object.assign(add(byId("entries"), "li", "step" in entry ? "weight" : ""), { id: `entry${i}`, role: "option", title: entry.kind ? `${entry.name}: ${entry.kind}` : entry.name });
    line.style.marginLeft = words.length ? 0 : `${10 * (open.indexOf(home) + ("step" in entry))}px`;
    add(add(line, "span", "name"), "bdi", "", words.length ? entry.name : entry.title);
    add(line, "span", "size", entry.size).style.background = entry.colour;
    line.classList.toggle("level", home.nodes[entry.node]?.into !== undefined);
    line.classList.toggle("here", home === level && entry.node === level.steps[current].node);
    line.onclick = () => goToEntry(entry);
  });
  byId("nothing").hidden = listed.length > 0;
  choose(words.length ? 0 : listed.findIndex((_, i) => byId("entries").children[i].classList.contains("here")));
}

function toggleOutline(isShown = byId("outline").hidden) {
  byId("outline").hidden = !isShown;
  byId("find").ariaExpanded = isShown;
  showOutline();
}

function startSearch() {
  toggleOutline(true);
  byId("search").focus({ preventScroll: true });
  byId("search").select();
}

function searchKey(event) {
  event.stopPropagation();
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) choose(chosen + move);
  else if (event.key === "Enter" && listed[chosen]) {
    const entry = listed[chosen];
    byId("search").value = "";
    byId("search").blur();
    goToEntry(entry);
  } else if (event.key === "Escape") byId("search").blur();
  else return;
  event.preventDefault();
}
