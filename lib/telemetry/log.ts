/** Structured logging: human-readable lines on a terminal, and otherwise one JSON object per line. */
import { escapeUnprintable } from "../util/strings.ts";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = typeof LOG_LEVELS[number];
export type LogFields = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export type Log = Readonly<Record<LogLevel, (message: string, fields?: LogFields) => void>> & {
  /** Returns a log that adds `fields` to every entry. */
  with(fields: LogFields): Log;
};

export interface CreateLogOptions {
  readonly level: LogLevel;
  readonly format: "text" | "json";
  readonly colour?: boolean;
  /** @default standard error */
  readonly write?: (line: string) => void;
}

const COLOURS: Record<LogLevel, number> = { debug: 90, info: 36, warn: 33, error: 31 };

function formatTextLine(level: LogLevel, message: string, fields: LogFields, colour: boolean): string {
  const colorize = (code: number, text: string): string => colour ? `\x1b[${code}m${text}\x1b[0m` : text;
  const pairs = Object.entries(fields).filter(([, value]) => value !== undefined)
    .map(([key, value]) => ` ${key}=${/^[^\s"=]+$/.test(String(value)) ? value : JSON.stringify(value)}`);
  const time = colorize(90, new Date().toTimeString().slice(0, 8));
  const label = colorize(COLOURS[level], level.toUpperCase().padEnd(5));
  return `${time} ${label} ${escapeUnprintable(message)}${colorize(90, escapeUnprintable(pairs.join("")))}`;
}

export function createLog(options: CreateLogOptions, sharedFields: LogFields = {}): Log {
  const { format, colour = false, write = (line: string): void => console.error("%s", line) } = options;
  const createLevelWriter = (level: LogLevel): Log[LogLevel] => {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(options.level)) return () => {};
    return (msg, fields) =>
      write(
        format === "json"
          ? escapeUnprintable(
            JSON.stringify({ time: new Date().toISOString(), level, msg, ...sharedFields, ...fields }),
          )
          : formatTextLine(level, msg, { ...sharedFields, ...fields }, colour),
      );
  };
  return {
    debug: createLevelWriter("debug"),
    info: createLevelWriter("info"),
    warn: createLevelWriter("warn"),
    error: createLevelWriter("error"),
    with: (fields) => createLog(options, { ...sharedFields, ...fields }),
  };
}
