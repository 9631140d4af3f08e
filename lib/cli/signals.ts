/** Handles SIGINT and SIGTERM. */
const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 } as const;

type StopSignal = keyof typeof EXIT_CODES;

let handler: ((signal: StopSignal) => void) | undefined;

/** Calls `handle` on SIGINT and SIGTERM, in place of any previous handler. */
export function onStopSignal(handle: (signal: StopSignal) => void): void {
  if (!handler) {
    for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, () => handler?.(signal));
  }
  handler = handle;
}

/**
 * Installs a handler that exits if the process has PID 1, which ignores signals that have no handler. Other processes
 * keep the default action, which terminates them even while the event loop is blocked.
 */
export function exitOnSignalIfPidOne(): void {
  if (Deno.pid === 1) onStopSignal((signal) => Deno.exit(EXIT_CODES[signal]));
}
