// Carrying the student's files to and from a zip.

import { strToU8, unzipSync, zipSync } from "./libraries/fflate.js";
import { isCode } from "./work.js";

const LARGEST_FILE = 5e6; // bytes
const MOST_FILES = 100;

export function toZip(texts) {
  return new Blob([zipSync(Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, strToU8(text)])))]);
}

// Return the texts in a file that the student chose, by name: a zip's code, or else the file itself.
export async function textsIn(file) {
  const isZip = /\.zip$/i.test(file.name);
  if (file.size > (isZip ? 10 : 1) * LARGEST_FILE) throw new Error("It is too large. A file may have 5 MB, and a zip 50.");
  const bytes = new Uint8Array(await file.arrayBuffer());
  if (/\.py$/i.test(file.name) && !isCode(file.name)) throw new Error("Give it the name that the course uses, such as engine.py.");
  const found = isZip ? codeInZip(bytes) : { [file.name.replaceAll(" ", "_").replace(/^[^.]*$/, "$&.txt")]: bytes };
  return Object.fromEntries(Object.entries(found).map(([name, content]) => [name, decoded(name, content)]));
}

function codeInZip(bytes) {
  const [listed, withSlashes] = [[], (name) => name.replaceAll("\\", "/")]; // some Windows programs write backslashes
  try {
    unzipSync(bytes, { filter: (entry) => listed.push({ ...entry, name: withSlashes(entry.name) }) && false });
  } catch {
    throw new Error("It is not a whole zip file. Download it again.");
  }
  // Zipping a folder puts that folder inside the zip.
  const folders = listed.filter(({ name }) => /(^|\/)(slopes|engine)\.py$/.test(name)).map(({ name }) => name.replace(/\w+\.py$/, ""));
  const depth = (path) => path.split("/").length;
  const [folder, other] = new Set(folders.filter((path) => depth(path) === Math.min(...folders.map(depth))));
  if (folder === undefined || other) throw new Error(`It has ${other ? "several folders with" : "none of"} the course's files.`);
  const wanted = listed.filter(({ name }) => name.startsWith(folder) && isCode(name.slice(folder.length)));
  if (wanted.length > MOST_FILES || wanted.some(({ originalSize }) => originalSize > LARGEST_FILE)) {
    throw new Error(`It may have up to ${MOST_FILES} Python files, of 5 MB each.`);
  }
  const files = unzipSync(bytes, { filter: ({ name }) => wanted.some((entry) => entry.name === withSlashes(name)) });
  return Object.fromEntries(Object.entries(files).map(([name, content]) => [name.slice(folder.length), content]));
}

function decoded(name, bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new Error(`${name} is not text in UTF-8. Save it as that.`);
  }
}
