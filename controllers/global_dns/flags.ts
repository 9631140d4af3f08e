/** Formats and parses the command-line arguments of external-dns. */
import type { Deployment } from "../../lib/kube/mod.ts";

/** Flag values by name, in order. `true` gives a flag without a value; `false`, `""` and `undefined` are omitted. */
export type Flags = Readonly<Record<string, string | boolean | readonly string[] | undefined>>;

export function formatArguments(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([name, values]) =>
    [values].flat().filter(Boolean).map((value) => value === true ? `--${name}` : `--${name}=${value}`)
  );
}

/** Returns the values of the flag `name` in `args`, written as either `--name=value` or `--name value`. */
export function getFlagValues(args: readonly string[], name: string): string[] {
  const flag = `--${name}`;
  return args.flatMap((arg, i) =>
    arg === flag ? args.slice(i + 1, i + 2) : arg.startsWith(`${flag}=`) ? [arg.slice(flag.length + 1)] : []
  );
}

/** Returns the `command` and `args` of all containers of `deployment`, concatenated. */
export function getContainerArguments(deployment: Deployment | undefined): string[] {
  const containers = deployment?.spec?.template.spec?.containers ?? [];
  return containers.flatMap(({ command = [], args = [] }) => [...command, ...args]);
}
