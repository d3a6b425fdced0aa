// Showing what a check or a run gave. Text only ever enters as text, so the student's cannot become markup.

const STOPPED = {
  "by you": "You stopped it.",
  timeout: "It was stopped after ten minutes. Look for a loop that never ends.",
  crash: "Python stopped while it ran your code, and is started again. In a browser, a graph thousands of nodes deep can do that.",
};

export function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function paragraph(parent, textContent, className = "") {
  if (!textContent) return;
  const element = add(parent, "p", { className });
  textContent.split(/`([^`]+)`/).forEach((piece, i) => (i % 2 ? add(element, "code", { textContent: piece }) : element.append(piece)));
}

function folded(parent, title) {
  const details = add(parent, "details");
  add(details, "summary", { textContent: title });
  return details;
}

function showPrinted(parent, printed) {
  if (!printed) return;
  paragraph(parent, "Your code printed:", "aside");
  add(parent, "pre", { textContent: printed, className: "printed" });
}

// `goTo` gets a file and a line.
export function showCheck(parent, answer, solutions, goTo) {
  parent.replaceChildren();
  const [verdict, rightSoFar] = (answer.verdict ?? STOPPED[answer.stopped]).split("\n");
  paragraph(parent, verdict, `verdict ${answer.passed ? "passes" : "fails"}`);
  paragraph(parent, rightSoFar, "aside");
  for (const text of answer.advice ?? []) paragraph(parent, text, "advice");
  const rows = add(parent, "dl");
  for (const [textContent, text] of Object.entries(answer.rows ?? {})) {
    add(rows, "dt", { textContent });
    add(add(rows, "dd"), "pre", { textContent: text });
  }
  for (const [file, line] of answer.places ?? []) add(parent, "button", { textContent: `Go to line ${line} of ${file}`, onclick: () => goTo(file, line) });
  if (answer.hint) paragraph(folded(parent, "Hint"), answer.hint);
  const part = answer.failure?.part;
  if (solutions[part]) add(folded(parent, `Our solution to ${part}`), "pre", { textContent: solutions[part] });
  paragraph(parent, answer.stand_ins, "aside");
  showPrinted(parent, answer.printed);
  parent.scrollTop = 0;
}

export function showRun(parent, command, { printed, error, stopped, pictures }) {
  const toTheEnd = () => (parent.scrollTop = parent.scrollHeight); // as in a terminal
  parent.replaceChildren();
  paragraph(parent, command, "aside");
  if (printed) add(parent, "pre", { textContent: printed, className: "printed" });
  if (error) add(parent, "pre", { textContent: error, className: "fails" });
  paragraph(parent, STOPPED[stopped], "verdict fails");
  for (const [alt, src] of Object.entries(pictures ?? {})) {
    paragraph(parent, alt, "aside");
    add(parent, "img", { alt, src }); // as an image, an SVG cannot run a script
  }
  if (pictures && !(printed || error || Object.keys(pictures).length)) paragraph(parent, "It ran, and printed nothing.");
  toTheEnd();
}
