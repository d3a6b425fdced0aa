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
    byId("rows").children[entry.row].scrollIntoView({ block: "end" });
  } else if (!(home === level && entry.node === level.steps[current].node && move("into"))) {
    jump(home, stepOf(home, entry.node, isForward()));
  }
  if (matchMedia("(max-width: 700px)").matches) toggleOutline(false);
}

function choose(index) {
  chosen = Math.max(0, Math.min(listed.length - 1, index));
  [...byId("entries").children].forEach((line, i) => (line.ariaSelected = i === chosen));
  byId("search").setAttribute("aria-activedescendant", `entry${chosen}`);
  byId("entries").children[chosen]?.scrollIntoView({ block: "nearest" });
}

// With no search, list the levels that lead here. With one, list whatever has all its words in order.
function showOutline() {
  if (byId("outline").hidden) return;
  const words = byId("search").value.toLowerCase().split(/[\s.]+/).filter(Boolean);
  const matches = ({ name }) => {
    const parts = name.toLowerCase().split(/[\s.]+/);
    let next = 0;
    return words.every((word) => (next = 1 + parts.findIndex((part, i) => i >= next && (/^\d+$/.test(word) ? part === word : part.includes(word)))));
  };
  const open = levelsAround(level);
  listed = data.outline.filter((entry) => (words.length ? matches(entry) : open.includes(data.levels[entry.level])));
  byId("entries").replaceChildren();
  listed.forEach((entry, i) => {
    const home = data.levels[entry.level];
    const line = Object.assign(add(byId("entries"), "li", "step" in entry ? "weight" : ""), { id: `entry${i}`, role: "option", title: entry.name });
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
  byId("search").focus();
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
