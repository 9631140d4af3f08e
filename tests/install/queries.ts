/** Loads the queries of the alerts and the dashboard, and extracts their metric and label names. */
import dashboard from "../../deploy/monitoring/dashboard.json" with { type: "json" };
import { getProjectPath, type Json, readManifests } from "../support/mod.ts";

export interface Query {
  expr: string;
  /** The legend or annotation template, which may refer to labels of the result. */
  template: string;
}

export const ruleFile: Json = readManifests(getProjectPath("deploy/monitoring/alerts.yaml"))[0].spec;
export const alerts: Json[] = ruleFile.groups.flatMap(({ rules }: Json) => rules);

export const panelQueries: Query[] = dashboard.panels.flatMap(({ targets }) =>
  targets.map(({ expr, legendFormat }) => ({ expr: expr.replace("$__rate_interval", "5m"), template: legendFormat }))
);

export const queries: Query[] = [
  ...alerts.map(({ expr, annotations }) => ({ expr, template: Object.values(annotations).join() })),
  ...panelQueries,
];

const GROUPING = /\b(?:by|on) \(([^)]*)\)/g;
const listCaptures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found!);

export function parseQueryNames({ expr, template }: Query): { metrics: string[]; labels: string[] } {
  const bare = expr.replace(GROUPING, "(").replace(/\{[^}]*\}|\[[^\]]*\]/g, "");
  return {
    metrics: listCaptures(bare, /\b(?!(?:and|or|unless)\b)([a-z_]\w*)\b(?! ?\()/g),
    labels: [
      ...listCaptures(expr, GROUPING).flatMap((list) => list.split(", ")),
      ...listCaptures(expr, /(\w+)[=!]~?=?"/g),
      ...listCaptures(template, /\{\{ ?(?:\$labels\.)?(\w+) ?\}\}/g),
    ],
  };
}
