// The course's page: the lesson, the editor, and the buttons between them.

import { fetchJson } from "./python.js";
import { add, showCheck, showRun } from "./results.js";
import { pythonRunner } from "./runner.js";
import { isCode, openWork, textsIn, toZip } from "./work.js";

const UNSAVED = 'This browser cannot save your work, as its storage is full or blocked. Use "Download work" before you leave.';
const byId = (id) => document.getElementById(id);
const alerts = {};

function warn(topic, text) {
  alerts[topic] = text;
  byId("alert").textContent = Object.values(alerts).filter(Boolean).join(" ");
}

function showStatus(text, share) {
  byId("doing").textContent = text;
  Object.assign(byId("bar"), { hidden: share === undefined, value: share ?? 0 });
}

const course = await fetchJson(new URL("course.json", location)).catch((error) => {
  warn("start", `The course could not start. ${error.message}`);
  throw error;
});
const runner = pythonRunner(showStatus);
const work = openWork(course.starters, showChange, (fails) => warn("saving", fails && UNSAVED));
let [step, passed, isBusy] = [course.steps[0], work.passed(), false];

// The editor

const editor = ace.edit("editor", { enableKeyboardAccessibility: true, fontSize: 14, showPrintMargin: false, textInputAriaLabel: "Your code" });
const sessions = {};
let isReplacing = false;

function sessionOf(name) {
  if (!sessions[name]) {
    const session = (sessions[name] = ace.createEditSession(work.texts[name], "ace/mode/python"));
    session.setOptions({ useWorker: false, newLineMode: "unix", wrap: true });
    session.on("change", () => isReplacing || work.set(name, session.getValue()));
  }
  return sessions[name];
}

function openFile(name) {
  editor.setSession(sessionOf(name));
  listFiles(name);
}

function listFiles(chosen = byId("file").value) {
  byId("file").replaceChildren(...Object.keys(work.texts).filter(isCode).map((name) => new Option(name)));
  byId("file").value = chosen;
  byId("restart").hidden = !(chosen in course.starters);
}

// Show a text that did not come from typing. Ctrl+Z takes it back.
function showChange(name) {
  if (name === null) return (passed = work.passed()), showSteps();
  isReplacing = true;
  sessions[name]?.getDocument().setValue(work.texts[name]);
  isReplacing = false;
  listFiles();
}

function replace(name, text) {
  if (work.texts[name] === text) return;
  if (isCode(name) && name in work.texts) sessionOf(name); // which holds the old text, for Ctrl+Z
  work.set(name, text);
  work.setPassed((passed = passed.filter((number) => course.steps[number - 1]?.file !== name)));
  byId("result").replaceChildren();
  showChange(name);
  showSteps();
}

function goTo(name, line) {
  openFile(name);
  editor.gotoLine(Number(line), 0);
  editor.focus();
}

// Steps and lessons

function showSteps() {
  if (!byId("steps").children.length) course.steps.forEach(({ lesson }) => add(byId("steps"), "a", { href: `#${lesson}` }));
  course.steps.forEach(({ number, title }, i) => {
    const isPassed = passed.includes(number);
    const words = `Step ${number}: ${title}${isPassed ? ", passed" : ""}`;
    const look = { textContent: isPassed ? `✓${number}` : number, className: isPassed ? "passed" : "" };
    Object.assign(byId("steps").children[i], look, { title: words, ariaLabel: words, ariaCurrent: step.number === number ? "step" : null });
  });
  byId("score").textContent = `${course.steps.filter(({ number }) => passed.includes(number)).length} of ${course.steps.length} pass`;
  byId("check").textContent = `Check step ${step.number}`;
}

function showLesson() {
  const asked = decodeURIComponent(location.hash.slice(1)).split("#")[0];
  const next = course.steps.find(({ number }) => !passed.includes(number)) ?? step;
  const name = Object.hasOwn(course.lessons, asked) ? asked : next.lesson;
  step = course.steps.find(({ lesson }) => lesson === name) ?? step;
  const lesson = byId("lesson");
  lesson.innerHTML = markdownit({ html: true }).render(course.lessons[name]); // ours, or the teacher's
  for (const link of lesson.querySelectorAll("a[href]")) {
    if (link.getAttribute("href").split("#")[0] in course.lessons) link.href = `#${link.getAttribute("href")}`;
  }
  const here = `On this page, "Check" runs the checker, and your work is saved as you type. Where a lesson says python file.py, choose that file and press "Run". Any words after the file's name go in the box beside "Run".`;
  if (name === course.steps[0].lesson || /python \w+\.py/.test(course.lessons[name])) {
    lesson.querySelector("h1").after(Object.assign(document.createElement("aside"), { textContent: here }));
  }
  lesson.scrollTop = 0;
  openFile(step.file);
  showSteps();
}

// Checking and running

function allFiles() {
  return { ...work.texts, ...Object.fromEntries(Object.entries(course.lessons).map(([name, text]) => [`lessons/${name}`, text])) };
}

async function whileBusy(job) {
  if (isBusy) return;
  const mark = (busy) => {
    isBusy = busy;
    for (const id of ["check", "check-all", "run"]) byId(id).ariaDisabled = String(busy);
    byId("stop").hidden = !busy;
  };
  mark(true);
  byId("result").replaceChildren();
  try {
    await job();
    showReady();
  } catch (error) {
    failToStart(error);
  }
  mark(false);
}

function showReady() {
  showStatus("Starting Python…");
  runner.ready().then(() => isBusy || showStatus("Ready"), failToStart);
}

function failToStart(error) {
  showStatus("Python is not running");
  warn("start", `Python could not start. ${error.message} You can still edit and download your work.`);
}

async function check(number) {
  const answer = await runner.check(allFiles(), number, course.exercises, (event) => event.case && showStatus(`Checking ${event.part}…`));
  const stepsWith = (wanted) => (answer.steps ?? []).filter(({ status }) => status === wanted).map((entry) => entry.step);
  const now = [...passed.filter((n) => !stepsWith("failed").includes(n)), ...stepsWith("passed")];
  work.setPassed((passed = [...new Set(now)]));
  showSteps();
  showCheck(byId("result"), answer, course.solutions, goTo);
  const next = course.steps.find((other) => other.number === (answer.passed ? number && number + 1 : answer.failure?.step));
  if (next && next !== step) add(add(byId("result"), "p"), "a", { href: `#${next.lesson}`, textContent: `Go to step ${next.number}: ${next.title}` });
}

async function run() {
  const words = [byId("file").value, ...byId("arguments").value.split(/\s+/).filter(Boolean)];
  const show = (outcome) => showRun(byId("result"), `python ${words.join(" ")}`, outcome);
  let [printed, shown] = ["", null];
  const timer = setInterval(() => shown !== printed && show({ printed: (shown = printed) }), 100);
  showStatus(`Running ${words[0]}…`);
  show(await runner.run(allFiles(), words, (_, text) => (printed = text)).finally(() => clearInterval(timer)));
}

// Taking work away, and bringing it back

function download() {
  const code = Object.entries(work.texts).filter(([name]) => isCode(name));
  const exercises = course.exercises.map((exercise) => [`exercises/${exercise.name}.json`, JSON.stringify(exercise)]);
  const href = URL.createObjectURL(toZip(Object.fromEntries([...code, ...exercises])));
  Object.assign(document.createElement("a"), { href, download: "minigrad-course.zip" }).click();
}

async function load(file) {
  try {
    const texts = await textsIn(file);
    const isOwn = (name) => isCode(name) && work.texts[name] !== course.starters[name];
    const replaced = Object.keys(texts).filter((name) => isOwn(name) && work.texts[name] !== texts[name]);
    warn("loading", "");
    if (replaced.length && !confirm(`This replaces your ${replaced.join(", ")}. To keep those, cancel and download your work first.`)) return;
    for (const [name, text] of Object.entries(texts)) replace(name, text);
    const [first] = Object.keys(texts);
    if (!isCode(first)) byId("arguments").value = first;
    const next = isCode(first) ? 'Press "Check all" to see which steps pass.' : "Your code can read it until you leave this page.";
    byId("result").replaceChildren();
    add(byId("result"), "p", { textContent: `Loaded ${Object.keys(texts).join(", ")}. ${next}` });
  } catch (error) {
    warn("loading", `${file.name} was not loaded. ${error.message}`);
  }
}

const checkThisStep = () => whileBusy(() => check(step.number));
byId("check").onclick = checkThisStep;
byId("check-all").onclick = () => whileBusy(() => check(null));
byId("run").onclick = () => whileBusy(run);
byId("arguments").onkeydown = (event) => event.key === "Enter" && !event.ctrlKey && whileBusy(run);
byId("stop").onclick = runner.stop;
byId("file").onchange = (event) => openFile(event.target.value);
byId("restart").onclick = () => {
  const name = byId("file").value;
  if (confirm(`This replaces your ${name} with the starter.`)) replace(name, course.starters[name]);
};
byId("download").onclick = download;
byId("load").onclick = () => byId("chooser").click();
byId("chooser").onchange = ({ target }) => target.files[0] && load(target.files[0]).finally(() => (target.value = ""));
byId("skip").onclick = (event) => (event.preventDefault(), editor.focus());
byId("manual").hidden = !course.has_manual;
document.addEventListener(
  "keydown",
  (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault(); // Ctrl+S would save the page, and the work is saved already
    event.stopPropagation();
    if (event.key === "Enter") checkThisStep();
  },
  true,
);
addEventListener("hashchange", showLesson);
showLesson();
showReady();
