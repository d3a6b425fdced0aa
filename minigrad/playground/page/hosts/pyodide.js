import { mount } from "./playground.js";
import { downloadPython } from "./python.js";

const loading = document.getElementById("loading");
const [words, bar] = ["div", "progress"].map((tag) => document.createElement(tag));
loading.replaceChildren(words, bar);

try {
  const start = await downloadPython((text, share) => ([words.textContent, bar.value] = [text, share]));
  const python = await start("from minigrad.playground.session import Playground; Playground().answer");
  await mount(document.body, python.ask);
  loading.remove();
  document.querySelector(".actions").append(...document.querySelectorAll("#manual"));
} catch (error) {
  Object.assign(loading, { role: "alert", textContent: `Python could not start. ${error.message}` });
}
