/** The command-line interface. It receives the registry as an argument and imports no controller. */
import type { Controller } from "../contract/controller.ts";
import { ApiError, ConfigError, ConnectionError } from "../kube/errors.ts";
import { getErrorMessage } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import type { Command } from "./command.ts";
import { createCompletionCommand } from "./completion.ts";
import { diff } from "./diff.ts";
import { doctor } from "./doctor.ts";
import { hosts } from "./hosts.ts";
import { manifests } from "./manifests.ts";
import { print, printError } from "./output.ts";
import { parseArguments } from "./parser.ts";
import { release } from "./release.ts";
import { render } from "./render.ts";
import { run } from "./run.ts";
import { schemas } from "./schemas.ts";
import { resolveInvocation } from "./selection.ts";
import { trace } from "./trace.ts";
import { version } from "./version.ts";

export const COMMANDS: readonly Command[] = [
  run,
  render,
  diff,
  hosts,
  trace,
  doctor,
  manifests,
  release,
  schemas,
  createCompletionCommand(() => COMMANDS),
  version,
];

/** Errors that are printed as their message alone. Any other error is a bug, and is printed with its stack trace. */
const EXPECTED_ERRORS = [ConfigError, ApiError, ConnectionError, Deno.errors.NotCapable];

/**
 * Runs the command in `args` and resolves to the exit code: 2 for a usage error, and the command's `failureCode` for
 * any other error.
 */
export async function main(args: readonly string[], registry: readonly Controller[]): Promise<number> {
  let failureCode = 1;
  try {
    const parsed = parseArguments(args, COMMANDS, registry, print);
    if (!parsed) return 0;
    const { command, flags, operands } = parsed;
    failureCode = command.failureCode ?? failureCode;
    return await command.run(resolveInvocation(command, registry, { flags, getEnv: Deno.env.get }, operands));
  } catch (error) {
    if (error instanceof UsageError || EXPECTED_ERRORS.some((type) => error instanceof type)) {
      printError(getErrorMessage(error));
    } else for (const line of String(error instanceof Error ? error.stack : error).split("\n")) printError(line);
    return error instanceof UsageError ? 2 : failureCode;
  }
}
