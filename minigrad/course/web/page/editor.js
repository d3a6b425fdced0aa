// The code editor, with one session, and so one history for Ctrl+Z, for each file.

import { difference } from "./texts.js";

// `onEdit` gets a file's name and its new text.
export function openEditor(texts, onEdit) {
  const editor = ace.edit("editor", { enableKeyboardAccessibility: true, fontSize: 14, showPrintMargin: false, textInputAriaLabel: "Your code" });
  editor.commands.removeCommands({ gotoline: "gotoline", openCommandPalette: "openCommandPalette", showSettingsMenu: "showSettingsMenu" }); // these need files that we do not ship
  const sessions = {};
  let isReplacing = false;

  function sessionOf(name) {
    if (!sessions[name]) {
      const session = (sessions[name] = ace.createEditSession(texts[name], name.endsWith(".py") ? "ace/mode/python" : "ace/mode/text"));
      session.setOptions({ useWorker: false, newLineMode: "unix", wrap: true });
      session.on("change", () => isReplacing || onEdit(name, session.getValue()));
    }
    return sessions[name];
  }

  return {
    sessionOf,
    open: (name) => editor.setSession(sessionOf(name)),
    focus: (line) => (line && editor.gotoLine(Number(line), 0), editor.focus()),
    // Show a text that did not come from typing. Only what differs is replaced, so the cursor keeps its place.
    update(name) {
      if (!(name in texts)) delete sessions[name];
      const content = sessions[name]?.getDocument();
      if (!content) return;
      const { start, end, text } = difference(content.getValue(), texts[name]);
      isReplacing = true;
      content.replace({ start: content.indexToPosition(start), end: content.indexToPosition(end), isEmpty: () => start === end }, text);
      isReplacing = false;
    },
  };
}
