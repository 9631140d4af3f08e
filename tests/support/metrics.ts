/** Reads metrics in Prometheus's text exposition format. */

/** Values by series, which is the name and the labels as the exposition format has them. */
export type MetricSamples = Map<string, number>;

export interface MetricSample {
  readonly series: string;
  readonly labels: Record<string, string>;
  readonly value: number;
}

/** Resolves to the samples that are served at `address`, which is `host:port`. */
export async function scrapeMetrics(address: string): Promise<MetricSamples> {
  const body = await (await fetch(`http://${address}/metrics`)).text();
  return new Map(Array.from(body.matchAll(/^([^#\n].*) (\S+)$/gm), ([, series, value]) => [series!, Number(value)]));
}

function parseLabels(series: string): Record<string, string> {
  const matches = series.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g);
  return Object.fromEntries(matches.map(([, name, value]) => [name!, JSON.parse(value!)]));
}

/** Returns the samples of the metric `name` that have all of `labels`. */
export function listSamples(samples: MetricSamples, name: string, labels: Record<string, string> = {}): MetricSample[] {
  return [...samples].filter(([series]) => series.split("{")[0] === name)
    .map(([series, value]) => ({ series, labels: parseLabels(series), value }))
    .filter((sample) => Object.entries(labels).every(([label, value]) => sample.labels[label] === value));
}

/** Returns the sum of the samples of the metric `name` that have all of `labels`. Throws if there is no such sample. */
export function sumSamples(samples: MetricSamples, name: string, labels: Record<string, string> = {}): number {
  const matching = listSamples(samples, name, labels);
  if (matching.length === 0) throw new Error(`Portico has no series ${name} with labels ${JSON.stringify(labels)}`);
  return matching.reduce((total, { value }) => total + value, 0);
}
