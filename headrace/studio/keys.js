// Ctrl or Cmd with S, Z or Y presses the bar's Save, Undo or Redo. Fields and dialogs keep their own undo.
addEventListener(
  "keydown",
  (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
    const letter = event.key.toLowerCase();
    const key = letter === "z" && event.shiftKey ? "y" : letter;
    if (!["s", "z", "y"].includes(key)) return;
    const inDialog = document.querySelector(".q-dialog .dialog");
    if (key !== "s" && (inDialog || event.target.matches("input, textarea"))) return;
    event.preventDefault();
    event.stopPropagation();
    if (!inDialog) document.querySelector(`[data-key=${key}]`).click();
  },
  true,
);
