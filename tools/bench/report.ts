import { formatTable } from "../../tests/support/table.ts";
import type { Measurements } from "./scenario.ts";

export interface Result {
  scenario: string;
  method: string;
  size: number;
  contenders: { name: string; runs: Measurements[]; error?: string }[];
}

/** Returns the nearest-rank percentile of `values`. `fraction` is between 0 and 1. */
export function computePercentile(values: number[], fraction: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * fraction) - 1)]!;
}

export function computeMedian(values: number[]): number {
  const [low, high] = [computePercentile(values, 0.5), -computePercentile(values.map((value) => -value), 0.5)];
  return (low + high) / 2;
}

const formatNumber = (value: number) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** Returns a table of medians and ranges, followed by the ratio of Portico's median to each other contender's. */
export function formatResult({ scenario, method, size, contenders }: Result): string {
  const finished = contenders.filter(({ error }) => !error);
  const columns = [...new Set(finished.flatMap(({ runs }) => runs.flatMap(Object.keys)))];
  const listValues = (runs: Measurements[], column: string) =>
    runs.flatMap((measurements) => measurements[column] ?? []);
  const formatRange = (all: number[]) => {
    if (all.length === 0) return "-";
    const [low, high] = [formatNumber(Math.min(...all)), formatNumber(Math.max(...all))];
    return low === high ? low : `${formatNumber(computeMedian(all))} (${low} to ${high})`;
  };
  const formatRatio = (numerators: number[], denominators: number[]) => {
    const value = computeMedian(numerators) / computeMedian(denominators);
    return Number.isFinite(value) ? `${value.toFixed(2)}×` : "-";
  };
  const portico = finished.find(({ name }) => name === "portico");
  const others = portico ? finished.filter((other) => other !== portico) : [];
  return [
    `${scenario}, ${size} objects\n${method}\n`,
    formatTable([
      ["", ...columns],
      ...finished.map(({ name, runs }) => [name, ...columns.map((column) => formatRange(listValues(runs, column)))]),
      ...others.map(({ name, runs }) => [
        `portico ÷ ${name}`,
        ...columns.map((column) => formatRatio(listValues(portico!.runs, column), listValues(runs, column))),
      ]),
    ]),
    ...contenders.filter(({ error }) => error).map(({ name, error }) => `  ${name} failed: ${error}`),
    "",
  ].join("\n");
}
