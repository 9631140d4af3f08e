/**
 * `deno task chart RESULTS.json...` prints an SVG chart of the duration of each scenario that includes an upstream
 * controller.
 */
import { computeMedian, type Result } from "./report.ts";

const [WIDTH, LEFT_MARGIN, MAX_BAR_WIDTH, ROW_HEIGHT] = [720, 110, 480, 22];
const COLOURS: Record<string, string> = { Portico: "#1f6feb", original: "#8c959f", floor: "#d0d7de" };

const getRole = (name: string) => name === "portico" ? "Portico" : name.startsWith("floor") ? "floor" : "original";
const renderText = (x: number, y: number, content: string, attributes = "") =>
  `<text x="${x}" y="${y}"${attributes}>${content}</text>`;

/**
 * Returns the SVG elements of one result at the offset `top`. Each has its own scale, since durations differ 100-fold.
 */
function renderPanel({ scenario, size, contenders }: Result, top: number): string[] {
  const bars = contenders.map(({ name, runs }) => ({
    role: getRole(name),
    seconds: computeMedian(runs.map((run) => run["time (s)"]!)),
  }));
  const maxSeconds = Math.max(...bars.map(({ seconds }) => seconds));
  return [
    renderText(16, top, `${scenario}, ${size.toLocaleString("en")} objects`, ' font-weight="600"'),
    ...bars.flatMap(({ role, seconds }, index) => {
      const [y, width] = [top + 8 + index * ROW_HEIGHT, Math.max(2, Math.round(seconds / maxSeconds * MAX_BAR_WIDTH))];
      return [
        renderText(LEFT_MARGIN - 8, y + 13, role, ' text-anchor="end"'),
        `<rect x="${LEFT_MARGIN}" y="${y}" width="${width}" height="17" rx="2" fill="${COLOURS[role]}"/>`,
        renderText(LEFT_MARGIN + width + 6, y + 13, `${Number(seconds.toPrecision(3))} s`),
      ];
    }),
  ];
}

const results = Deno.args.flatMap((path): Result[] => JSON.parse(Deno.readTextFileSync(path)).results)
  .map((result) => ({
    ...result,
    contenders: result.contenders.filter(({ error, runs }) => !error && runs[0]?.["time (s)"]),
  }))
  .filter(({ contenders }) => contenders.some(({ name }) => getRole(name) === "original"));
let top = 60;
const panels = results.flatMap((result) => {
  const elements = renderPanel(result, top);
  top += result.contenders.length * ROW_HEIGHT + 34;
  return elements;
});
console.log([
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${
    top - 14
  }" width="${WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
  '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
  renderText(
    16,
    26,
    "Seconds until converged (shorter is better). The floor is a minimal client that only sends the writes.",
    ' fill="#57606a"',
  ),
  ...panels,
  "</svg>",
].join("\n"));
