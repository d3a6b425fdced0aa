// The worker in which Python runs. The page has downloaded its files already.

let answer = null;

async function start({ files, code }) {
  // Pyodide hangs if a file has the wrong type, and many hosts know neither .mjs nor .wasm.
  const typed = (name, type) => new Blob([files[name]], { type });
  const load = (name) => import(URL.createObjectURL(typed(name, "text/javascript")));
  self.fetch = async (address) => {
    const name = String(address).split("/").at(-1);
    return new Response(typed(name, name.endsWith(".wasm") ? "application/wasm" : ""));
  };
  if (!self.WebAssembly?.validate(await files["pyodide.asm.wasm"].arrayBuffer())) {
    throw new Error("This browser cannot run the WebAssembly that Python needs. Update it, or try another.");
  }
  const [{ loadPyodide }, runtime] = await Promise.all([load("pyodide.mjs"), load("pyodide.asm.mjs")]);
  const python = await new Promise((resolve, reject) => {
    console.warn = (warning) => warning instanceof Error && reject(warning); // its only word of a failed start
    loadPyodide({ indexURL: new URL(".", location).href, createPyodideModule: runtime.default }).then(resolve, reject);
  });
  const wheels = Object.keys(files).filter((name) => name.endsWith(".whl"));
  await python.loadPackage(wheels.map((name) => `./${name}`), { messageCallback() {} });
  python.unpackArchive(await files["minigrad.zip"].arrayBuffer(), "zip", { extractDir: "/lib/minigrad" });
  python.runPython("import sys; sys.path.append('/lib/minigrad')");
  python.globals.set("tell", (event) => postMessage({ event }));
  answer = python.runPython(code);
}

onmessage = async ({ data }) => {
  try {
    postMessage({ answer: data.files ? await start(data) : answer(data.request) });
  } catch (error) {
    postMessage({ failure: error?.message || JSON.stringify(error) });
  }
};
