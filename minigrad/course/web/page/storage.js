// What this browser keeps for this site. One host can hold several sites, so each key has the site's path.

// Saved work must open in every later build, so these stay. Version 1 had one set of keys for the whole host.
const PREFIX = `minigrad-course-2:${new URL(".", location).pathname}:`;
const VERSION_1 = "minigrad-course-1/";

function itemsUnder(prefix) {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    return Object.fromEntries(keys.map((key) => [key.slice(prefix.length), localStorage.getItem(key)]));
  } catch {
    return {}; // the browser blocks storage
  }
}

export const stored = () => Object.fromEntries(Object.entries(itemsUnder(PREFIX)).map(([key, text]) => [key, JSON.parse(text)]));
export const storedByVersion1 = () => itemsUnder(VERSION_1);

// Tell whether it worked. With no value, the key is removed.
export function store(key, value) {
  try {
    value === undefined ? localStorage.removeItem(PREFIX + key) : localStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
