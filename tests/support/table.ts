import { stripVTControlCharacters } from "node:util";

/** Returns `rows` as aligned columns, with `indent` before each line. Cells may contain colour codes. */
export function formatTable(rows: string[][], indent = "  "): string {
  const getWidth = (cell = "") => stripVTControlCharacters(cell).length;
  const padCell = (cell: string, column: number) =>
    cell + " ".repeat(Math.max(...rows.map((row) => getWidth(row[column]))) - getWidth(cell));
  return rows.map((row) => (indent + row.map(padCell).join("  ")).trimEnd()).join("\n");
}
