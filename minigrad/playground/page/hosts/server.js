import { mount } from "./playground.js";

async function send(body) {
  const response = await fetch("answer", { method: "POST", body }).catch(() => null);
  if (!response?.ok) throw new Error("The playground's server has stopped, or refused that. Start it again.");
  return response.text();
}

await mount(document.body, send);
document.getElementById("loading").remove();
