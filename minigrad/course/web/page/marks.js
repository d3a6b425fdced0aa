// Which steps pass. A mark holds only while the files that it depends on are as they were when it was given.

import { store, stored } from "./storage.js";
import { checksum } from "./texts.js";

export function openMarks({ steps, starters }) {
  const unsaved = {};

  // Return, for each step, a checksum of the files that it needs and of those that they import.
  function checksums(code) {
    const importLines = (name) => `${code[name]}\n${starters[name]}`.match(/\b(import|from)\b.*/g) ?? [];
    const files = new Map(Object.keys(code).map((name) => [name, { sum: checksum([code[name]]), words: importLines(name).join(" ").split(/\W+/) }]));
    return steps.map(({ needs }) => {
      const needed = new Set(needs);
      for (const name of needed) for (const word of files.get(name).words) if (files.has(`${word}.py`)) needed.add(`${word}.py`);
      return checksum([...needed].map((name) => `${files.get(name).sum} `));
    });
  }

  return {
    // `code` holds the files as they were checked.
    set(number, status, code) {
      const [key, mark] = [`step ${number}`, { status, checksum: checksums(code)[number - 1] }];
      store(key, mark) ? delete unsaved[key] : (unsaved[key] = mark);
    },
    // Return the numbers of the steps, under "passed", "failed" and "unchecked".
    of(code) {
      const [marks, found] = [{ ...stored(), ...unsaved }, { passed: [], failed: [], unchecked: [] }];
      const sums = checksums(code);
      for (const step of steps) {
        const mark = marks[`step ${step.number}`];
        found[mark && mark.checksum === sums[step.number - 1] ? mark.status : "unchecked"].push(step.number);
      }
      return found;
    },
  };
}

export function inWords({ passed, failed, unchecked }) {
  const lists = [["Steps that pass", passed], ["Steps that do not pass yet", failed], ["Steps not checked since their last edit", unchecked]];
  return lists.filter(([, steps]) => steps.length).map(([words, steps]) => `${words}: ${steps.join(", ")}.`).join("\n");
}
