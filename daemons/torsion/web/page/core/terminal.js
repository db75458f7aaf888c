// What a terminal would show of a program's output, without its colours.

// A title or another string, a control sequence, a short escape, or a control that acts.
// The text may end in the middle of any of them.
const CODE = /\x1b[\]P^_Xk][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b\[([0-?]*)[ -/]*([@-~]|$)|\x1b[ -/]*(?:[0-~]|$)|[\r\n\b\x07\x0e\x0f]/g;
const CONTROL = /[\0-\x08\x0b-\x1f]/g;
const FARTHEST = 1000; // columns, so that a short code cannot fill the memory

export function printed(text) {
  if (text.search(CONTROL) < 0) return text;
  const lines = [""];
  let [row, column, returned, from] = [0, 0, false, 0];
  const write = (piece) => {
    if (!piece) return;
    // What follows a carriage return replaces the line, so a progress bar shows its last state.
    const line = returned ? "" : lines[row];
    lines[row] = column === line.length ? line + piece : line.slice(0, column).padEnd(column) + piece + line.slice(column + piece.length);
    [column, returned] = [column + piece.length, false];
  };
  for (const { 0: code, 1: argument, 2: command, index } of text.matchAll(CODE)) {
    write(text.slice(from, index));
    from = index + code.length;
    const count = Math.min(Number(argument) || 1, FARTHEST);
    if (code === "\n") [row, column, returned] = [row + 1, 0, false];
    else if (code === "\r") [column, returned] = [0, true];
    else if (code === "\b" || command === "D") column = Math.max(column - count, 0);
    else if (command === "C") column = Math.min(column + count, Math.max(lines[row].length, FARTHEST));
    else if (command === "G") column = count - 1;
    else if (command === "A") row = Math.max(row - count, 0);
    else if (command === "B") row = Math.min(row + count, lines.length - 1);
    else if (command === "K") lines[row] = Number(argument) ? "" : lines[row].slice(0, column);
    lines[row] ??= "";
  }
  write(text.slice(from));
  return lines.join("\n").replace(CONTROL, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)));
}
