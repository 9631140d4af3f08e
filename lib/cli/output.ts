/** Standard output and standard error for commands that print a result. */
import { ConfigError } from "../kube/errors.ts";
import { escapeUnprintable, getErrorMessage, maskCredentials } from "../util/strings.ts";

/**
 * Writes `text` to standard output. If the pipe is closed, as by `head`, the output is discarded and the command
 * continues, so that its standard error and exit code are unaffected.
 */
export function print(text: string): void {
  const bytes = new TextEncoder().encode(text);
  try {
    for (let written = 0; written < bytes.length;) written += Deno.stdout.writeSync(bytes.subarray(written));
  } catch (cause) {
    if (cause instanceof Deno.errors.BrokenPipe) return;
    throw new ConfigError(`Cannot write to standard output: ${getErrorMessage(cause)}`, { cause });
  }
}

/** Writes `message` as one line to standard error, with credentials removed and control characters escaped. */
export function printError(message: string): void {
  console.error("%s", `portico: ${escapeUnprintable(maskCredentials(message))}`);
}

export function formatJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(/[^\n -~]+/g, escapeUnprintable);
}

export function printJson(value: unknown): void {
  print(`${formatJson(value)}\n`);
}

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };
export type Style = keyof typeof STYLES;

const useColour = Deno.stdout.isTerminal() && !Deno.noColor && Deno.env.get("TERM") !== "dumb";

/**
 * Returns `text` with control characters escaped, in the colour of `style` if standard output is a terminal. `text`
 * must be at most one line.
 */
export function applyStyle(style: Style | undefined, text: string): string {
  return useColour && style ? `\x1b[${STYLES[style]}m${escapeUnprintable(text)}\x1b[0m` : escapeUnprintable(text);
}
